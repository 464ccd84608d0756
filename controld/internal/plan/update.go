package plan

import (
	"cmp"

	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/orders"
	"github.com/skein-fleet/skein/controld/internal/reason"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// moveInPlace records how the configuration run of a move in place has ended.
func (p *machinePlan) moveInPlace() {
	s := &p.m.Status
	if s.Update == nil || s.Update.Applied || s.Update.DrainFirst && (s.Drain == nil || s.Drain.AcknowledgedAt == nil) {
		return
	}
	s.Update = new(*s.Update)
	switch result := p.applied(); {
	case p.m.Spec.Config == nil || result != nil && result.Outcome == host.OutcomeClean:
		s.Update.Applied, s.Update.Failed = true, false
	case result != nil && result.Outcome == host.OutcomeFailed && !s.Update.Failed:
		s.Update.Failed = true
		p.Warn(p.m, reason.ConfigFailed, "%s", result.Message)
	}
}

// finishUpdate ends a move in place once the machine is ready under its new checks.
func (p *machinePlan) finishUpdate() {
	s, report := &p.m.Status, p.seen.Report
	config := lifecycle.Condition(s.Conditions, v1.ConditionConfigInSync)
	switch {
	case s.Update == nil:
	case s.Update.Failed:
		p.Trouble(reason.ConfigFailed, config.Message, "you apply a fixed bundle, undo the rollout, or try again with `skein converge`")
	case !s.Update.Applied:
		p.Wait(reason.Updating, cmp.Or(config.Message, "the bundle has yet to be applied"), "the configuration run ends")
	case report == nil || report.Revision != orders.Revision(p.m):
		p.Wait(reason.Updating, "the readiness checks have yet to run", "the agent reports them")
	case s.ReadySince == nil && !p.m.Spec.Standby:
		p.Wait(reason.Updating, lifecycle.Condition(s.Conditions, v1.ConditionReady).Message, "the machine is Ready")
	default:
		s.Update = nil
		p.Note(p.m, "Updated", "the machine moved in place and is ready")
	}
}
