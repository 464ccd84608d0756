package daemon

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/skein-fleet/skein/agent/internal/discovery"
	"github.com/skein-fleet/skein/agent/internal/secret"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// lists is the state of the discovery files.
type lists struct {
	members map[string]*agentproto.Members
	writer  discovery.Writer
	// ordered is what the last round was for, and stale is set by any list or apply since.
	ordered []host.Discovery
	stale   bool
	// stop is set while a round is under way.
	stop    context.CancelFunc
	outcome discovery.Outcome
	// checkAt is when to look at the files again, and restores counts the rounds in a row that had to put one back.
	checkAt  time.Time
	restores int
}

// mostRestores is how often in a row a file is put back. Its own onChange may be what changes it, and would run for ever.
const mostRestores = 3

func (l *loop) learnMembers(m *agentproto.Members) {
	if have := l.lists.members[m.Fleet]; have != nil && m.OlderThan(have) {
		return
	}
	if l.lists.members == nil {
		l.lists.members = map[string]*agentproto.Members{}
	}
	l.lists.members[m.Fleet], l.lists.stale = m, true
}

// loseLists notes until when the lists were up to date, as a link ends.
func (l *loop) loseLists() {
	if l.server != "" && len(l.lists.members) > 0 {
		l.work.ListsAt = time.Now().Truncate(time.Second)
	}
}

func (l *loop) listsAge() string {
	if len(l.work.Lists) == 0 || l.work.ListsAt.IsZero() {
		return ""
	}
	return "discovery files as of " + l.work.ListsAt.UTC().Format(time.RFC3339) + "; "
}

func (l *loop) reconcileLists(now time.Time) {
	s, orders := &l.lists, l.orders().Discovery
	if l.gone {
		return
	}
	if !reflect.DeepEqual(orders, s.ordered) {
		if s.ordered, s.stale = orders, true; s.stop != nil {
			s.stop() // The new orders may correct a template that it is stuck in.
		}
		maps.DeleteFunc(s.members, func(fleet string, _ *agentproto.Members) bool {
			return !slices.ContainsFunc(orders, func(d host.Discovery) bool { return d.Fleet == fleet })
		})
	}
	if s.stale {
		s.restores = 0
	}
	if s.stop == nil && (s.stale || len(orders) > 0 && s.restores < mostRestores && l.runs.active != applying && l.due(s.checkAt, now)) {
		l.writeLists(orders)
	}
	l.reconcileReloads(now)
}

func (l *loop) writeLists(orders []host.Discovery) {
	s, members := &l.lists, maps.Clone(l.lists.members)
	ctx, stop := context.WithCancel(l.ctx)
	s.stale, s.stop = false, stop
	s.writer.Put = func(path string, data []byte) (bool, error) { return secret.Publish(l.StateDir, l.Confine, path, data) }
	l.workers.Go(func() {
		outcome := s.writer.Write(ctx, orders, members)
		l.post(l.ctx, func() {
			if ctx.Err() != nil { // Being stopped is no problem of a file's.
				outcome.Problem, outcome.Absent = s.outcome.Problem, s.outcome.Absent
			}
			stop()
			s.stop = nil
			l.noteLists(orders, outcome, time.Now())
		})
	})
}

func (l *loop) noteLists(orders []host.Discovery, outcome discovery.Outcome, now time.Time) {
	s, heartbeat := &l.lists, l.store.Get().Heartbeat()
	if outcome.Problem != "" && outcome.Problem != s.outcome.Problem {
		l.Log.Warn("a discovery file is not up to date", "error", outcome.Problem)
	}
	s.outcome, s.checkAt = outcome, now.Add(heartbeat)
	if restored := l.work.Lists.Restored(outcome.Files); len(restored) > 0 {
		l.Log.Warn("put back discovery files that something else had changed or removed", "paths", restored)
		if s.restores++; s.restores >= mostRestores && outcome.Problem == "" {
			s.outcome.Problem = restored[0] + " is changed by something else each time that it is put back, perhaps by its onChange; it is next written at a config run, or when its list changes"
		}
		s.checkAt = now.Add(time.Duration(s.restores) * heartbeat)
	} else if len(l.work.Lists.Owed(orders)) == 0 {
		s.restores = 0
	}
	unread := l.orders().Config != nil && l.work.Apply.ID == "" && !l.work.WasReady
	var changed bool
	if l.work.Lists, changed = l.work.Lists.After(orders, outcome.Files, unread); changed {
		l.refreshAppFiles()
		l.reloads.noteChange(now)
		if l.server != "" { // Without one, it is an old list that was written.
			l.work.ListsAt = now.Truncate(time.Second)
		}
	}
}

func (l *loop) listsReport() *agentproto.DiscoveryReport {
	s, orders := &l.lists, l.orders().Discovery
	if len(orders) == 0 {
		return nil
	}
	report := &agentproto.DiscoveryReport{Written: l.work.Lists.Written(orders), Message: s.outcome.Problem, Absent: s.outcome.Absent}
	if failure := cmp.Or(l.reloads.failure(), s.outcome.LeftOut); report.Message == "" && failure != "" {
		report.Message, report.OnChange = failure, true
	}
	return report
}
