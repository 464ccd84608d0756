package admit

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func actOnMachine(d *state.Draft, env Env, stored *v1.Machine, action v1.Action, force bool) (message string, err error) {
	m, ref := new(*stored), v1.RefOf(stored)
	if action == v1.ActionRelease {
		return release(d, env, m)
	}
	if m.Status.Removal != nil {
		return "", refuse.Conflict("%s is already being removed", ref)
	}
	switch action {
	case v1.ActionReplace:
		if m.Spec.Protected && !force {
			return "", refuseProtected(m)
		}
		if slot := state.SlotOf(d, m); slot != nil && !force {
			if v, held := each.Find(slot.Status.Volumes, func(v v1.VolumeStatus) bool { return cloud.VolumeHeld(v.State) }); held {
				return "", refuse.Conflict("Linode gives the volume %s of %s the status %s, so no successor could start; try again once it is active, or add --force", v.Name, v1.RefOf(slot), v.State)
			}
		}
		m.Status.Replace, message = true, "will be drained and deleted once the budget allows, after its replacement is created"
		if m.Ordinal() >= 0 {
			message = "will be drained and deleted once the budget allows; a new machine then takes its slot"
		} else if roster.BudgetOf(state.OwnerOf(d, state.FleetOf(m))).Surge == 0 {
			message = "will be drained and deleted once the budget allows; it goes first, before its replacement is created, because maxSurge is 0"
		}
	case v1.ActionStandby:
		m.Spec.Standby, message, err = true, "is going into standby; its instance is kept, and billed", mayStandBy(d, env, stored, force)
	case v1.ActionActivate:
		m.Spec.Standby, message = false, "is returning to service"
		if !stored.Spec.Standby {
			return "is not in standby", nil
		}
	case v1.ActionConverge:
		if !m.Spec.Converges() || m.Spec.Standby {
			return "", refuse.Conflict("%s has no config to apply and no application, or is in standby", ref)
		}
		m.Status.Converge, message = &v1.ConvergeOrder{Force: force}, "will "+lifecycle.Convergence(m)+" as soon as the budget allows"
	default:
		return "", refuse.Conflict("%s applies to a pool, deployment or set; this machine belongs to %s", action, state.FleetOf(m))
	}
	m.Generation++
	state.Machines.Put(d, m)
	return message, err
}

// mayStandBy asks the gate whether a fleet can spare a machine. A bare set has no budget.
func mayStandBy(r state.Reader, env Env, stored *v1.Machine, force bool) error {
	if stored.Status.StartedAt == nil || stored.Status.Removal != nil {
		return refuse.Conflict("%s is not in service, so there is nothing to drain", v1.RefOf(stored))
	}
	ref := state.FleetOf(stored)
	owner := state.OwnerOf(r, ref)
	if force || owner.RolloutSpec() == nil {
		return nil
	}
	w := plan.World{Settings: env.Settings, TermStart: env.Now}
	if env.World != nil {
		w = *env.World
	}
	w.Now = env.Now
	fleet := roster.New(&w, owner, state.HistoryOf(r, ref), state.Machines.InFleet(r, ref))
	fleet.Assumed = env.World == nil
	m := fleet.Members[slices.IndexFunc(fleet.Members, func(m *roster.Member) bool { return m.Name == stored.Name })]
	if g := gate.New(fleet, gate.Rules{}); g.Admit(m, gate.Change{Origin: gate.Order, Standby: true}) != gate.Admitted {
		wait := g.ExplainFloor(fmt.Sprintf("%s cannot spare %s", ref, m.Name), "another machine is available").Waits[0]
		return refuse.Conflict("%s; try again when %s, raise maxUnavailable, or add --force", wait.Message, wait.Until)
	}
	return nil
}

// release lowers replicas too, or the fleet would pay for a replacement. If it
// has one already, is about to replace the machine anyway, or is autoscaled, replicas stay.
func release(d *state.Draft, env Env, m *v1.Machine) (string, error) {
	message := "is being released; its instance keeps running, and is still billed"
	if err := removeMachine(d, env, m, v1.Removal{Reason: "Released", Release: true}); err != nil || m.Status.Removal != nil {
		return message, err
	}
	owner := state.OwnerOf(d, state.FleetOf(m))
	staying := slices.DeleteFunc(state.Machines.InFleet(d, v1.RefOf(owner)), func(m *v1.Machine) bool { return !lifecycle.Active(m) || lifecycle.StandIn(m) })
	if !lifecycle.Active(m) || lifecycle.StandIn(m) || len(staying) >= int(*owner.SetSpec().Replicas) || v1.AutoscaleOf(owner) != nil {
		return fmt.Sprintf("%s; %s keeps its %s", message, v1.RefOf(owner), reason.Count(int(*owner.SetSpec().Replicas), "replica")), nil
	}
	owner, err := resize(d, env, owner, -1)
	return fmt.Sprintf("%s; %s now has %s", message, v1.RefOf(owner), reason.Count(int(*owner.SetSpec().Replicas), "replica")), err
}
