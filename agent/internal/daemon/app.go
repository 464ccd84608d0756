package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/skein-fleet/skein/agent/internal/app"
	"github.com/skein-fleet/skein/agent/internal/artifact"
	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/agentproto"
)

// maxAppProblem leaves room for the words that a server puts before it.
const maxAppProblem = 540

// appChange is something that is done to the application, under one revision.
type appChange struct{ what, revision string }

// What is done, as logs say it.
const (
	appStarted = "started"
	appRevived = "kept running"
	appStopped = "stopped"
	appRemoved = "removed"
)

// application is the state of the machine's application.
type application struct {
	keeper *app.Keeper
	// State is the keeper's, as of its last change. busy is true during one.
	app.State
	busy bool
	// failure is that of the last change, which is not tried again before retryAt.
	last    appChange
	failure error
	retryAt time.Time

	// stopWatch is set while it is watched, which began at watchedAt.
	stopWatch context.CancelFunc
	watchedAt time.Time
	health    app.Health
	// settled is the revision whose application has come up, has failed, or has had its time to do either.
	settled string
	// noRoom says why it could not be started again.
	noRoom string
}

func (a *application) unwatch() {
	if a.stopWatch != nil {
		a.stopWatch()
	}
	a.stopWatch, a.health = nil, app.Health{}
}

// unseen reports whether an agent that has just started has yet to learn how the application fares.
func (a *application) unseen() bool {
	return a.Started() && a.health == app.Health{} && a.failure == nil
}

func (l *loop) reconcileApp(now time.Time) {
	a, s := &l.app, l.situation()
	if !a.busy {
		l.changeApp(s, now)
	}
	started := a.stopWatch != nil && a.Spec.Revision == s.orders.Revision
	hadItsTime := started && a.settled != s.orders.Revision && (a.health.Up || a.health.Failure != "" || l.due(a.watchedAt.Add(l.store.Get().Heartbeat()), now))
	if hadItsTime || l.appObstacle() != nil {
		a.settled = s.orders.Revision
	}
	if a.noRoom = ""; a.Started() {
		a.noRoom = artifact.NoRoomToStart(app.Folder(l.StateDir), a.Spec.Source)
		l.wakeBy(now.Add(l.store.Get().Heartbeat()))
	}
}

func (l *loop) changeApp(s situation, now time.Time) {
	a, commands := &l.app, l.commands()
	wanted := l.wantedApp()
	current := a.Started() && a.Spec.Revision == s.orders.Revision
	switch {
	case s.removesApp():
		l.startAppChange(appRemoved, now, func() error { return a.keeper.Remove(l.ctx) })
	case a.Started() && s.stepsDone():
		l.startAppChange(appStopped, now, func() error { return a.keeper.Stop(l.ctx) })
	case wanted != nil && !current && l.mayStartApp(s, now):
		l.startAppChange(appStarted, now, func() error { return a.keeper.Start(l.ctx, commands, *wanted) })
	case !a.Started() || !l.mountedAsOrdered():
	case a.stopWatch == nil || a.health.Abandoned && s.runsApp() && l.due(a.watchedAt.Add(l.store.Get().Heartbeat()), now):
		l.startAppChange(appRevived, now, func() error { return a.keeper.Revive(l.ctx, commands) })
	case wanted != nil && current && s.runsApp() && !bytes.Equal(wanted.Encode(), a.Spec.Encode()):
		l.amendApp(*wanted)
	}
}

// mayStartApp is false while anything that must come before the start is outstanding.
func (l *loop) mayStartApp(s situation, now time.Time) bool {
	at, wanted := s.nextApply(l.runs.retryAt)
	applyFirst := l.runs.active == applying || wanted && !at.After(now)
	hadIt := l.app.Spec != nil && l.app.Spec.Revision == s.orders.Revision
	return s.runsApp() && l.drain.cancel == nil && l.boot.ended && !l.bootFailed() && !s.unprepared && !applyFirst && (hadIt || s.configured())
}

// wantedApp is the application of the orders, or nil if there is none or the agent lacks part of it.
func (l *loop) wantedApp() *launch.Spec {
	orders, have := l.orders(), l.app.Spec
	if orders.App == nil {
		return nil
	}
	if source, _ := l.fetches.outcome(orders.App.Digest); source != nil && l.instructed {
		spec := launch.New(orders.App, l.private.variables, *source, l.machineForApps())
		spec.Revision = orders.Revision
		return &spec
	}
	if !l.instructed && have != nil && have.Revision == orders.Revision {
		return have
	}
	return nil
}

func (l *loop) machineForApps() launch.Machine {
	machine := launch.Machine{Identity: l.commands().Identity(), Address: l.Bind}
	for _, v := range l.volumeOrder().Volumes {
		if v.MountPath != "" {
			machine.Volumes = append(machine.Volumes, v.MountPath)
		}
	}
	for _, list := range l.orders().Discovery {
		machine.Files = append(machine.Files, filepath.Clean(list.Path))
	}
	for _, file := range l.secrets.files {
		machine.Files = append(machine.Files, filepath.Clean(file.Path))
	}
	return machine
}

// startAppChange makes a change that may end or begin a process.
func (l *loop) startAppChange(what string, now time.Time, do func() error) {
	a, change := &l.app, appChange{what, l.orders().Revision}
	if again := a.failure != nil && a.last == change; again && !l.due(a.retryAt, now) {
		return
	} else if !again {
		a.last, a.failure = change, nil
	}
	a.unwatch()
	if a.busy = true; what != appRevived && a.failure == nil {
		a.settled = ""
	}
	l.workers.Go(func() {
		err := do()
		state := a.keeper.State
		l.post(l.ctx, func() {
			a.busy, a.State = false, state
			if l.noteAppChange(err); err != nil {
				return
			}
			l.Log.Info("the application has been "+what, "took", time.Since(now).Round(time.Millisecond))
			l.output.Printf(output.App, "the application has been %s", what)
			if a.Started() {
				l.watchApp(now, what == appRevived)
			}
		})
	})
}

func (l *loop) amendApp(spec launch.Spec) {
	err := l.app.keeper.Amend(spec)
	l.app.State = l.app.keeper.State
	if err != nil { // It runs on as it is, and the next pass tries again.
		l.Log.Debug("cannot record the application's new variables yet", "error", err)
	}
}

func (l *loop) noteAppChange(err error) {
	a := &l.app
	if err != nil && !command.SameFailure(a.failure, err) {
		l.Log.Warn("cannot change the application yet", "error", l.problem(err))
		l.output.Printf(output.App, "%v", err)
		l.fetches.doubt()
	}
	a.failure, a.retryAt = err, time.Now().Add(l.store.Get().Heartbeat())
}

func (l *loop) watchApp(began time.Time, adopted bool) {
	a := &l.app
	ctx, cancel := context.WithCancel(l.ctx)
	a.stopWatch, a.watchedAt = cancel, time.Now()
	watcher := app.Watcher{
		Commands: l.commands(), Address: l.Bind, Port: a.Spec.Port, Heartbeat: l.store.Get().Heartbeat(), Began: began,
		Adopted: adopted && l.site.Agent != "", Changed: func(health app.Health) { l.post(ctx, func() { l.noteHealth(health) }) },
	}
	l.workers.Go(func() { a.keeper.Watch(ctx, watcher) })
}

func (l *loop) noteHealth(health app.Health) {
	a := &l.app
	if health.Failure != "" && health.Failure != a.health.Failure {
		l.Log.Warn("the application is failing", "reason", health.Failure)
		l.output.Printf(output.App, "the application is failing: %s", health.Failure)
		l.fetches.doubt()
	}
	if health.Up && !a.health.Up { // The checks may have been answered by its predecessor.
		l.checks.stale, l.checks.verdict = true, nil
	}
	a.health = health
}

// refreshAppFiles follows a change to the files that the agent keeps.
func (l *loop) refreshAppFiles() {
	if l.site.Agent == "" {
		return
	}
	if err := launch.RefreshCopies(); err != nil {
		l.Log.Warn("cannot show a container the new content of a file", "error", err)
	}
}

// appSettled reports whether the checks may judge the orders' revision, and a resume's steps start.
func (l *loop) appSettled() bool {
	a, orders := &l.app, l.orders()
	if orders.App == nil {
		return a.Spec == nil
	}
	return a.settled == orders.Revision
}

// appObstacle says why the application of the orders cannot be started, though its time has come.
func (l *loop) appObstacle() error {
	a, s := &l.app, l.situation()
	if s.orders.App == nil || !s.runsApp() {
		return nil
	}
	if a.failure != nil && a.last.revision == s.orders.Revision {
		return a.failure
	}
	if a.Spec != nil && a.Spec.Revision == s.orders.Revision && (a.Started() || l.wantedApp() != nil) || s.applyOutstanding() {
		return nil
	}
	if !s.configured() {
		return errNotConfigured
	}
	_, err := l.fetches.outcome(s.orders.App.Digest)
	return err
}

var errNotConfigured = errors.New("the configuration has not converged")

func (l *loop) appFailure() *agentproto.AppFailure {
	a := &l.app
	// A failed apply is reported as that.
	if err := l.appObstacle(); err != nil && !errors.Is(err, errNotConfigured) {
		return &agentproto.AppFailure{Revision: l.orders().Revision, Message: l.problem(err)}
	}
	if a.health.Failure == "" {
		return nil
	}
	return &agentproto.AppFailure{Revision: a.Spec.Revision, Crashing: a.health.Crashing, Message: l.output.Clean(a.health.Failure)}
}

// appLacking says why the application keeps the machine from being ready, or is empty.
func (l *loop) appLacking() string {
	a, orders := &l.app, l.orders()
	// A machine that serves without one is not made unready by being ordered its first.
	needed := a.Spec != nil || orders.App != nil && (!l.work.WasReady || l.checks.revision == orders.Revision)
	switch obstacle := l.appObstacle(); {
	case !needed:
		return ""
	case obstacle != nil:
		return "the application cannot be started: " + l.problem(obstacle)
	case a.health.Failure != "":
		return "the application is failing: " + l.output.Clean(a.health.Failure)
	case a.health.Up && (a.Spec.Revision == orders.Revision || l.checks.revision != orders.Revision):
		return ""
	case a.health.Up:
		return "the new application has yet to be started"
	case a.Started() && a.stopWatch != nil && a.Spec.Port != 0:
		return fmt.Sprintf("the application has yet to listen on port %d", a.Spec.Port)
	case orders.Drain != nil:
		return "the application is stopped for the drain"
	case a.Started():
		return "the application is starting"
	}
	return "the application has yet to be started"
}
