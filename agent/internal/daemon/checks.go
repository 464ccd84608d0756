package daemon

import (
	"context"
	"reflect"
	"time"

	"github.com/skein-fleet/skein/agent/internal/readiness"
	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// firstVerdictWait bounds how long a restarted agent keeps its first report back.
const firstVerdictWait = 2 * time.Second

// checks is the state of the readiness checks.
type checks struct {
	// cancel is set while checks run.
	cancel context.CancelFunc
	// stale asks for the checks to start afresh, because the machine has changed.
	stale bool
	// settling is true from a fresh start until its first verdict.
	settling bool
	verdict  *readiness.Verdict
	revision string

	// The end of an apply or a resume is shown only with a verdict made after
	// it. A server that saw it sooner would go on with an earlier Ready.
	shownApply  agentproto.ConfigReport
	shownResume state.Progress
}

func (c *checks) showOutcomes(work state.Work) { c.shownApply, c.shownResume = work.Apply, work.Resume }

func (l *loop) reconcileChecks() {
	c := &l.checks
	wanted := l.situation().checksInForce(l.appSettled())
	if c.cancel != nil && (l.gone || c.stale || !reflect.DeepEqual(wanted, l.work.Checks)) {
		c.cancel()
		c.cancel, c.settling = nil, false
	}
	c.stale = false
	if l.gone {
		c.verdict = nil
	} else if c.cancel == nil && wanted != nil {
		l.startChecks(wanted)
	}
	if !c.settling {
		c.showOutcomes(l.work)
	}
	if ready, _ := l.readiness(); ready {
		l.work.WasReady = true
	}
}

func (l *loop) startChecks(wanted *state.Checks) {
	c := &l.checks
	ctx, cancel := context.WithCancel(l.ctx)
	l.work.Checks, c.cancel, c.settling = wanted, cancel, true
	checker := readiness.Checker{Commands: l.commands(), Address: l.Bind, Heartbeat: l.store.Get().Heartbeat()}
	if l.app.health.Up {
		checker.Eager = host.AppCheck
	}
	l.workers.Go(func() {
		checker.Watch(ctx, wanted.List, func(verdict readiness.Verdict) {
			l.post(ctx, func() { l.judge(wanted.Revision, verdict) })
		})
	})
}

func (l *loop) judge(revision string, verdict readiness.Verdict) {
	c := &l.checks
	if changed := c.verdict == nil || c.verdict.Ready != verdict.Ready || c.verdict.NotReady != verdict.NotReady; changed && verdict.Ready {
		l.Log.Info("every readiness check passes")
	} else if changed {
		l.Log.Warn("not ready", "reason", verdict.NotReady)
	}
	c.verdict, c.revision, c.settling = &verdict, revision, false
}

// readiness says whether the machine is ready, and if not, why.
func (l *loop) readiness() (ready bool, reason string) {
	// A machine that already serves is not made unready by being given its first bundle.
	unconverged := l.orders().Config != nil && !l.work.WasReady && (!l.work.Converged || l.checks.settling)
	switch {
	case l.work.Orders == nil:
		return false, "waiting for orders"
	case l.volumesLacking() != "":
		return false, l.volumesLacking()
	case !l.work.WasReady && !l.work.Lists.Written(l.orders().Discovery):
		return false, "the discovery files have yet to be written"
	case l.bootFailed():
		return false, "the user data failed at first boot; see /var/log/cloud-init-output.log"
	case !l.work.WasReady && !l.boot.ended:
		return false, "waiting for cloud-init to end"
	case unconverged:
		return false, "the configuration has not converged yet"
	case l.appLacking() != "":
		return false, text.Line(l.appLacking(), maxProblem)
	case l.checks.verdict == nil:
		return false, "waiting for the first result of each check"
	}
	return l.checks.verdict.Ready, l.checks.verdict.NotReady
}
