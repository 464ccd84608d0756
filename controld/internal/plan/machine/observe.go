package machine

import (
	"cmp"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/inplace"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func observeAgent(p *plan.Step) {
	s := &p.M.Status
	silentAt, slot := plan.Latest(p.WatchedSince(p.M), p.Seen.HeardAt).Add(p.Silence()), p.Heartbeat/10
	if s.Agent != nil && p.Now.Before(silentAt) {
		// Rounding up lets a large fleet's timers share a few wake-ups.
		p.WakeBy(silentAt.Add(slot - 1).Truncate(slot))
	}
	switch {
	case s.Agent == nil:
		p.Set(v1.ConditionAgentConnected, false, reason.NotEnrolled, "")
	case !p.Now.Before(silentAt):
		if !lifecycle.Silent(p.M) && s.Removal == nil && !lifecycle.DownForUpkeep(p.M) {
			p.Warn(p.M, reason.AgentSilent, "no heartbeat for %s", v1.Duration(p.Silence()))
		}
		p.Set(v1.ConditionAgentConnected, false, reason.Silent, "the agent has stopped sending heartbeats")
	case p.Now.Sub(p.Seen.HeardAt) < p.Silence(): // A timer that starts over is no word from the agent.
		s.CutOff = false
		p.Set(v1.ConditionAgentConnected, true, "Connected", "")
	}
	if r := p.Seen.Report; r != nil && s.Agent != nil && s.Agent.Version != r.Version {
		s.Agent = new(*s.Agent)
		s.Agent.Version = r.Version
	}
}

func observeConfig(p *plan.Step) {
	s := &p.M.Status
	if p.M.Spec.Config == nil {
		p.Set(v1.ConditionConfigInSync, true, "NoConfig", "")
		return
	}
	if p.Seen.Report == nil && s.Agent != nil {
		return // A new leader keeps the last one's verdict until it hears the agent.
	}
	switch result := inplace.Applied(p); {
	case result == nil:
		p.Set(v1.ConditionConfigInSync, false, "Applying", "the bundle has yet to be applied")
	case result.Outcome == host.OutcomeBusy:
		p.Set(v1.ConditionConfigInSync, false, "Applying", "another run holds the lock: "+result.Message)
	case result.Outcome != host.OutcomeClean:
		p.Set(v1.ConditionConfigInSync, false, inplace.WhyFailed(p), "the configuration run failed: "+result.Message)
	default:
		if s.Agent != nil && !s.Agent.Converged {
			s.Agent = new(*s.Agent)
			s.Agent.Converged = true
		}
		observeDrift(p, p.Seen.Report.Config.Drift, result.Message)
	}
}

// observeDrift keeps in view what a run said it left out, such as a skipped play or a task that cannot be judged.
func observeDrift(p *plan.Step, drift *host.Result, leftOut string) {
	switch {
	case drift == nil:
		p.Set(v1.ConditionConfigInSync, true, "InSync", leftOut)
	case drift.Outcome == host.OutcomeClean:
		p.Set(v1.ConditionConfigInSync, true, "InSync", cmp.Or(drift.Message, leftOut))
	case drift.Outcome == host.OutcomePending:
		const shown = 5
		var names []string
		for _, c := range drift.Changes[:min(shown, len(drift.Changes))] {
			names = append(names, strings.TrimSpace(c.Resource+" "+c.Property))
		}
		message := reason.Count(len(drift.Changes)+drift.Omitted, "change") + " pending: " + strings.Join(names, ", ")
		if lifecycle.Condition(p.M.Status.Conditions, v1.ConditionConfigInSync).Reason != string(reason.Drifted) {
			p.Warn(p.M, reason.Drifted, "%s", message)
		}
		p.Set(v1.ConditionConfigInSync, false, reason.Drifted, message)
	case drift.Outcome == host.OutcomeFailed:
		p.Set(v1.ConditionConfigInSync, false, reason.DriftCheckFailed, drift.Message)
	}
}

func observeReady(p *plan.Step) {
	s := &p.M.Status
	why, message, known := whyNotReady(p)
	if s.Drain != nil {
		s.ReadyRevision = ""
	}
	switch {
	case !known:
	case why != "":
		if reason.Withheld.Is(lifecycle.Condition(s.Conditions, v1.ConditionReady).Reason) && !reason.Withheld.Is(why) {
			s.WithheldUntil = plan.Stamp(p.Now) // The wait must not use up the time for a fix to be applied.
		}
		s.ReadySince = nil
		p.Seen.HurtByChange = p.Seen.HurtByChange || s.BrokenAt != nil || s.Update != nil && !s.Update.CatchUp
		p.Set(v1.ConditionReady, false, reason.Reason(why), message)
	default:
		if s.StartedAt == nil {
			s.StartedAt = plan.Stamp(p.Now)
			p.Note(p.M, reason.Ready, "the machine is ready")
		}
		if s.ReadySince == nil {
			s.ReadySince, s.BrokenAt = plan.Stamp(p.Now), nil
		}
		if ordered := orders.Revision(p.M); p.Seen.Report.Revision == ordered && (s.Update == nil || s.Update.Applied) {
			s.ReadyRevision = ordered
		}
		p.Set(v1.ConditionReady, true, "Ready", "")
	}
}

// whyNotReady returns no reason for a machine that is ready. Known is false
// while a new leader has yet to hear the agent.
func whyNotReady(p *plan.Step) (why, message string, known bool) {
	s, report := &p.M.Status, p.Seen.Report
	starting := s.StartedAt == nil
	lacking, unprepared := lifecycle.AwaitsSetup(p.M)
	ignored := orders.Ignored(&p.M.Spec.TemplateSpec, report)
	configured := lifecycle.IsTrue(s.Conditions, v1.ConditionConfigInSync) || s.Agent != nil && s.Agent.Converged
	switch {
	case s.Removal != nil:
		return "Deleting", "the machine is being removed", true
	case s.Failure != nil:
		return s.Failure.Reason, s.Failure.Message, true
	case s.Instance.ID == 0 || s.Instance.Gone:
		return "NoInstance", "the machine has no instance", true
	case s.Agent == nil:
		return string(reason.NotEnrolled), "the agent has not enrolled", true
	case lifecycle.Silent(p.M):
		return string(reason.Silent), "the agent has stopped sending heartbeats", true
	case s.Drain != nil || s.ResumeID != "":
		return "OutOfService", "the machine is drained", true
	case report == nil && !starting:
		return "", "", false
	case report == nil:
		return "Starting", "the agent has enrolled and has yet to report", true
	case starting && report.BootFailure != "":
		return string(reason.UserDataFailed), report.BootFailure, true
	case starting && (len(ignored) > 0 || unprepared && report.Level() < level.Oldest):
		return string(reason.AgentTooOld), reason.TooOld(report.Version, ignored), true
	case starting && unprepared:
		return lacking.Reason, lacking.Message, true
	case s.Withheld && (p.M.Spec.App == nil || configured):
		return string(reason.Withheld), "its revision may not serve yet", true
	case starting && !configured:
		config := lifecycle.Condition(s.Conditions, v1.ConditionConfigInSync)
		return config.Reason, config.Message, true
	case report.AppFailure != nil && report.AppFailure.Revision == orders.Revision(p.M):
		return string(whyAppFails(report.AppFailure)), report.AppFailure.Message, true
	case starting && report.Revision != orders.Revision(p.M):
		return "Starting", "the readiness checks have yet to run", true
	case !report.Ready && report.AppStarting && s.Update != nil: // Its turn gives it replaceAfter.
		return "Starting", report.NotReady, true
	case !report.Ready:
		return string(reason.CheckFailing), cmp.Or(report.NotReady, "the readiness checks have yet to pass"), true
	case s.ReadySince == nil && p.Now.Sub(p.Seen.HeardAt) >= p.Silence(): // The report is from before a pause of the leader's.
		return "", "", false
	}
	return "", "", true
}
