package daemon

import (
	"reflect"
	"slices"
	"time"

	"github.com/skein-fleet/skein/agent/internal/app"
	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// situation is what the choice of work depends on.
type situation struct {
	orders *agentproto.Orders
	work   state.Work
	// inTouch is true with a link and with orders that came since the agent started.
	inTouch bool
	frozen  bool
	// unprepared is true while a volume or a discovery file is not as ordered.
	unprepared bool
	// instructed is true with orders that came since the agent started.
	instructed bool
	app        app.State
}

// stepsDone reports whether a drain is ordered, and its steps have all succeeded.
func (s situation) stepsDone() bool {
	return s.orders.Drain != nil && finished(s.orders.Drain, s.work.Drain)
}

// drained reports whether the application has then stopped too.
func (s situation) drained() bool { return s.stepsDone() && !s.app.Started() }

// keepsApp reports whether an application that is not the ordered one stays until the machine's turn.
func (s situation) keepsApp() bool {
	return s.orders.KeepApp && s.app.Started() && (s.orders.App == nil || s.app.Spec.Revision != s.orders.Revision)
}

// runsApp reports whether the orders let an application be started.
func (s situation) runsApp() bool {
	return s.orders.App != nil && !s.orders.HoldApp && !s.keepsApp() && s.orders.Drain == nil && !s.orders.WipeSecrets
}

// removesApp reports whether the application must go: for good, or with the Secrets that it holds.
func (s situation) removesApp() bool {
	unwanted := s.instructed && s.orders.App == nil && !s.orders.HoldApp && !s.keepsApp()
	return s.app.Spec != nil && (unwanted || s.orders.WipeSecrets) && (s.orders.Drain == nil || s.stepsDone())
}

// configured reports whether the apply in the orders, if any, has succeeded.
func (s situation) configured() bool {
	return s.orders.Config == nil || !s.applyOutstanding() && s.work.Apply.Result.Outcome == host.OutcomeClean
}

// applyOutstanding reports whether the apply in the orders has yet to end.
// One that was Busy has not even begun.
func (s situation) applyOutstanding() bool {
	last := s.work.Apply
	return s.orders.Config != nil &&
		(last.ID != s.orders.Config.ID || last.Result == nil || last.Result.Outcome == host.OutcomeBusy)
}

// nextApply says whether to apply, and not before when.
func (s situation) nextApply(retryAt time.Time) (at time.Time, wanted bool) {
	config, last := s.orders.Config, s.work.Apply
	draining := s.orders.Drain != nil && !s.drained()
	switch {
	case config == nil || config.Hold || !s.inTouch || draining || s.unprepared:
		return at, false
	case last.ID != config.ID || last.Result == nil:
		return at, true
	case s.frozen:
		return at, false
	case last.Result.Outcome == host.OutcomeBusy:
		return retryAt, true
	}
	// A retry on a drained machine could start what the drain stopped.
	return retryAt, last.Result.Outcome == host.OutcomeFailed && !s.work.Converged && s.orders.Drain == nil
}

// watchesDrift reports whether drift checks should run.
func (s situation) watchesDrift() bool {
	config := s.orders.Config
	return config != nil && config.DriftCheck > 0 && !config.Hold && s.inTouch && !s.frozen && !s.unprepared && s.orders.Drain == nil &&
		!s.applyOutstanding() && s.work.Apply.Result.Outcome == host.OutcomeClean
}

// checksInForce are the orders' own once their apply has ended and their application has been started.
// Until then the machine still runs the revision before, and is judged by that one's checks.
func (s situation) checksInForce(appSettled bool) *state.Checks {
	if s.work.Orders == nil || s.applyOutstanding() || !appSettled || !s.work.Lists.Written(s.orders.Discovery) {
		return s.work.Checks
	}
	checks := &state.Checks{Revision: s.orders.Revision, List: s.orders.Readiness}
	if own, has := s.orders.App.Check(); has {
		checks.List = slices.Concat([]host.Check{own}, checks.List)
	}
	return checks
}

func finished(order *agentproto.Steps, progress state.Progress) bool {
	return progress.ID == order.ID && progress.Done
}

// continues reports whether progress was made on these very steps.
func continues(order *agentproto.Steps, progress state.Progress) bool {
	return progress.ID == order.ID && (len(order.Steps)+len(progress.Steps) == 0 || reflect.DeepEqual(order.Steps, progress.Steps))
}

func (l *loop) situation() situation {
	return situation{
		orders: l.orders(), work: l.work, inTouch: l.server != "" && l.instructed, frozen: l.store.Get().Cluster.Frozen,
		unprepared: !l.mountedAsOrdered() || !l.work.Lists.Written(l.orders().Discovery), instructed: l.instructed, app: l.app.State,
	}
}
