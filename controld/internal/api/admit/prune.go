package admit

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Prune deletes what matches a selector and is not among an apply's items. A fleet is
// deleted only once the apply's new fleets are serving. An object that is still in use
// is left, and the outcome says what uses it. Only, if not nil, is the user's scope:
// nothing outside it is deleted or named.
func Prune(d *state.Draft, env Env, out *Outcome, selector labels.Selector, only state.Filter) error {
	if len(out.Items) == 0 || selector.Empty() {
		return refuse.Conflict("prune needs a selector and at least one object to keep; nothing was changed")
	}
	applied := map[v1.Ref]bool{}
	var successors []v1.Ref
	for _, item := range out.Items {
		applied[item.Ref] = true
		if owner := state.OwnerOf(d, item.Ref); owner != nil && len(owner.GetOwnerReferences()) == 0 && fleet.YetToServe(d, owner) {
			successors = append(successors, item.Ref)
		}
	}
	prunable := slices.DeleteFunc(v1.Resources(), func(r v1.Resource) bool { return !r.Declared })
	slices.SortStableFunc(prunable, func(a, b v1.Resource) int { return kinds.Of(a.Kind).DeleteOrder - kinds.Of(b.Kind).DeleteOrder })
	for _, resource := range prunable {
		shown, all := UsersIn(d.Within(only)), UsersIn(d.Within(nil)) // No object uses one of its own kind.
		for _, o := range state.Objects(resource.Kind).List(d.Within(only)) {
			p := v1.Pruned{Ref: v1.RefOf(o)}
			if applied[p.Ref] || len(o.GetOwnerReferences()) > 0 || !selector.Matches(labels.Set(o.GetLabels())) {
				continue
			}
			if !resource.Owner {
				if p.UsedBy = shown.Of(p.Ref); p.UsedBy == "" && only != nil && all.Of(p.Ref) != "" {
					p.UsedBy = refuse.Unnamed
				}
			}
			for _, m := range state.Machines.InFleet(d, p.Ref) {
				if m.Status.Removal == nil && m.Spec.Protected {
					return refuse.Conflict("%s would be pruned, and %s is protected; nothing was applied; run `skein unprotect %[2]s`, or put %[1]s back in the files", p.Ref, v1.RefOf(m))
				} else if m.Status.Removal == nil && !lifecycle.StandIn(m) {
					p.Machines = append(p.Machines, m.Name)
				}
			}
			if len(p.Machines) > 0 {
				p.After = successors
			}
			if out.Pruned = append(out.Pruned, p); len(p.After) > 0 {
				if err := pruneLater(d, env, o.(v1.Owner), p.After); err != nil {
					return err
				}
			} else if resource.Owner {
				if err := Delete(d, env, o, false); err != nil {
					return err
				}
			} else {
				if p.UsedBy == "" {
					forget(d, p.Ref)
				}
				continue
			}
			// A changed class or Secret may have touched it, but nobody should wait for it to be ready.
			if i := slices.IndexFunc(out.Owners, func(e v1.OwnerGeneration) bool { return e.Ref == p.Ref }); i >= 0 {
				out.Owners, out.Sources = slices.Delete(out.Owners, i, i+1), slices.Delete(out.Sources, i, i+1)
			}
		}
	}
	return nil
}

// pruneLater leaves a fleet serving until its planner sees that the others do.
func pruneLater(d *state.Draft, env Env, stored v1.Owner, after []v1.Ref) error {
	h := historyCopy(d, v1.RefOf(stored))
	if slices.Equal(h.PruneAfter, after) {
		return nil
	} else if state.LevelOf(d) < level.Third {
		return refuse.Conflict("%s would be pruned before %s serves, and Skein can delay a prune only once every server is upgraded; nothing was applied; apply with --wait and no --prune first", v1.RefOf(stored), after[0])
	}
	h.PruneAfter = after
	return revision.Save(d, state.CopyOwner(stored), h, "", env.Now)
}
