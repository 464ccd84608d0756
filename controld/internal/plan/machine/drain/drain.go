// Package drain takes a machine out of service, and returns it.
//
// A drain ends when the agent acknowledges it, or when a delete has grounds to
// go ahead without. Its start is stored, so a new leader goes on with the same timeout.
package drain

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/health"
	"github.com/skein-fleet/skein/controld/internal/plan/runs"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Advance takes the machine's drain a step on, and reports whether it is acknowledged or waived.
func Advance(p *plan.Step, attachments []plan.Attachment) bool {
	s := &p.M.Status
	s.Drain = new(*s.Drain)
	if s.Drain.AcknowledgedAt != nil || s.Drain.Waiver != "" {
		return true
	}
	if s.Removal != nil && s.Removal.Force {
		return waive(p, "an operator forced the delete")
	}
	p.Set(v1.ConditionDrained, false, "Draining", "")
	if s.Drain.OrderedAt == nil {
		if runs.HoldsDrain(p) {
			return false
		}
		quiet := true
		for _, a := range attachments {
			quiet = (a.Detach == nil || a.Detach(p)) && quiet
		}
		if !quiet || s.Removal != nil && Hooked(p, v1.PreDrainHookPrefix, reason.PreDrainHook) {
			return false
		}
		s.Drain.OrderedAt = plan.Stamp(p.Now)
	}
	if r := p.Seen.Report; r != nil && r.Drain != nil && r.Drain.ID == s.Drain.ID && r.Drain.Done {
		s.Drain.AcknowledgedAt = plan.Stamp(p.Now)
		p.Set(v1.ConditionDrained, true, "Acknowledged", "")
		p.Note(p.M, reason.Drained, "the agent acknowledged its drain")
		if s.Removal != nil && r.Secrets != nil && r.Secrets.Wiped && r.Secrets.Error != "" {
			p.Warn(p.M, reason.SecretsLeft, "a Secret stays on the disk, and so in any recovery image that Linode keeps: %s", r.Secrets.Error)
		}
		return true
	}
	if s.Removal != nil {
		if why := waiver(p); why != "" {
			return waive(p, why)
		}
	}
	explainDrain(p)
	return false
}

// waiver returns why the delete need not wait for the agent, or "".
func waiver(p *plan.Step) string {
	s, spec := &p.M.Status, p.M.Spec.Drain
	switch {
	case s.Instance.Gone:
		return "the instance is gone"
	case s.Agent == nil:
		return "the agent never enrolled"
	case spec.OnTimeout == v1.OnTimeoutDelete && drainTimedOut(p):
		return fmt.Sprintf("drain.timeout (%s) passed under onTimeout: Delete", spec.Timeout)
	case spec.OnTimeout == v1.OnTimeoutDeleteIfLost && lifecycle.Silent(p.M) && !braked(p):
		if health.Examine(p).Replace {
			return "the agent has been silent for replaceAfter"
		}
	}
	return ""
}

// braked reports whether the brake keeps a silent machine. It does not keep one that
// never served, as such machines can be all that holds the brake on.
func braked(p *plan.Step) bool {
	return p.M.Status.StartedAt != nil && lifecycle.ReplacementStopped(p.Owner)
}

func waive(p *plan.Step, why string) bool {
	p.M.Status.Drain.Waiver = why
	p.Set(v1.ConditionDrained, false, "Waived", why)
	p.Warn(p.M, reason.DrainWaived, "deleting without a drain acknowledgement: %s", why)
	return true
}

// drainTimedOut counts from the stored start, so a failover does not extend it,
// except that a new leader first gives the agent a moment to be heard.
func drainTimedOut(p *plan.Step) bool {
	return p.Due(plan.Latest(p.M.Status.Drain.OrderedAt.Add(p.M.Spec.Drain.Timeout.Std()), p.WatchedSince(p.M).Add(p.Heartbeat)))
}

func explainDrain(p *plan.Step) {
	s, spec := &p.M.Status, p.M.Spec.Drain
	message, failing := "the agent is running the drain steps", false
	if r := p.Seen.Report; r != nil && r.Drain != nil && r.Drain.ID == s.Drain.ID && r.Drain.Message != "" {
		message, failing = r.Drain.Message, r.Drain.Failing
	}
	until := "the agent acknowledges the drain"
	if s.Removal != nil {
		switch {
		case spec.OnTimeout == v1.OnTimeoutDelete:
			until += ", drain.timeout ends at " + reason.Clock(s.Drain.OrderedAt.Add(spec.Timeout.Std()))
		case spec.OnTimeout == v1.OnTimeoutDeleteIfLost && lifecycle.Silent(p.M) && braked(p):
			until += ", replacement is no longer stopped"
		case spec.OnTimeout == v1.OnTimeoutDeleteIfLost && lifecycle.Silent(p.M):
			until += ", " + health.Examine(p).Until()
		}
		until += ", or you run `skein delete " + v1.RefOf(p.M).String() + " --force`"
	}
	if lifecycle.Silent(p.M) {
		message = "the agent is silent, so it cannot be drained"
	}
	p.Set(v1.ConditionDrained, false, "Draining", message)
	switch {
	case drainTimedOut(p):
		p.Trouble(reason.DrainTimedOut, fmt.Sprintf("the drain has not finished within drain.timeout (%s), and the machine is kept: %s", spec.Timeout, message), until)
	case lifecycle.Silent(p.M):
		p.Trouble(reason.DrainUnreachable, message, until)
	case failing:
		p.Trouble(reason.DrainFailing, message, until)
	default:
		p.Wait(reason.Draining, message, until)
	}
}

// Hooked reports whether an annotation with the prefix holds the delete.
func Hooked(p *plan.Step, prefix string, why reason.Reason) bool {
	hooks := lifecycle.Hooks(p.M, prefix)
	if len(hooks) == 0 {
		return false
	}
	p.Wait(why, "the delete is held by "+strings.Join(hooks, ", "),
		fmt.Sprintf("the annotation is removed: `skein annotate %s %s-`", v1.RefOf(p.M), hooks[0]))
	return true
}

// Resume returns a drained machine to service.
func Resume(p *plan.Step) {
	s := &p.M.Status
	if s.Drain != nil {
		if s.Drain.OrderedAt != nil {
			s.ResumeID = s.Drain.ID
		}
		s.Drain = nil
		p.Set(v1.ConditionDrained, false, "InService", "")
	}
	if s.ResumeID == "" {
		return
	}
	const until = "every step in drain.resumeSteps has passed"
	switch r := p.Seen.Report; {
	case r == nil || r.Resume == nil || r.Resume.ID != s.ResumeID:
		p.Wait(reason.Resuming, "the agent has been told to return the machine to service", until)
	case r.Resume.Done:
		s.ResumeID = ""
	case r.Resume.Failing:
		p.Trouble(reason.ResumeFailing, r.Resume.Message, until)
	default:
		p.Wait(reason.Resuming, cmp.Or(r.Resume.Message, "the machine is returning to service"), until)
	}
}
