// Package health decides when an unhealthy machine is replaced, and when so many
// look unhealthy that none is.
package health

import (
	"fmt"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/machine/instance"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Verdict is whether an unhealthy machine may be replaced.
type Verdict struct {
	Replace bool
	// Due is when replaceAfter ends.
	Due time.Time
	// These say which fresh answers from Linode are still lacking.
	askInstance, askMaintenance bool
	askPorts                    []plan.Subject
	// Alive says how a silent machine is known to be alive. It then waits for an operator.
	Alive string
	// excuse is why a machine that is past due is kept.
	excuse string
	// stalled is true if a stall of the leader's may have moved Due.
	stalled bool
	// relapses is how many have put Due off.
	relapses int32
}

// Until says what the machine is waiting for.
func (v Verdict) Until() string {
	if v.Alive != "" {
		return "it is confirmed dead; it is kept while " + v.Alive
	}
	if v.excuse != "" {
		return "it is replaced; that waits while " + v.excuse
	}
	if v.relapses > 0 {
		return fmt.Sprintf("you replace it; Skein waits until %s, because %d rounds of machines before it also failed soon after their start", reason.Clock(v.Due), v.relapses)
	}
	if v.stalled {
		return "replaceAfter ends at " + reason.Clock(v.Due) + ", or later if the leader is paused again"
	}
	return "replaceAfter ends at " + reason.Clock(v.Due)
}

// Judge decides about a machine that is silent or failing its checks.
func Judge(w *plan.World, m *v1.Machine, fleet v1.Owner) Verdict {
	seen, silent := w.SeenOf(m), lifecycle.Silent(m)
	life := signsOfLife(w, m)
	since := plan.Latest(w.WatchedSince(m), w.BrakeLifted[v1.RefOf(fleet)], seen.LinodeWorkAt, life.lastAt)
	if silent {
		since = plan.Latest(since, seen.HeardAt)
	} else {
		since = plan.Latest(since, seen.NotReadySince)
	}
	// Agents that fall silent together are noticed up to a heartbeat apart. The
	// floor lets the brake count them all before the first is replaced.
	floor := w.Silence() + 2*w.Heartbeat
	v := Verdict{Due: since.Add(max(fleet.SetSpec().Health.ReplaceAfter.Std(), floor))}
	if !silent { // A change may be the cure, so its checks get a moment to pass.
		v.Due = plan.Latest(v.Due, seen.RevisionAt.Add(floor))
	}
	if at, rounds := slowedUntil(m, fleet); at.After(v.Due) {
		v.Due, v.relapses = at, rounds
	}
	v.stalled = !w.Stall.To.Before(since) && !w.Stall.To.IsZero()
	fresh := plan.Latest(v.Due, w.Now.Add(-max(w.Silence(), time.Minute)))
	switch {
	case life.sign != "":
		v.Alive = life.sign
	case cloud.InTransition(m.Status.Instance.State) && w.Now.Before(v.Due):
		v.excuse = "Linode reports the instance " + m.Status.Instance.State
	case w.Maintenance[m.Status.Instance.ID] && w.Now.Before(v.Due):
		v.excuse = "Linode has the instance in maintenance"
	case w.Now.Before(v.Due):
	case !silent && (seen.Report == nil || seen.Report.Ready):
		v.excuse = "the leader has yet to hear from its agent that it is unready"
	case seen.InstanceAt.Before(fresh) || w.MaintenanceAt.Before(fresh) || len(life.unlisted(w, fresh)) > 0:
		v.askInstance, v.askMaintenance, v.askPorts = seen.InstanceAt.Before(fresh), w.MaintenanceAt.Before(fresh), life.unlisted(w, fresh)
		v.excuse = "Linode has yet to confirm its status"
	case !silent && seen.HeardAt.Before(w.Stall.To): // It may have recovered during the pause.
		v.askPorts, v.excuse = []plan.Subject{{Kind: plan.OfAgent, Name: string(m.UID)}}, "its agent has not reported since the leader was paused"
	default:
		v.Replace = true
	}
	return v
}

// Examine judges a machine, and asks for whatever the verdict still needs.
func Examine(p *plan.Step) Verdict {
	v := Judge(p.World, p.M, p.Owner)
	p.Due(v.Due)
	p.Awaits = append(p.Awaits, v.askPorts...)
	if v.askMaintenance {
		p.Awaits = append(p.Awaits, plan.Subject{Kind: plan.OfMaintenance})
	}
	if v.askInstance {
		instance.Look(p)
	}
	return v
}

// Explain says what will become of an unhealthy machine.
func Explain(p *plan.Step) {
	if !lifecycle.Unhealthy(p.M) {
		return
	}
	ready := lifecycle.Condition(p.M.Status.Conditions, v1.ConditionReady)
	until := "it recovers, or "
	if p.Cluster.Frozen != "" {
		until = "it recovers; nothing is replaced while the cluster is frozen"
	} else if why := lifecycle.WhyNotReplaced(p.M, &p.Owner.SetSpec().Health); why != "" {
		until += fmt.Sprintf("you replace it; Skein will not, because %s", why)
	} else if lifecycle.AwaitsMending(p.M) {
		until += "you apply a fix or undo the change; it returns in place to what last worked at " + reason.Clock(lifecycle.MendAt(p.M, &p.Owner.SetSpec().Health))
	} else if lifecycle.ReplacementStopped(p.Owner) {
		until += "replacement is no longer stopped"
	} else if v := Examine(p); v.Alive != "" {
		until += fmt.Sprintf("you run `skein delete %s --force`; it will not be replaced while %s", v1.RefOf(p.M), v.Alive)
	} else {
		until += v.Until()
	}
	p.Trouble(reason.Reason(ready.Reason), ready.Message, until)
}
