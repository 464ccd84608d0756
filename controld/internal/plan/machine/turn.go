package machine

import (
	"cmp"

	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/orders"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/reason"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// recordRun records how the configuration run of a move in place has ended.
func recordRun(p *plan.Step) {
	s := &p.M.Status
	if s.Update == nil || s.Update.Applied || s.Update.DrainFirst && (s.Drain == nil || s.Drain.AcknowledgedAt == nil) {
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

// finishUpdate ends a move in place once the machine is ready under its new checks.
func finishUpdate(p *plan.Step) {
	s, report := &p.M.Status, p.Seen.Report
	config := lifecycle.Condition(s.Conditions, v1.ConditionConfigInSync)
	switch {
	case s.Update == nil:
	case s.Update.Failed:
		p.Trouble(whyFailed(p), config.Message, "you apply a fixed bundle, undo the rollout, or try again with `skein converge`")
	case !s.Update.Applied:
		p.Wait(reason.Updating, cmp.Or(config.Message, "the bundle has yet to be applied"), "the configuration run ends")
	case report == nil || report.Revision != orders.Revision(p.M):
		p.Wait(reason.Updating, "the readiness checks have yet to run", "the agent reports them")
	case s.ReadySince == nil && !p.M.Spec.Standby:
		p.Wait(reason.Updating, lifecycle.Condition(s.Conditions, v1.ConditionReady).Message, "the machine is Ready")
	default:
		s.Update = nil
		p.Note(p.M, "Updated", "the machine moved in place and is ready")
	}
}
