package inplace

import (
	"cmp"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/turn"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// RecordRun records how the configuration run of a move in place has ended.
func RecordRun(p *plan.Step) {
	s := &p.M.Status
	if s.Update == nil || s.Update.Applied || s.Update.Remount || s.Update.DrainFirst && (s.Drain == nil || s.Drain.AcknowledgedAt == nil) {
		return
	}
	s.Update = new(*s.Update)
	switch result := Applied(p); {
	case p.M.Spec.Config == nil || result != nil && result.Outcome == host.OutcomeClean:
		s.Update.Applied, s.Update.Failed = true, false
	case result != nil && result.Outcome == host.OutcomeFailed && !s.Update.Failed:
		s.Update.Failed = true
		p.Warn(p.M, WhyFailed(p), "%s", result.Message)
	}
}

// advance ends the machine's turn, once it has served with the change for minReadySeconds.
func advance(p *plan.Step) {
	s, report := &p.M.Status, p.Seen.Report
	config, ready := lifecycle.Condition(s.Conditions, v1.ConditionConfigInSync), lifecycle.Condition(s.Conditions, v1.ConditionReady)
	switch {
	case s.Update == nil || s.Update.Remount:
	case s.Update.Failed:
		p.Trouble(WhyFailed(p), config.Message, "you apply a fix, undo the rollout, or try again with `skein converge`")
	case !s.Update.Applied && p.M.Spec.Config == nil && p.M.Spec.App != nil: // Its drain says why.
	case !s.Update.Applied:
		p.Wait(reason.Updating, cmp.Or(config.Message, "the bundle has yet to be applied"), "the configuration run ends")
	case report == nil || report.Revision != orders.Revision(p.M):
		p.Wait(reason.Updating, "the readiness checks have yet to run", "the agent reports them")
	case p.M.Spec.Standby || s.Update.CatchUp:
		s.Update = nil
		p.Note(p.M, reason.Updated, "the machine was updated while it was out of service")
	case s.ReadySince == nil && reason.CheckFailing.Is(ready.Reason):
		p.Trouble(reason.CheckFailing, "it has taken a change, and fails its checks: "+ready.Message,
			"they pass, or you apply a fix or undo the change")
	case s.ReadySince == nil && reason.OfApp(ready.Reason):
		p.Trouble(reason.Reason(ready.Reason), ready.Message, "it keeps running, or you apply a fix or undo the change")
	case s.ReadySince == nil:
		p.Wait(reason.Updating, ready.Message, "the machine is Ready")
	case !lifecycle.InBalancers(p.M) || lifecycle.InOldBalancer(p.M):
		p.Wait(reason.Updating, "the machine is waiting to "+balancerMoves(p.M), "it gets traffic from the NodeBalancers in its spec, and from no other")
	case turn.Proven(p, s.Update.Since.Time):
		s.Update = nil
		p.Note(p.M, reason.Updated, "the machine was updated in place, and is ready")
	}
}

// Applied returns how the apply that the machine is ordered to make has ended,
// or nil if it has not.
func Applied(p *plan.Step) *host.Result {
	if r := p.Seen.Report; r != nil && r.Config != nil && r.Config.ID == orders.ConfigID(p.M) {
		return r.Config.Result
	}
	return nil
}

// WhyFailed names the cause of the agent's last failed apply.
func WhyFailed(p *plan.Step) reason.Reason {
	if r := p.Seen.Report; r != nil && r.Config != nil && r.Config.OwnerMissing {
		return reason.SecretOwnerMissing
	}
	return reason.ConfigFailed
}
