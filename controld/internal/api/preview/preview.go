// Package preview says what a write would lead to, and what that would cost. It
// runs the planners on a private draft, and does no I/O.
package preview

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/rollout"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/slot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Plan describes what an apply, already made on the draft after, would lead
// to. Catalog may be nil.
func Plan(before state.Reader, after *state.Draft, env admit.Env, out admit.Outcome, catalog *cloud.Catalog) v1.Plan {
	preview := v1.Plan{Items: slices.Clone(out.Items), Pruned: out.Pruned}
	for i := range preview.Items {
		if preview.Items[i].Action == v1.Configured {
			preview.Items[i].Fields = Diff(out.Before[i], out.After[i])
		}
	}
	for _, owner := range out.Owners {
		if state.HistoryOf(after, owner.Ref) != nil {
			preview.Owners = append(preview.Owners, ofFleet(before, after, env, out, owner.Ref, catalog))
		}
	}
	for _, pruned := range out.Pruned {
		if state.OwnerOf(before, pruned.Ref) != nil {
			preview.Owners = append(preview.Owners, ofPruned(before, pruned, catalog))
		}
	}
	return preview
}

// Diff compares the parts of two objects that a manifest sets.
func Diff(before, after v1.Object) []v1.FieldChange {
	parts := func(o v1.Object) map[string]any {
		parts := admit.Declared(o)
		parts["metadata"] = v1.TemplateMeta{Labels: o.GetLabels(), Annotations: o.GetAnnotations()}
		return parts
	}
	return revision.Diff("", parts(before), parts(after))
}

func ofFleet(before state.Reader, after *state.Draft, env admit.Env, out admit.Outcome, ref v1.Ref, catalog *cloud.Catalog) v1.OwnerPlan {
	future, machines := Project(after, env.Settings, ref, env.Now), state.Machines.InFleet(before, ref)
	p, current := future.OwnerPlan, state.HistoryOf(after, ref).Current()
	p.Paces = paces(before, after, out, future)
	p.MonthlyCostBefore, p.MonthlyCostAfter = MonthlyCost(machines, catalog), MonthlyCost(future.Machines, catalog)
	addAutoscale(&p, after, future.Machines, catalog)
	addUpkeep(&p, out, after, future.Machines, env.Now)
	addSlots(&p, before, after, future.Slots, catalog)
	if h := state.HistoryOf(before, ref); h != nil {
		p.Causes = revision.Changes(h.Current(), current)
		was, config := h.Current().Template.Spec.Config, current.Template.Spec.Config
		if config != nil && len(machines) > 0 && (was == nil || !equality.Semantic.DeepEqual(was.Resolved, config.Resolved) || !equality.Semantic.DeepEqual(was.Facts, config.Facts) || !equality.Semantic.DeepEqual(was.Groups, config.Groups)) {
			p.DryRun = &v1.ConfigRunSpec{Target: ref, Bundle: config.Resolved, Facts: config.Facts, Groups: config.Groups, Timeout: config.Timeout}
		}
	}
	h := state.HistoryOf(after, ref)
	untried := state.LevelOf(after) >= level.Third && (!current.Completed || h.Converged != h.Converge)
	if soak := rollout.SoakTime(state.OwnerOf(after, ref), env.Settings); soak > 0 && untried && len(p.Replace)+len(p.InPlace) > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("the first machine must stay healthy for %s (strategy.soak) before the rollout goes on", v1.Duration(soak)))
	}
	if spec := state.OwnerOf(after, ref).RolloutSpec(); spec != nil && len(p.Replace)+len(p.InPlace) > 0 {
		if revision.IsSet(spec.Paused) {
			p.Notes = append(p.Notes, "the rollout is paused, so nothing moves until `skein rollout resume`")
		} else if canary := spec.Strategy.Canary; canary > 0 && canary < *spec.Replicas && !current.Completed {
			note := "the rollout pauses after a canary of " + reason.Count(int(canary), "machine")
			if a := spec.Strategy.Analysis; a != nil {
				note += fmt.Sprintf(", and goes on by itself if it passes %s for %s", reason.Count(len(a.Checks), "check"), a.For)
			}
			p.Notes = append(p.Notes, note)
		} else if spec.Strategy.Analysis != nil && current.Completed {
			p.Notes = append(p.Notes, "no canary is analysed, because this revision has completed before")
		} else if spec.Strategy.Analysis != nil {
			p.Notes = append(p.Notes, "no canary is analysed, because the fleet is no larger than its canary")
		}
	}
	targets := admit.Targets(after, ref)
	left := slices.DeleteFunc(future.Machines, func(m *v1.Machine) bool {
		return slices.ContainsFunc(targets, func(t revision.Target) bool { return t.Hashes.Instance == m.Status.Revision.Instance })
	})
	if len(left) > 0 {
		p.Notes = append(p.Notes, reason.Count(len(left), "machine")+" would stay on an earlier template until you replace them: they are protected, in standby, or not rolled automatically")
	}
	if frozen := state.ClusterOf(after).Frozen; frozen != "" {
		p.Notes = append(p.Notes, "the cluster is frozen, so nothing happens until `skein cluster resume`")
	}
	return p
}

// CheckDeletes refuses an apply that would remove more machines than the limit.
func CheckDeletes(after *state.Draft, env admit.Env, out admit.Outcome, limit int) error {
	total := 0
	for _, owner := range out.Owners {
		if state.HistoryOf(after, owner.Ref) != nil {
			p := Project(after, env.Settings, owner.Ref, env.Now)
			total += len(p.Delete) + len(p.Replace) + len(newlyExpired(out, after, owner.Ref, p.Machines, env.Now))
		}
	}
	for _, pruned := range out.Pruned {
		total += len(pruned.Machines)
	}
	if total > limit {
		return refuse.Conflict("this would delete or replace %s, and --max-deletes allows %d; nothing was applied; see `skein plan`", reason.Count(total, "machine"), limit)
	}
	return nil
}

// ofPruned is the plan of a fleet that is pruned.
func ofPruned(before state.Reader, pruned v1.Pruned, catalog *cloud.Catalog) v1.OwnerPlan {
	machines := state.Machines.InFleet(before, pruned.Ref)
	p := v1.OwnerPlan{Ref: pruned.Ref, Delete: pruned.Machines, Before: len(machines), Peak: len(machines),
		MonthlyCostBefore: MonthlyCost(machines, catalog), MonthlyCostAfter: MonthlyCost(nil, catalog)}
	if n := len(p.Delete); n > 0 {
		p.Paces = []v1.Pace{{Change: v1.ChangeDelete, Machines: n, AtOnce: n}}
	}
	for _, s := range state.Slots.InFleet(before, p.Ref) {
		gigabytes, addresses := slot.Owns(s)
		p.RetainedSlots = append(p.RetainedSlots, s.Name)
		p.MonthlyCostBefore = plus(p.MonthlyCostBefore, catalog, s.Spec.Region, gigabytes, addresses)
		p.MonthlyCostAfter = plus(p.MonthlyCostAfter, catalog, s.Spec.Region, gigabytes, addresses)
	}
	return p
}
