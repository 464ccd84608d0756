package daemon

import (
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
	// ordered is what the last round was for, and stale is set by any list since.
	ordered        []host.Discovery
	stale, writing bool
	writtenAt      time.Time
	outcome        discovery.Outcome
}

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
		s.ordered, s.stale = orders, true
		maps.DeleteFunc(s.members, func(fleet string, _ *agentproto.Members) bool {
			return !slices.ContainsFunc(orders, func(d host.Discovery) bool { return d.Fleet == fleet })
		})
	}
	if !s.writing && (s.stale || s.outcome.Problem != "" && l.due(s.writtenAt.Add(l.store.Get().Heartbeat()), now)) {
		l.writeLists(orders)
	}
	l.reconcileReloads(now)
}

func (l *loop) writeLists(orders []host.Discovery) {
	s, members := &l.lists, maps.Clone(l.lists.members)
	s.stale, s.writing = false, true
	// Nothing can stop a template that never ends, so the agent does not wait for this one.
	go func() {
		outcome := discovery.Write(orders, members, func(path string, data []byte) (bool, error) {
			return secret.Publish(l.StateDir, l.Confine, path, data)
		})
		l.post(l.ctx, func() {
			if outcome.Problem != "" && outcome.Problem != s.outcome.Problem {
				l.Log.Warn("a discovery file is not up to date", "error", outcome.Problem)
			}
			s.writing, s.writtenAt, s.outcome = false, time.Now(), outcome
			unread := l.orders().Config != nil && l.work.Apply.ID == "" && !l.work.WasReady
			var changed bool
			if l.work.Lists, changed = l.work.Lists.After(orders, outcome.Files, unread); changed {
				l.reloads.noteChange(s.writtenAt)
				l.work.ListsAt = s.writtenAt.Truncate(time.Second)
			}
		})
	}()
}

func (l *loop) listsReport() *agentproto.DiscoveryReport {
	s, orders := &l.lists, l.orders().Discovery
	if len(orders) == 0 {
		return nil
	}
	report := &agentproto.DiscoveryReport{Written: l.work.Lists.Written(orders), Message: s.outcome.Problem, Absent: s.outcome.Absent}
	if failure := l.reloads.failure(); report.Message == "" && failure != "" {
		report.Message, report.OnChange = failure, true
	}
	return report
}
