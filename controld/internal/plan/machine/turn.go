package machine

import (
	"cmp"
	"fmt"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// recordRun records how the configuration run of a move in place has ended.
func recordRun(p *plan.Step) {
	s := &p.M.Status
	if s.Update == nil || s.Update.Applied || s.Update.Remount || s.Update.DrainFirst && (s.Drain == nil || s.Drain.AcknowledgedAt == nil) {
		return
	}
	s.Update = new(*s.Update)
	switch result := applied(p); {
	case p.M.Spec.Config == nil || result != nil && result.Outcome == host.OutcomeClean:
		s.Update.Applied, s.Update.Failed = true, false
	case result != nil && result.Outcome == host.OutcomeFailed && !s.Update.Failed:
		s.Update.Failed = true
		p.Warn(p.M, whyFailed(p), "%s", result.Message)
	}
}

// finishTurn frees the machine's place at the gate, once it has served under
// the change for minReadySeconds.
func finishTurn(p *plan.Step) {
	s, report := &p.M.Status, p.Seen.Report
	config, ready := lifecycle.Condition(s.Conditions, v1.ConditionConfigInSync), lifecycle.Condition(s.Conditions, v1.ConditionReady)
	switch {
	case s.Update == nil || s.Update.Remount:
	case s.Update.Failed:
		p.Trouble(whyFailed(p), config.Message, "you apply a fix, undo the rollout, or try again with `skein converge`")
	case !s.Update.Applied:
		p.Wait(reason.Updating, cmp.Or(config.Message, "the bundle has yet to be applied"), "the configuration run ends")
	case report == nil || report.Revision != orders.Revision(p.M):
		p.Wait(reason.Updating, "the readiness checks have yet to run", "the agent reports them")
	case p.M.Spec.Standby || s.Update.CatchUp:
		s.Update = nil
		p.Note(p.M, reason.Updated, "the machine caught up")
	case s.ReadySince == nil && reason.CheckFailing.Is(ready.Reason):
		p.Trouble(reason.CheckFailing, "it has taken a change, and fails its checks: "+ready.Message,
			"they pass, or you apply a fix or undo the change")
	case s.ReadySince == nil:
		p.Wait(reason.Updating, ready.Message, "the machine is Ready")
	case !lifecycle.InBalancers(p.M) || lifecycle.InOldBalancer(p.M):
		p.Wait(reason.Updating, "its NodeBalancers are not yet as its spec has them", "those in the spec send it traffic, and no other does")
	case proven(p, s.Update.Since.Time):
		s.Update = nil
		p.Note(p.M, reason.Updated, "the machine moved in place and is ready")
	}
}

// proven reports whether a machine has served for minReadySeconds since its
// change. Silence is noticed late, so only word from after that time counts.
func proven(p *plan.Step, since time.Time) bool {
	minReady := lifecycle.MinReady(p.Owner.SetSpec())
	end := plan.Latest(p.Seen.RevisionAt, since, lifecycle.ServingSince(p.M)).Add(minReady)
	lacking := p.Unconfirmed(p.M, end)
	if minReady == 0 {
		lacking = p.Unlisted(p.M, p.Seen.RevisionAt)
	}
	if p.Due(end) {
		p.Awaits = append(p.Awaits, lacking...)
		if len(lacking) == 0 {
			return true
		}
	}
	p.Wait(reason.MinReadySeconds, "the machine is changed, and holds its place", fmt.Sprintf("its agent, and any NodeBalancer, confirm that it has served for %d s", p.Owner.SetSpec().MinReadySeconds))
	return false
}
