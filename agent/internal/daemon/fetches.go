package daemon

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"runtime/debug"
	"slices"
	"time"

	"github.com/skein-fleet/skein/agent/internal/artifact"
	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/text"
)

const (
	// quickTries come before a fetch is reported as failing.
	quickTries = 3
	fetchRetry = 250 * time.Millisecond
	// doubtHeartbeats is an hour, by default.
	doubtHeartbeats = 360
)

// fetches is the state of the artifacts, of which one is fetched or removed at a time.
type fetches struct {
	store *artifact.Store
	// all has, by digest, each artifact that is wanted or may be on the disk.
	all map[string]*fetch
	// active is being worked on. cancel is set if that may be cut short.
	active *fetch
	cancel context.CancelFunc
	// installing is true while the package manager is in use.
	installing bool
	// doubtAt is when to confirm that all are still on the disk.
	doubtAt time.Time
}

type fetch struct {
	// order is what it was last wanted as, and is zero once it no longer is.
	order agentproto.Artifact
	// source is set while it is on the disk. doubted asks for that to be confirmed.
	source  *launch.Source
	doubted bool

	failure  error
	failures int
	retryAt  time.Time
}

func newFetches(store *artifact.Store) fetches {
	f := fetches{store: store, all: map[string]*fetch{}}
	for _, digest := range store.List() {
		f.all[digest] = &fetch{}
	}
	return f
}

// outcome returns an artifact that is on the disk, or else why it keeps failing, or else neither.
func (f *fetches) outcome(digest string) (*launch.Source, error) {
	one := f.all[digest]
	if one == nil {
		return nil, nil
	}
	if _, refused := errors.AsType[artifact.Refusal](one.failure); one.source == nil && (refused || one.failures >= quickTries) {
		return nil, one.failure
	}
	return one.source, nil
}

// doubt has every artifact looked for again, since someone may have pruned podman's images.
func (f *fetches) doubt() {
	for _, one := range f.all {
		one.doubted = true
	}
}

// wantedArtifacts adds to the list the programs of runs, which need no more than a digest.
func (l *loop) wantedArtifacts() (wanted []agentproto.Artifact) {
	for _, order := range l.orders().Fetch {
		order.Login = l.private.logins[order.Digest]
		wanted = append(wanted, order)
	}
	for _, run := range l.orders().Runs {
		if run.App != nil && run.App.Image == "" && !run.AskOnly && !listed(wanted, run.App.Digest) {
			wanted = append(wanted, agentproto.Artifact{Digest: run.App.Digest})
		}
	}
	return wanted
}

func listed(artifacts []agentproto.Artifact, digest string) bool {
	return slices.ContainsFunc(artifacts, func(a agentproto.Artifact) bool { return a.Digest == digest })
}

// reconcileFetches acts only on orders that a server has just given, since only those have the logins.
func (l *loop) reconcileFetches(now time.Time) {
	f, wanted := &l.fetches, l.wantedArtifacts()
	if !l.instructed || !l.boot.ended {
		return
	}
	if len(wanted) > 0 && l.due(f.doubtAt, now) {
		f.doubt()
		f.doubtAt = now.Add(doubtHeartbeats * l.store.Get().Heartbeat())
		l.wakeBy(f.doubtAt)
	}
	for _, order := range wanted {
		if f.all[order.Digest] == nil {
			f.all[order.Digest] = &fetch{}
		}
		if one := f.all[order.Digest]; !reflect.DeepEqual(one.order, order) { // A new login is tried at once.
			*one = fetch{order: order, source: one.source, doubted: one.doubted}
		}
	}
	if f.active != nil {
		if f.cancel != nil && !listed(wanted, f.active.order.Digest) {
			f.cancel()
		}
		return
	}
	// Removing comes first, since it makes room. It would slow the application's restart, so it waits for that.
	restarting := l.app.busy || l.app.stopWatch != nil && l.app.Spec.Revision == l.orders().Revision && !l.appSettled()
	for _, digest := range slices.Sorted(maps.Keys(f.all)) {
		if one := f.all[digest]; !listed(wanted, digest) && !l.runsFrom(digest) && !restarting && l.due(one.retryAt, now) {
			l.startRemoval(digest, one)
			return
		}
	}
	for _, order := range wanted {
		one := f.all[order.Digest]
		if one.source != nil && !one.doubted || !l.due(one.retryAt, now) {
			continue
		}
		// An apply may want the package manager too, and may be what sets up its sources.
		s, install := l.situation(), f.store.NeedsPodman(order)
		if !install || l.runs.active == idle && (!s.applyOutstanding() || s.orders.Config.Hold) {
			l.startFetch(one, install)
			return
		}
	}
}

func (l *loop) runsFrom(digest string) bool {
	return l.app.Spec != nil && l.app.Spec.Digest == digest || l.jobs.runFrom(digest)
}

func (l *loop) startFetch(one *fetch, install bool) {
	f, order, commands := &l.fetches, one.order, l.commands()
	ctx, cancel := context.WithCancel(l.ctx)
	f.active, f.cancel, f.installing, one.doubted = one, cancel, install, false
	l.workers.Go(func() {
		var source launch.Source
		var err error
		if install { // Only the agent's own end cuts a package manager short.
			err = artifact.InstallPodman(l.ctx, commands)
			l.post(l.ctx, func() { f.installing = false })
		}
		if err == nil {
			source, err = f.store.Get(ctx, commands, order)
		}
		l.post(l.ctx, func() {
			defer cancel()
			f.active, f.cancel = nil, nil
			switch {
			case err == nil:
				*one = fetch{order: one.order, source: &source}
			case ctx.Err() == nil:
				one.source = nil
				l.noteFetchFailure(one, "fetch", order.Digest, err)
			}
		})
		debug.FreeOSMemory()
	})
}

func (l *loop) startRemoval(digest string, one *fetch) {
	f, commands := &l.fetches, l.commands()
	f.active, one.order, one.source = one, agentproto.Artifact{}, nil
	l.workers.Go(func() {
		err := f.store.Remove(l.ctx, commands, digest)
		l.post(l.ctx, func() {
			if f.active = nil; err == nil {
				delete(f.all, digest)
			} else if one.order.Digest == "" {
				l.noteFetchFailure(one, "remove", digest, err)
			}
		})
	})
}

func (l *loop) noteFetchFailure(one *fetch, verb, digest string, err error) {
	if !command.SameFailure(one.failure, err) {
		one.failure = err
		l.Log.Warn("cannot "+verb+" an application's image or program yet", "digest", digest, "error", l.output.Clean(err.Error()))
		l.output.Printf(output.App, "cannot %s %.19s yet: %v", verb, digest, err)
	}
	one.failures++
	one.retryAt = time.Now().Add(backoff.Delay(one.failures, fetchRetry, maxRetryHeartbeats*l.store.Get().Heartbeat()))
}

func (l *loop) fetchedReport() (report []agentproto.Fetched) {
	for _, order := range l.orders().Fetch {
		if source, err := l.fetches.outcome(order.Digest); source != nil {
			report = append(report, agentproto.Fetched{Digest: order.Digest})
		} else if err != nil {
			report = append(report, agentproto.Fetched{Digest: order.Digest, Failure: l.problem(err)})
		}
	}
	return report
}

// problem is an error as a report may give it.
func (l *loop) problem(err error) string {
	return text.Line(l.output.Clean(err.Error()), maxAppProblem)
}
