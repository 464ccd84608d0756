package admit

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan/roster"
	"github.com/skein-fleet/skein/controld/internal/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func actOnMachine(d *state.Draft, env Env, stored *v1.Machine, action v1.Action, force bool) (message string, err error) {
	m, ref := new(*stored), v1.RefOf(stored)
	if action == v1.ActionRelease {
		return release(d, env, m)
	}
	if m.Status.Removal != nil {
		return "", Conflict("%s is already being removed", ref)
	}
	switch action {
	case v1.ActionReplace:
		if m.Spec.Protected && !force {
			return "", refuseProtected(m)
		}
		m.Status.Replace, message = true, "will be drained and deleted once the budget allows, after its replacement is created"
		if m.Ordinal() >= 0 {
			message = "will be drained and deleted once the budget allows; a new machine then takes its slot"
		}
	case v1.ActionStandby:
		m.Spec.Standby, message, err = true, "is going into standby; its instance is kept, and billed", mayStandBy(d, env.Now, stored, force)
	case v1.ActionActivate:
		m.Spec.Standby, message = false, "is returning to service"
		if !stored.Spec.Standby {
			return "is not in standby", nil
		}
	case v1.ActionConverge:
		if m.Spec.Config == nil || m.Spec.Standby {
			return "", Conflict("%s has no config to apply, or is in standby", ref)
		}
		if m.Spec.Config.DrainFirst && !force {
			err = withinBudget(d, env.Now, stored)
		}
		catchUp := lifecycle.Unhealthy(m) && state.LevelOf(d) > level.First
		m, message = lifecycle.BeginUpdate(m, int64(d.Version()), catchUp, env.Now), "is applying its bundle again"
	default:
		return "", Conflict("%s applies to a pool, deployment or set; this machine belongs to %s", action, state.FleetOf(m))
	}
	m.Generation++
	state.Machines.Put(d, m)
	return message, err
}

func mayStandBy(r state.Reader, now time.Time, m *v1.Machine, force bool) error {
	if m.Status.StartedAt == nil || m.Status.Removal != nil {
		return Conflict("%s is not in service, so there is nothing to drain", v1.RefOf(m))
	}
	if force {
		return nil
	}
	return withinBudget(r, now, m)
}

// withinBudget refuses to take a machine out of service if its fleet
// cannot spare it. As at the gate, others that are in their turn do not count.
func withinBudget(r state.Reader, now time.Time, m *v1.Machine) error {
	owner, name := state.OwnerOf(r, state.FleetOf(m)), m.Name
	serves := func(m *v1.Machine) bool {
		from, ok := lifecycle.AvailableFrom(m, owner.SetSpec())
		return ok && !from.After(now) && (m.Status.Update == nil && !lifecycle.Tended(m) || m.Name == name)
	}
	if owner.RolloutSpec() == nil || !serves(m) {
		return nil
	}
	left := len(slices.DeleteFunc(state.Machines.InFleet(r, v1.RefOf(owner)), func(m *v1.Machine) bool { return !serves(m) })) - 1
	if needed := int(*owner.SetSpec().Replicas) - roster.BudgetOf(owner).Unavailable; left < needed {
		return Conflict("%s needs %s (replicas - maxUnavailable) and would be left with %d; raise maxUnavailable, or add --force",
			v1.RefOf(owner), explain.Count(needed, "available machine"), left)
	}
	return nil
}

// release lowers replicas too, or the fleet would pay for a replacement. If it
// has one already, is about to replace the machine anyway, or is autoscaled, replicas stay.
func release(d *state.Draft, env Env, m *v1.Machine) (string, error) {
	message := "is being released; its instance keeps running, and is still billed"
	if err := removeMachine(d, env, m, v1.Removal{Reason: "Released", Release: true}, true); err != nil || m.Status.Removal != nil {
		return message, err
	}
	owner := state.OwnerOf(d, state.FleetOf(m))
	staying := slices.DeleteFunc(state.Machines.InFleet(d, v1.RefOf(owner)), func(m *v1.Machine) bool { return !lifecycle.Active(m) || lifecycle.Borrowed(m) })
	if !lifecycle.Active(m) || lifecycle.Borrowed(m) || len(staying) >= int(*owner.SetSpec().Replicas) || v1.AutoscaleOf(owner) != nil {
		return fmt.Sprintf("%s; %s keeps its %s", message, v1.RefOf(owner), explain.Count(int(*owner.SetSpec().Replicas), "replica")), nil
	}
	owner, err := resize(d, env, owner, -1)
	return fmt.Sprintf("%s; %s now has %s", message, v1.RefOf(owner), explain.Count(int(*owner.SetSpec().Replicas), "replica")), err
}
