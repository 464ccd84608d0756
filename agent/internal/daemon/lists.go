package daemon

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/discovery"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/agent/internal/secret"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/pkg/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

const (
	// An onChange waits until its files have been still for reloadQuiet, but no longer than reloadLatest.
	reloadQuiet, reloadLatest = 500 * time.Millisecond, 1500 * time.Millisecond
	reloadTimeout             = time.Minute
)

// lists is the state of the discovery files.
type lists struct {
	members map[string]*agentproto.Members
	// ordered is what the last round was for, and stale is set by any list since.
	ordered        []host.Discovery
	stale, writing bool
	writtenAt      time.Time
	outcome        discovery.Outcome

	reloading bool
	// firstAt and lastAt are the changes that the next onChange is for.
	firstAt, lastAt time.Time
	failed          []string
	failure         error
	failures        int
	retryAt         time.Time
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
	// A reload could start what a drain has stopped, or what a run has yet to set up.
	atRest := l.orders().Drain == nil && l.orders().Resume == nil && l.runs.active != applying && (l.orders().Config == nil || l.work.Converged)
	argv := l.work.Lists.Owed(orders, s.failed)
	if argv == nil {
		s.failed, s.failure, s.failures, s.firstAt = nil, nil, 0, time.Time{}
	}
	if argv == nil || s.reloading || !atRest {
		return
	}
	at := s.lastAt.Add(reloadQuiet)
	if latest := s.firstAt.Add(reloadLatest); latest.Before(at) {
		at = latest
	}
	if l.due(at, now) && (!slices.Equal(argv, s.failed) || l.due(s.retryAt, now)) {
		l.reload(argv)
	}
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
				s.firstAt, s.lastAt, l.work.ListsAt = cmp.Or(s.firstAt, s.writtenAt), s.writtenAt, s.writtenAt.Truncate(time.Second)
			}
		})
	}()
}

func (l *loop) reload(argv []string) {
	s, before, commands := &l.lists, l.work.Lists, l.commands()
	s.reloading, s.firstAt = true, time.Time{}
	l.workers.Go(func() {
		ctx, cancel := command.WithTimeout(l.ctx, reloadTimeout)
		defer cancel()
		err := commands.Run(ctx, command.Command{Argv: argv, LogAs: output.Config})
		l.post(l.ctx, func() {
			if s.reloading = false; err == nil {
				l.work.Lists = l.work.Lists.Paid(l.orders().Discovery, argv, before)
				return
			}
			if !command.SameFailure(err, s.failure) {
				l.Log.Warn("a discovery file's onChange failed", "error", err)
				s.failure = err
			}
			heartbeat := l.store.Get().Heartbeat()
			s.failures++
			s.failed, s.retryAt = argv, time.Now().Add(backoff.Delay(s.failures, heartbeat/4, maxRetryHeartbeats*heartbeat))
		})
	})
}

func (l *loop) listsReport() *agentproto.DiscoveryReport {
	s, orders := &l.lists, l.orders().Discovery
	if len(orders) == 0 {
		return nil
	}
	report := &agentproto.DiscoveryReport{Written: l.work.Lists.Written(orders), Message: s.outcome.Problem, Absent: s.outcome.Absent}
	if report.Message == "" && s.failure != nil {
		report.Message, report.OnChange = fmt.Sprintf("onChange (%s) failed: %v", s.failed[0], s.failure), true
	}
	return report
}
