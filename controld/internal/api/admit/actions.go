package admit

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Act carries out any action but adopt, which must ask Linode first.
func Act(d *state.Draft, env Env, target v1.Object, action v1.Action, req v1.ActionRequest) (result v1.ActionResult, err error) {
	if chore, ok := Chores[action]; ok {
		return orderUpkeep(d, env, target, chore, req)
	} else if req.Cancel {
		return result, refuse.Conflict("only a reboot or an agent upgrade can be cancelled")
	}
	fleet := state.FleetOf(target)
	if err := refuseRelease(d, target); err != nil && action == v1.ActionRelease {
		return result, err
	}
	if act := KindOf(v1.RefOf(target).Kind).act; act != nil {
		return act(d, env, target, action, req)
	}
	switch o := target.(type) {
	case *v1.Machine:
		if result.Message, err = actOnMachine(d, env, o, action, req.Force); err == nil {
			// A new generation gives --wait a status that is known to reflect the action.
			_, err = resize(d, env, state.OwnerOf(d, fleet), 0)
		}
	case v1.Owner:
		result.Message, err = actOnFleet(d, env, o, action, req)
	default:
		return result, refuse.Conflict("%s applies to a pool, deployment, set or machine, not to %s", action, v1.RefOf(target))
	}
	if result.Message = v1.RefOf(target).String() + " " + result.Message; state.ClusterOf(d).Frozen != "" && action != v1.ActionPause {
		result.Message += whileFrozen
	}
	result.Owner = v1.OwnerGeneration{Ref: fleet, Generation: state.OwnerOf(d, fleet).GetGeneration()}
	h := state.HistoryOf(d, fleet)
	if result.Owner.Release = revision.AwaitedRelease(d, fleet, h); action == v1.ActionUndo || action == v1.ActionRestart || result.Owner.Release > 0 {
		result.Owner.Revision = h.Current().Number
	}
	return result, err
}

func actOnFleet(d *state.Draft, env Env, stored v1.Owner, action v1.Action, req v1.ActionRequest) (string, error) {
	ref := v1.RefOf(stored)
	switch {
	case action == v1.ActionRelease:
		return "is being released; its instances keep running, and are still billed", removeFleet(d, env, stored, v1.Removal{Reason: "Released", Release: true})
	case len(stored.GetOwnerReferences()) > 0:
		return "", refuse.Conflict("%s", ownedMessage(stored))
	case stored.GetDeletionTimestamp() != nil:
		return "", refuse.Conflict("%s is being deleted", ref)
	case stored.RolloutSpec() == nil && (action == v1.ActionPause || action == v1.ActionRestart):
		return "", refuse.Conflict("a MachineSet has no rollouts; use a MachineDeployment, or `skein replace` on each machine")
	}
	owner, h := state.CopyOwner(stored), historyCopy(d, ref)
	var message, note string
	switch action {
	case v1.ActionPause:
		owner.RolloutSpec().Paused, message = new(true), "paused"
	case v1.ActionResume:
		resume(d, env, owner)
		if message = "resumed"; revision.RetryRelease(d, ref, h) {
			message += "; its release command runs again"
		}
		if rollout := owner.OwnerStatus().Rollout; rollout != nil && rollout.Analysis != nil {
			message += "; its canary's analysis: " + strings.ToLower(string(rollout.Analysis.Verdict))
		}
	case v1.ActionRestart:
		h.Restart, note, message = int64(d.Version()), "restart", "restarted: its machines will be replaced, unless they are protected or in standby"+whilePaused(owner)
		if owner.RolloutSpec().Strategy.Type == v1.StrategyOnDelete {
			message = "restarted, but its strategy is OnDelete, so nothing moves until you run `skein replace` on each machine"
		}
	case v1.ActionConverge:
		if !owner.SetSpec().Template.Spec.Converges() {
			return "", refuse.Conflict("%s has no config to apply, and no application to restart; add config or app to its template", ref)
		}
		h.Converge, h.Asked = int64(d.Version()), new(int64(d.Version()))
		goOn(env, owner.OwnerStatus())
		if message = "is applying its bundle again"; owner.SetSpec().Template.Spec.Config == nil {
			message = "is restarting its application on each machine in turn"
		}
		message += whilePaused(owner)
	case v1.ActionUndo:
		return undo(d, env, owner, h, req.ToRevision)
	default:
		return "", refuse.Conflict("%s applies to one machine; see `skein get machines`", action)
	}
	return message, revision.Save(d, owner, h, note, env.Now)
}

// goOn lifts a rollout's stop, and forgives the failures so far.
func goOn(env Env, status *v1.OwnerStatus) {
	if status.Rollout == nil {
		return
	}
	status.Rollout = new(*status.Rollout)
	status.Rollout.Stalled, status.Rollout.Blame = false, ""
	status.Rollout.ResumedAt = metav1.NewMicroTime(env.Now)
}

// resume lifts whatever stops a fleet: a pause, a canary that has been reached,
// a passed deadline, failed starts or relapses, or a machine that failed after a change.
func resume(d *state.Draft, env Env, owner v1.Owner) {
	status := owner.OwnerStatus()
	goOn(env, status)
	status.FailedStarts, status.Relapses, status.Domains = nil, nil, slices.Clone(status.Domains)
	for i, domain := range status.Domains {
		if domain.Spill != nil && domain.Spill.FailedStarts {
			status.Domains[i].Spill = new(*domain.Spill)
			status.Domains[i].Spill.RetryAt = metav1.NewMicroTime(env.Now)
		}
	}
	passCanary(owner)
	if spec := owner.RolloutSpec(); spec != nil {
		spec.Paused = nil
	}
	for _, m := range state.Machines.InFleet(d, v1.RefOf(owner)) {
		if u := m.Status.Update; u != nil && u.Failed && m.Status.Removal == nil {
			state.Machines.Put(d, lifecycle.Rerun(m, lifecycle.NextRun(d.Version(), state.LevelOf(d)), u.CatchUp, env.Now))
		}
	}
}

// passCanary lets a rollout past its canary. The end of an operator's own pause does not overrule an analysis.
func passCanary(owner v1.Owner) {
	status := owner.OwnerStatus()
	switch rollout := status.Rollout; {
	case rollout == nil || rollout.CanaryPassed:
	case rollout.Analysis == nil:
		rollout.CanaryPassed = reason.CanaryPaused.Is(lifecycle.Condition(status.Conditions, v1.ConditionPaused).Reason)
	case !revision.IsSet(owner.RolloutSpec().Paused):
		rollout.Analysis = new(*rollout.Analysis)
		rollout.CanaryPassed, rollout.Analysis.Verdict = true, v1.VerdictOverruled
	}
}

func undo(d *state.Draft, env Env, owner v1.Owner, h *state.History, number int64) (string, error) {
	to, err := undoTarget(d, v1.RefOf(owner), h, number)
	if err != nil {
		return "", err
	}
	if err := missingSecret(d, &to.Template.Spec); err != nil {
		return "", refuse.Conflict("revision %d cannot run: %s", to.Number, err.Detail)
	}
	if revision.WithHash(h, to.Hash).Release != nil && v1.ReleaseOf(owner) != nil {
		return "", refuse.Conflict("the release command of revision %d has never succeeded, and an undo does not run it; apply that revision's manifest instead", to.Number)
	}
	from := h.Current().Number
	if err := revision.Undo(d, owner, h, &to, "", env.Now); err != nil {
		return "", err
	} else if h.Current().Number == from {
		return fmt.Sprintf("has the template of revision %d already, as revision %d", to.Number, from), nil
	}
	message := fmt.Sprintf("is returning to revision %d, as revision %d", to.Number, h.Current().Number)
	if to.Failed != "" {
		message += "; that revision failed before: " + to.Failed
	}
	if h.PinnedClass != nil || h.PinnedBundle != nil || h.PinnedProgram != nil {
		message += "; it keeps that revision's class and bundle until you apply them again"
	}
	return message + whilePaused(owner), nil
}

// undoTarget returns the entry with a number, or for zero the newest earlier one that completed. It has its template.
func undoTarget(r state.Reader, ref v1.Ref, h *state.History, number int64) (state.Revision, error) {
	entries := revision.Entries(r, h)
	refusal := func(what string) error {
		usable := each.Where(entries, func(e state.Revision) bool { return revision.WithHash(h, e.Hash) != nil })
		known := each.Map(usable[max(0, len(usable)-20):], func(e state.Revision) int64 { return e.Number })
		return refuse.Conflict("toRevision: %s has %s; its history holds %v (see `skein rollout history %[1]s`)", ref, what, known)
	}
	if number == 0 {
		for _, rev := range slices.Backward(h.Revisions[:len(h.Revisions)-1]) {
			if rev.Completed {
				return rev, nil
			}
		}
		if len(h.Revisions) == 1 {
			return state.Revision{}, refusal("no earlier revision")
		}
		return state.Revision{}, refusal("no earlier revision that completed with another template; to return to one that did not complete, name it with --to-revision")
	}
	to, found := each.Find(entries, func(e state.Revision) bool { return e.Number == number })
	holder := revision.WithHash(h, to.Hash)
	if !found {
		return state.Revision{}, refusal(fmt.Sprintf("no revision %d", number))
	} else if holder == nil {
		return state.Revision{}, refusal(fmt.Sprintf("only its last %d templates, and that of revision %d is older", revision.Kept, number))
	}
	to.Template, to.Class = holder.Template, holder.Class
	return to, nil
}

const whileFrozen = "; the cluster is frozen, so nothing moves until `skein cluster resume`"

func whilePaused(owner v1.Owner) string {
	if spec := owner.RolloutSpec(); spec != nil && revision.IsSet(spec.Paused) {
		return "; it is paused, so nothing moves until `skein rollout resume`"
	}
	return ""
}

func resize(d *state.Draft, env Env, stored v1.Owner, by int32) (v1.Owner, error) {
	if a := v1.AutoscaleOf(stored); a != nil && *stored.SetSpec().Replicas+by > a.Max {
		return stored, refuse.Conflict("%s is at its spec.autoscale.max of %d; raise that first", v1.RefOf(stored), a.Max)
	}
	owner := state.CopyOwner(stored)
	owner.SetSpec().Replicas = new(max(0, *owner.SetSpec().Replicas+by))
	return owner, revision.Save(d, owner, historyCopy(d, v1.RefOf(owner)), "", env.Now)
}
