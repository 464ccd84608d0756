package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// drain advances the machine's drain and reports whether it is acknowledged or waived.
func (p *machinePlan) drain() bool {
	s := &p.m.Status
	s.Drain = new(*s.Drain)
	if s.Drain.AcknowledgedAt != nil || s.Drain.Waiver != "" {
		return true
	}
	if s.Removal != nil && s.Removal.Force {
		return p.waive("an operator forced the delete")
	}
	p.set(v1.ConditionDrained, false, "Draining", "")
	if s.Drain.OrderedAt == nil {
		quiet := true
		p.keepNodes(func(n *v1.NodeStatus) bool {
			quiet = (s.Instance.Gone || p.drainNode(n)) && quiet
			return true
		})
		if !quiet || s.Removal != nil && p.hooked(v1.PreDrainHookPrefix, reason.PreDrainHook) {
			return false
		}
		s.Drain.OrderedAt = stamp(p.Now)
	}
	if r := p.seen.Report; r != nil && r.Drain != nil && r.Drain.ID == s.Drain.ID && r.Drain.Done {
		s.Drain.AcknowledgedAt = stamp(p.Now)
		p.set(v1.ConditionDrained, true, "Acknowledged", "")
		p.Note(p.m, "Drained", "the agent acknowledged its drain")
		return true
	}
	if s.Removal != nil {
		if why := p.waiver(); why != "" {
			return p.waive(why)
		}
	}
	p.explainDrain()
	return false
}

// waiver returns why the delete need not wait for the agent, or "".
func (p *machinePlan) waiver() string {
	s, spec := &p.m.Status, p.m.Spec.Drain
	switch {
	case s.Instance.Gone:
		return "the instance is gone"
	case s.Agent == nil:
		return "the agent never enrolled"
	case spec.OnTimeout == v1.OnTimeoutDelete && p.drainTimedOut():
		return fmt.Sprintf("drain.timeout (%s) passed under onTimeout: Delete", spec.Timeout)
	case spec.OnTimeout == v1.OnTimeoutDeleteIfLost && lifecycle.Silent(p.m) && !p.braked():
		if p.judge().condemned {
			return "the agent has been lost for replaceAfter"
		}
	}
	return ""
}

func (p *machinePlan) waive(why string) bool {
	p.m.Status.Drain.Waiver = why
	p.set(v1.ConditionDrained, false, "Waived", why)
	p.Warn(p.m, "DrainWaived", "deleting without a drain acknowledgement: %s", why)
	return true
}

// drainTimedOut counts from the stored start, so a failover does not extend it,
// except that a new leader first gives the agent a moment to be heard.
func (p *machinePlan) drainTimedOut() bool {
	return p.passed(p.Now, latest(p.m.Status.Drain.OrderedAt.Add(p.m.Spec.Drain.Timeout.Std()), p.Since.Add(p.Heartbeat)))
}

func (p *machinePlan) explainDrain() {
	s, spec := &p.m.Status, p.m.Spec.Drain
	message, failing := "the agent is running the drain steps", false
	if r := p.seen.Report; r != nil && r.Drain != nil && r.Drain.ID == s.Drain.ID && r.Drain.Message != "" {
		message, failing = r.Drain.Message, r.Drain.Failing
	}
	until := "the agent acknowledges the drain"
	if s.Removal != nil {
		switch {
		case spec.OnTimeout == v1.OnTimeoutDelete:
			until += ", drain.timeout ends at " + explain.Clock(s.Drain.OrderedAt.Add(spec.Timeout.Std()))
		case spec.OnTimeout == v1.OnTimeoutDeleteIfLost && lifecycle.Silent(p.m) && p.braked():
			until += ", replacement is no longer stopped"
		case spec.OnTimeout == v1.OnTimeoutDeleteIfLost && lifecycle.Silent(p.m):
			until += ", " + p.judge().until()
		}
		until += ", or you run `skein delete " + v1.RefOf(p.m).String() + " --force`"
	}
	if lifecycle.Silent(p.m) {
		message = "the agent is silent, so it cannot be drained"
	}
	p.set(v1.ConditionDrained, false, "Draining", message)
	switch {
	case p.drainTimedOut():
		p.Trouble(reason.DrainTimedOut, fmt.Sprintf("held after drain.timeout (%s): %s", spec.Timeout, message), until)
	case lifecycle.Silent(p.m):
		p.Trouble(reason.DrainUnreachable, message, until)
	case failing:
		p.Trouble(reason.DrainFailing, message, until)
	default:
		p.Wait(reason.Draining, message, until)
	}
}

// hooked reports whether an annotation with the prefix holds the delete.
func (p *machinePlan) hooked(prefix string, why reason.Reason) bool {
	var hooks []string
	for key := range p.m.Annotations {
		if strings.HasPrefix(key, prefix) {
			hooks = append(hooks, key)
		}
	}
	if len(hooks) == 0 {
		return false
	}
	slices.Sort(hooks)
	p.Wait(why, "held by "+strings.Join(hooks, ", "),
		fmt.Sprintf("the annotation is removed: `skein annotate %s %s-`", v1.RefOf(p.m), hooks[0]))
	return true
}

// resume returns a drained machine to service.
func (p *machinePlan) resume() {
	s := &p.m.Status
	if s.Drain != nil {
		if s.Drain.OrderedAt != nil {
			s.ResumeID = s.Drain.ID
		}
		s.Drain = nil
		p.set(v1.ConditionDrained, false, "InService", "")
	}
	if s.ResumeID == "" {
		return
	}
	const until = "every step in drain.resumeSteps has passed"
	switch r := p.seen.Report; {
	case r == nil || r.Resume == nil || r.Resume.ID != s.ResumeID:
		p.Wait(reason.Resuming, "the agent is told to return to service", until)
	case r.Resume.Done:
		s.ResumeID = ""
	case r.Resume.Failing:
		p.Trouble(reason.ResumeFailing, r.Resume.Message, until)
	default:
		p.Wait(reason.Resuming, r.Resume.Message, until)
	}
}
