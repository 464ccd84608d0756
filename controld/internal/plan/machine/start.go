package machine

import (
	"fmt"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/upkeep"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func explainStart(p *plan.Step) {
	s := &p.M.Status
	switch {
	case s.Instance.Gone:
		p.Trouble(reason.InstanceGone, "the instance no longer exists at Linode", "the machine is removed; if it is protected, you unprotect it")
	case s.Failure != nil:
		until := s.Failure.At.Add(p.Owner.SetSpec().Health.KeepFailed.For.Std())
		p.Trouble(reason.KeptForInspection, s.Failure.Message, reason.Clock(until)+", or you delete it")
	case s.StartedAt != nil || s.Instance.ID == 0:
	case s.Agent == nil && s.Instance.Adopted:
		p.Trouble(reason.AwaitingAgent, "the adopted instance's agent has not enrolled", "you run the command that `skein adopt` printed on the instance")
	default:
		timeout := p.Owner.SetSpec().Health.StartupTimeout.Std()
		until := "it is Ready, or startupTimeout ends at " + reason.Clock(lifecycle.StartDeadline(p.M, &p.Owner.SetSpec().Health))
		ready := lifecycle.Condition(s.Conditions, v1.ConditionReady)
		switch {
		case s.Agent == nil && p.Due(s.Instance.FoundAt.Add(timeout/4)):
			p.Trouble(reason.AwaitingAgent, fmt.Sprintf("the agent has not enrolled and the instance is %s. %s", s.Instance.State, reason.EnrolAdvice), until)
		case s.Agent == nil:
			p.Wait(reason.AwaitingAgent, "the instance is booting and its agent has not enrolled yet", until)
		case reason.AgentTooOld.Is(ready.Reason): // explainOldAgent says so.
		case reason.Withheld.Is(ready.Reason):
			p.Wait(reason.Withheld, ready.Message, "the fleets under after are done, and the release command has succeeded")
		case reason.ConfigFailed.Is(ready.Reason), reason.SecretOwnerMissing.Is(ready.Reason), reason.UserDataFailed.Is(ready.Reason), reason.OfApp(ready.Reason):
			p.Trouble(reason.Reason(ready.Reason), ready.Message, until)
		default:
			p.Wait(reason.Starting, ready.Message, until)
		}
	}
}

// explainOldAgent names an agent that is not supported, or that would ignore part of the template.
func explainOldAgent(p *plan.Step) {
	report := p.Seen.Report
	if report == nil || report.Level() == level.Newest {
		return
	}
	spec := &p.M.Spec.TemplateSpec
	if p.M.Status.StartedAt != nil {
		spec = &state.HistoryOf(p.State, v1.RefOf(p.Owner)).Current().Template.Spec
	}
	switch ignored := orders.Ignored(spec, report); {
	case report.Level() < level.Oldest:
		p.Trouble(reason.AgentTooOld, reason.TooOld(report.Version, ignored), upkeep.ByHand)
	case len(ignored) > 0:
		p.Trouble(reason.AgentTooOld, reason.TooOld(report.Version, ignored), "you run `skein agents upgrade "+v1.RefOf(p.Owner).String()+"`, or replace the machine")
	}
}
