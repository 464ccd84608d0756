package plan

import (
	"fmt"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// verdict is whether an unhealthy machine may be given up on.
type verdict struct {
	condemned bool
	// due is when replaceAfter ends.
	due time.Time
	// These say which fresh answers from Linode are still lacking.
	askInstance, askMaintenance bool
	// excuse is why a machine that is past due is kept.
	excuse string
}

func (v verdict) until() string {
	if v.excuse != "" {
		return "it is given up on, which cannot happen while " + v.excuse
	}
	return "replaceAfter ends at " + explain.Clock(v.due)
}

// judge decides about a machine that is silent or failing its checks.
func (w *World) judge(m *v1.Machine, fleet v1.Ref, health *v1.Health) verdict {
	seen, silent := w.seen(m), lifecycle.Silent(m)
	since := latest(w.Since, w.BrakeLifted[fleet], seen.ExcusedAt)
	if silent {
		since = latest(since, seen.HeardAt)
	} else {
		since = latest(since, seen.NotReadySince)
	}
	// Agents that fall silent together are noticed up to a heartbeat apart. The
	// floor lets the brake count them all before the first is condemned.
	v := verdict{due: since.Add(max(health.ReplaceAfter.Std(), w.Silence()+2*w.Heartbeat))}
	fresh := latest(v.due, w.Now.Add(-max(w.Silence(), time.Minute)))
	switch {
	case silent && seen.Vouched:
		v.excuse = "gossip peers still see it"
	case cloud.InTransition(m.Status.Instance.State) && w.Now.Before(v.due):
		v.excuse = "Linode reports the instance " + m.Status.Instance.State
	case w.Maintenance[m.Status.Instance.ID] && w.Now.Before(v.due):
		v.excuse = "Linode has the instance in maintenance"
	case w.Now.Before(v.due):
	case !silent && (seen.Report == nil || seen.Report.Ready):
		v.excuse = "its agent has not said that it is unready"
	case seen.InstanceAt.Before(fresh) || w.MaintenanceAt.Before(fresh):
		v.askInstance, v.askMaintenance = seen.InstanceAt.Before(fresh), w.MaintenanceAt.Before(fresh)
		v.excuse = "Linode has yet to confirm its status"
	default:
		v.condemned = true
	}
	return v
}

// judge also asks for whatever the verdict still needs.
func (p *machinePlan) judge() verdict {
	v := p.World.judge(p.m, p.fleet, &p.owner.SetSpec().Health)
	p.passed(p.Now, v.due)
	p.Next.Maintenance = v.askMaintenance
	if v.askInstance {
		p.call(cloud.Call{Op: cloud.OpGet})
	}
	return v
}

func (p *machinePlan) braked() bool {
	return lifecycle.IsTrue(p.owner.OwnerStatus().Conditions, v1.ConditionReplacementStopped)
}

// spared returns why an unhealthy machine is not replaced, however long it lasts.
func spared(m *v1.Machine, health *v1.Health) string {
	switch {
	case health.Action == v1.HealthReport:
		return "health.action is Report"
	case m.Spec.Protected:
		return "it is protected"
	case m.Spec.Standby:
		return "it is in standby"
	case m.Status.Instance.Untagged:
		return "its instance has lost the cluster's tag"
	}
	return ""
}

func (p *machinePlan) explainHealth() {
	if !lifecycle.Unhealthy(p.m) {
		return
	}
	ready := lifecycle.Condition(p.m.Status.Conditions, v1.ConditionReady)
	until := "it recovers, or "
	if why := spared(p.m, &p.owner.SetSpec().Health); why != "" {
		until += fmt.Sprintf("you replace it; Skein will not, because %s", why)
	} else if p.braked() {
		until += "replacement is no longer stopped"
	} else {
		until += p.judge().until()
	}
	p.Trouble(reason.Reason(ready.Reason), ready.Message, until)
}
