package daemon

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/backoff"
)

const (
	// An onChange waits until its files have been still for reloadQuiet, but no longer than reloadLatest.
	reloadQuiet, reloadLatest = 500 * time.Millisecond, 1500 * time.Millisecond
	reloadTimeout             = time.Minute
)

// reloads is the state of the discovery files' onChange commands, of which one runs at a time.
type reloads struct {
	owed    []*reload
	running bool
	// firstAt and lastAt are the changes that the next onChange is for.
	firstAt, lastAt time.Time
}

// reload is an onChange that has yet to succeed. Each backs off by itself, and so holds up no other.
type reload struct {
	argv     []string
	failure  error
	failures int
	retryAt  time.Time
}

func (r *reloads) noteChange(at time.Time) { r.firstAt, r.lastAt = cmp.Or(r.firstAt, at), at }

// owe sets the commands that are owed. Those that were already keep their failures.
func (r *reloads) owe(commands [][]string) {
	before := r.owed
	r.owed = nil
	for _, argv := range commands {
		owed := &reload{argv: argv}
		if i := slices.IndexFunc(before, func(old *reload) bool { return slices.Equal(old.argv, argv) }); i >= 0 {
			owed = before[i]
		}
		r.owed = append(r.owed, owed)
	}
}

// failure describes the first command that is failing, or is empty.
func (r *reloads) failure() string {
	for _, owed := range r.owed {
		if owed.failure != nil {
			return fmt.Sprintf("onChange (%s) failed: %v", owed.argv[0], owed.failure)
		}
	}
	return ""
}

func (l *loop) reconcileReloads(now time.Time) {
	r, orders := &l.reloads, l.orders()
	if r.owe(l.work.Lists.Owed(orders.Discovery)); len(r.owed) == 0 {
		r.firstAt = time.Time{}
		return
	}
	// A reload could start what a drain has stopped, or what a run has yet to set up.
	atRest := orders.Drain == nil && orders.Resume == nil && l.runs.active != applying && (orders.Config == nil || l.work.Converged)
	if r.running || !atRest {
		return
	}
	at := r.lastAt.Add(reloadQuiet)
	if latest := r.firstAt.Add(reloadLatest); latest.Before(at) {
		at = latest
	}
	next := slices.MinFunc(r.owed, func(a, b *reload) int { return a.retryAt.Compare(b.retryAt) })
	if l.due(at, now) && l.due(next.retryAt, now) {
		l.startReload(next)
	}
}

func (l *loop) startReload(owed *reload) {
	r, before, commands := &l.reloads, l.work.Lists, l.commands()
	r.running, r.firstAt = true, time.Time{}
	l.workers.Go(func() {
		ctx, cancel := command.WithTimeout(l.ctx, reloadTimeout)
		defer cancel()
		err := commands.Run(ctx, command.Command{Argv: owed.argv, LogAs: output.Config})
		l.post(l.ctx, func() {
			if r.running = false; err == nil {
				// A file that changed meanwhile owes it again, in its turn.
				owed.failure, owed.failures, owed.retryAt = nil, 0, time.Now()
				l.work.Lists = l.work.Lists.Paid(l.orders().Discovery, owed.argv, before)
				return
			}
			if !command.SameFailure(err, owed.failure) {
				l.Log.Warn("a discovery file's onChange failed", "error", err)
				owed.failure = err
			}
			heartbeat := l.store.Get().Heartbeat()
			owed.failures++
			owed.retryAt = time.Now().Add(backoff.Delay(owed.failures, heartbeat/4, maxRetryHeartbeats*heartbeat))
		})
	})
}
