package admit

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	fleets "github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/reason"
	"github.com/skein-fleet/skein/controld/internal/revision"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Act carries out any action but adopt, which needs Linode's word first.
func Act(d *state.Draft, env Env, target v1.Object, action v1.Action, req v1.ActionRequest) (result v1.ActionResult, err error) {
	fleet := state.FleetOf(target)
	switch o := target.(type) {
	case *v1.Machine:
		if result.Message, err = actOnMachine(d, env, o, action, req.Force); err == nil {
			// A new generation gives --wait a status that is known to reflect the action.
			_, err = resize(d, env, state.OwnerOf(d, fleet), 0)
		}
	case v1.Owner:
		result.Message, err = actOnFleet(d, env, o, action, req)
	default:
		return result, Conflict("%s applies to a pool, deployment, set or machine, not to %s", action, v1.RefOf(target))
	}
	result.Message = v1.RefOf(target).String() + " " + result.Message
	result.Owner = v1.OwnerGeneration{Ref: fleet, Generation: state.OwnerOf(d, fleet).GetGeneration()}
	return result, err
}

func actOnFleet(d *state.Draft, env Env, stored v1.Owner, action v1.Action, req v1.ActionRequest) (string, error) {
	ref := v1.RefOf(stored)
	switch {
	case action == v1.ActionRelease:
		return "is being released; its instances keep running, and are still billed", removeFleet(d, env, stored, v1.Removal{Reason: "Released", Release: true}, true)
	case len(stored.GetOwnerReferences()) > 0:
		return "", Conflict("%s", ownedMessage(stored))
	case stored.GetDeletionTimestamp() != nil:
		return "", Conflict("%s is being deleted", ref)
	case stored.RolloutSpec() == nil && (action == v1.ActionPause || action == v1.ActionRestart):
		return "", Conflict("a MachineSet does not roll; use a MachineDeployment, or `skein replace` on each machine")
	}
	owner, h := state.CopyOwner(stored), historyCopy(d, ref)
	var message, note string
	switch action {
	case v1.ActionPause:
		owner.RolloutSpec().Paused, message = new(true), "paused"
	case v1.ActionResume:
		resume(d, env, owner)
		message = "resumed"
	case v1.ActionRestart:
		h.Restart, note, message = int64(d.Version()), "restart", "restarted: every machine will be replaced"
	case v1.ActionConverge:
		if owner.SetSpec().Template.Spec.Config == nil {
			return "", Conflict("%s has no config to apply; add spec.template.spec.config", ref)
		}
		h.Converge, owner.OwnerStatus().Rollout, message = int64(d.Version()), restarted(owner.OwnerStatus().Rollout), "is applying its bundle again"
	case v1.ActionUndo:
		return undo(d, env, owner, h, req.ToRevision)
	default:
		return "", Conflict("%s applies to one machine; see `skein get machines`", action)
	}
	return message, revision.Save(d, owner, h, note, env.Now)
}

func restarted(rollout *v1.RolloutStatus) *v1.RolloutStatus {
	if rollout != nil {
		rollout = new(*rollout)
		rollout.Stalled = false
	}
	return rollout
}

// resume lifts whatever stops a fleet: a pause, a canary that has been reached,
// a passed deadline, failed starts, or a failed move in place.
func resume(d *state.Draft, env Env, owner v1.Owner) {
	status := owner.OwnerStatus()
	if spec := owner.RolloutSpec(); spec != nil {
		spec.Paused = nil
	}
	status.Rollout, status.FailedStarts = restarted(status.Rollout), nil
	if status.Rollout != nil && lifecycle.Condition(status.Conditions, v1.ConditionPaused).Reason == string(reason.CanaryPaused) {
		status.Rollout.CanaryPassed = true
	}
	for _, m := range state.Machines.InFleet(d, v1.RefOf(owner)) {
		if u := m.Status.Update; u != nil && u.Failed && m.Status.Removal == nil {
			state.Machines.Put(d, lifecycle.BeginUpdate(m, int64(d.Version()), env.Now))
		}
	}
}

func undo(d *state.Draft, env Env, owner v1.Owner, h *state.History, number int64) (string, error) {
	i := len(h.Revisions) - 2
	if number != 0 {
		i = slices.IndexFunc(h.Revisions, func(r state.Revision) bool { return r.Number == number })
	}
	if i < 0 {
		var known []int64
		for _, r := range h.Revisions {
			known = append(known, r.Number)
		}
		what := "no earlier revision"
		if number != 0 {
			what = fmt.Sprintf("no revision %d", number)
		}
		return "", Conflict("toRevision: %s has %s; its history holds %v (see `skein rollout history %[1]s`)", v1.RefOf(owner), what, known)
	}
	to := h.Revisions[i]
	if err := missingSecret(d, to.Template.Spec.Config); err != nil {
		return "", Conflict("revision %d cannot run: %s", to.Number, err.Detail)
	}
	if err := revision.Undo(d, owner, h, &to, env.Now); err != nil {
		return "", err
	}
	message := fmt.Sprintf("is returning to revision %d, as revision %d", to.Number, h.Current().Number)
	if h.PinnedClass != nil || h.PinnedBundle != nil {
		message += "; it keeps that revision's class and bundle until you apply them again"
	}
	if spec := owner.RolloutSpec(); spec != nil && revision.IsSet(spec.Paused) {
		message += "; it is paused, so nothing moves until `skein rollout resume`"
	}
	return message, nil
}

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
		m, message = lifecycle.BeginUpdate(m, int64(d.Version()), env.Now), "is applying its bundle again"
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

// withinBudget refuses to take a machine out of service if its fleet cannot spare it.
func withinBudget(r state.Reader, now time.Time, m *v1.Machine) error {
	owner := state.OwnerOf(r, state.FleetOf(m))
	serves := func(m *v1.Machine) bool {
		from, ok := lifecycle.AvailableFrom(m, owner.SetSpec())
		return ok && !from.After(now)
	}
	if owner.RolloutSpec() == nil || !serves(m) {
		return nil
	}
	left := len(slices.DeleteFunc(state.Machines.InFleet(r, v1.RefOf(owner)), func(m *v1.Machine) bool { return !serves(m) })) - 1
	if needed := int(*owner.SetSpec().Replicas) - fleets.BudgetOf(owner).Unavailable; left < needed {
		return Conflict("%s needs %s (replicas - maxUnavailable) and would be left with %d; raise maxUnavailable, or add --force",
			v1.RefOf(owner), explain.Count(needed, "available machine"), left)
	}
	return nil
}

// release lowers replicas too, or the fleet would pay for a replacement.
func release(d *state.Draft, env Env, m *v1.Machine) (string, error) {
	message := "is being released; its instance keeps running, and is still billed"
	if err := removeMachine(d, env, m, v1.Removal{Reason: "Released", Release: true}, true); err != nil || m.Status.Removal != nil {
		return message, err
	}
	owner, err := resize(d, env, state.OwnerOf(d, state.FleetOf(m)), -1)
	return fmt.Sprintf("%s; %s now has %s", message, v1.RefOf(owner), explain.Count(int(*owner.SetSpec().Replicas), "replica")), err
}

func resize(d *state.Draft, env Env, stored v1.Owner, by int32) (v1.Owner, error) {
	owner := state.CopyOwner(stored)
	owner.SetSpec().Replicas = new(max(0, *owner.SetSpec().Replicas+by))
	return owner, revision.Save(d, owner, historyCopy(d, v1.RefOf(owner)), "", env.Now)
}
