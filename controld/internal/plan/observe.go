package plan

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/orders"
	"github.com/skein-fleet/skein/controld/internal/reason"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (p *machinePlan) observeInstance() {
	s, found := &p.m.Status.Instance, p.seen.Instance
	if found != nil && s.ID == 0 {
		s.ID, s.FoundAt = found.ID, stamp(p.Now)
		p.m.Status.ProviderID = fmt.Sprintf("linode://%d", s.ID)
		p.Note(p.m, "Created", "instance %d (%s) exists in %s", s.ID, s.Label, found.Region)
	}
	if found != nil {
		s.State, s.PublicIPv4, s.PrivateIP, s.IPv6 = found.Status, found.PublicIPv4, found.PrivateIP, found.IPv6
		// An agent that speaks is newer news than the create's own answer, and
		// saves asking Linode about every booting instance.
		if (s.State == "provisioning" || s.State == "booting") && p.seen.HeardAt.After(p.seen.InstanceAt) {
			s.State = "running"
		}
		s.Untagged = !cloud.HasTag(found.Tags, p.cluster.Tag())
	}
	if p.seen.Gone && !s.Gone {
		s.Gone, s.State = true, "gone"
	}
	switch {
	case s.Gone:
		p.set(v1.ConditionInstanceRunning, false, "Gone", "Linode answered 404 for the instance")
	case s.State == "running":
		p.set(v1.ConditionInstanceRunning, true, "Running", "")
	case s.ID != 0:
		p.set(v1.ConditionInstanceRunning, false, "NotRunning", "the instance is "+s.State)
	default:
		if err := cmp.Or(p.seen.Err, p.Refusals[p.m.Labels[v1.LabelSet]].Err); err != nil {
			p.set(v1.ConditionInstanceRunning, false, string(err.Fault), err.Reason)
		} else {
			p.set(v1.ConditionInstanceRunning, false, "NotCreated", "")
		}
	}
}

// confirmAbsence asks about an instance that a listing left out. Pages can
// shift under a listing, so only the answer to this counts.
func (p *machinePlan) confirmAbsence() {
	if p.seen.Unlisted && !p.m.Status.Instance.Gone {
		p.call(cloud.Call{Op: cloud.OpGet})
	}
}

func (p *machinePlan) observeAgent() {
	s := &p.m.Status
	silentAt, slot := latest(p.Since, p.seen.HeardAt).Add(p.Silence()), p.Heartbeat/10
	if s.Agent != nil && p.Now.Before(silentAt) {
		// Rounding up lets a large fleet's timers share a few wake-ups.
		p.WakeBy(silentAt.Add(slot - 1).Truncate(slot))
	}
	switch {
	case s.Agent == nil:
		p.set(v1.ConditionAgentConnected, false, "NotEnrolled", "")
	case !p.Now.Before(silentAt):
		if !lifecycle.Silent(p.m) && s.Removal == nil {
			p.Warn(p.m, "AgentSilent", "no heartbeat for %s", v1.Duration(p.Silence()))
		}
		p.set(v1.ConditionAgentConnected, false, string(reason.Silent), "the agent has stopped sending heartbeats")
	case !p.seen.HeardAt.IsZero():
		p.set(v1.ConditionAgentConnected, true, "Connected", "")
	}
	if r := p.seen.Report; r != nil && s.Agent != nil && s.Agent.Version != r.Version {
		s.Agent = new(*s.Agent)
		s.Agent.Version = r.Version
	}
}

// applied returns how the apply that the machine is ordered to make has ended,
// or nil if it has not.
func (p *machinePlan) applied() *host.Result {
	if r := p.seen.Report; r != nil && r.Config != nil && r.Config.ID == orders.ConfigID(p.m) {
		return r.Config.Result
	}
	return nil
}

func (p *machinePlan) observeConfig() {
	s := &p.m.Status
	if p.m.Spec.Config == nil {
		p.set(v1.ConditionConfigInSync, true, "NoConfig", "")
		return
	}
	if p.seen.Report == nil && s.Agent != nil {
		return // A new leader keeps the last one's verdict until it hears the agent.
	}
	switch result := p.applied(); {
	case result == nil:
		p.set(v1.ConditionConfigInSync, false, "Applying", "the bundle has yet to be applied")
	case result.Outcome == host.OutcomeBusy:
		p.set(v1.ConditionConfigInSync, false, "Applying", "another run holds the lock: "+result.Message)
	case result.Outcome != host.OutcomeClean:
		p.set(v1.ConditionConfigInSync, false, string(reason.ConfigFailed), "the configuration run failed: "+result.Message)
	default:
		if s.Agent != nil && !s.Agent.Converged {
			s.Agent = new(*s.Agent)
			s.Agent.Converged = true
		}
		p.observeDrift(p.seen.Report.Config.Drift)
	}
}

func (p *machinePlan) observeDrift(drift *host.Result) {
	switch {
	case drift == nil || drift.Outcome == host.OutcomeClean:
		p.set(v1.ConditionConfigInSync, true, "InSync", "")
	case drift.Outcome == host.OutcomePending:
		const shown = 5
		var names []string
		for _, c := range drift.Changes[:min(shown, len(drift.Changes))] {
			names = append(names, strings.TrimSpace(c.Resource+" "+c.Property))
		}
		message := explain.Count(len(drift.Changes)+drift.Omitted, "change") + " pending: " + strings.Join(names, ", ")
		if lifecycle.Condition(p.m.Status.Conditions, v1.ConditionConfigInSync).Reason != string(reason.Drifted) {
			p.Warn(p.m, reason.Drifted, "%s", message)
		}
		p.set(v1.ConditionConfigInSync, false, string(reason.Drifted), message)
	case drift.Outcome == host.OutcomeFailed:
		p.set(v1.ConditionConfigInSync, false, string(reason.DriftCheckFailed), drift.Message)
	}
}

func (p *machinePlan) observeReady() {
	s := &p.m.Status
	why, message, known := p.whyNotReady()
	switch {
	case !known:
	case why != "":
		s.ReadySince = nil
		p.set(v1.ConditionReady, false, why, message)
	default:
		if s.StartedAt == nil {
			s.StartedAt = stamp(p.Now)
			p.Note(p.m, "Ready", "the machine is ready")
		}
		if s.ReadySince == nil {
			s.ReadySince = stamp(p.Now)
		}
		p.set(v1.ConditionReady, true, "Ready", "")
	}
}

// whyNotReady returns no reason for a machine that is ready. Known is false
// while a new leader has yet to hear the agent.
func (p *machinePlan) whyNotReady() (why, message string, known bool) {
	s, report := &p.m.Status, p.seen.Report
	starting := s.StartedAt == nil
	switch {
	case s.Removal != nil:
		return "Deleting", "the machine is being removed", true
	case s.Failure != nil:
		return s.Failure.Reason, s.Failure.Message, true
	case s.Instance.ID == 0 || s.Instance.Gone:
		return "NoInstance", "the machine has no instance", true
	case s.Agent == nil:
		return "NotEnrolled", "the agent has not enrolled", true
	case lifecycle.Silent(p.m):
		return string(reason.Silent), "the agent has stopped sending heartbeats", true
	case s.Drain != nil || s.ResumeID != "":
		return "OutOfService", "the machine is drained", true
	case report == nil && !starting:
		return "", "", false
	case report == nil:
		return "Starting", "the agent has enrolled and has yet to report", true
	case starting && !lifecycle.IsTrue(s.Conditions, v1.ConditionConfigInSync) && !s.Agent.Converged:
		config := lifecycle.Condition(s.Conditions, v1.ConditionConfigInSync)
		return config.Reason, config.Message, true
	case starting && report.Revision != orders.Revision(p.m):
		return "Starting", "the readiness checks have yet to run", true
	case !report.Ready:
		return "CheckFailing", cmp.Or(report.NotReady, "the readiness checks have yet to pass"), true
	}
	return "", "", true
}
