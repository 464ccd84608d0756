package preview

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Fleets names the fleets that an apply concerns.
func (w Write) Fleets(out admit.Outcome) (refs []v1.Ref) {
	for _, owner := range out.Owners {
		if state.HistoryOf(w.After, owner.Ref) != nil {
			refs = append(refs, owner.Ref)
		}
	}
	for _, pruned := range out.Pruned {
		if state.OwnerOf(w.Before, pruned.Ref) != nil {
			refs = append(refs, pruned.Ref)
		}
	}
	return refs
}

// Plan describes what an apply would lead to. Catalog may be nil.
func (w Write) Plan(out admit.Outcome, catalog *cloud.Catalog) v1.Plan {
	outlooks := w.Project(w.Fleets(out)...)
	plan := v1.Plan{Items: append([]v1.Applied(nil), out.Items...), Pruned: out.Pruned, EffectID: w.id(outlooks)}
	for i := range plan.Items {
		if plan.Items[i].Action == v1.Configured {
			plan.Items[i].Fields = Diff(out.Before[i], out.After[i])
		}
	}
	for _, o := range outlooks {
		plan.Owners = append(plan.Owners, w.ownerPlan(out, o, catalog))
	}
	return plan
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

func (w Write) ownerPlan(out admit.Outcome, o *Outlook, catalog *cloud.Catalog) v1.OwnerPlan {
	p := v1.OwnerPlan{
		Ref: o.Ref, Create: o.Create, Replace: o.Replace, InPlace: o.InPlace, Delete: o.Delete, Before: o.Before, Peak: o.Whole.Peak, After: o.After,
		Causes: w.changes(o.Ref), WaitsFor: w.waitsFor(o), Paces: w.paces(out, o), Notes: w.notes(o),
		MonthlyCostBefore: w.costBefore(o.Ref, catalog), MonthlyCostAfter: o.cost(o.Ref, catalog),
	}
	if reason.Has(o.Waits, reason.Frozen) {
		p.Notes = slices.Insert(p.Notes, 0, FrozenNote)
	}
	if o.held() {
		p.Resumed = o.resumed(catalog)
	}
	p.NewSlots, p.RetainedSlots = w.slotsMade(o), o.slotsRetained()
	if state.OwnerOf(o.Whole.end, o.Ref) == nil {
		return p
	}
	addAutoscale(&p, w.After, o.Whole.machines, catalog)
	if h := state.HistoryOf(w.Before, o.Ref); h != nil && o.Before > 0 {
		was, config := h.Current().Template.Spec.Config, state.HistoryOf(w.After, o.Ref).Current().Template.Spec.Config
		same := equality.Semantic.DeepEqual
		if config != nil && (was == nil || !same(was.Resolved, config.Resolved) || !same(was.Facts, config.Facts) || !same(was.Groups, config.Groups)) {
			p.DryRun = &v1.ConfigRunSpec{Target: o.Ref, Bundle: config.Resolved, Facts: config.Facts, Groups: config.Groups, Timeout: config.Timeout}
		}
	}
	return p
}

// CheckDeletes refuses an apply that would remove more machines than the limit, now or once it is resumed.
func (w Write) CheckDeletes(out admit.Outcome, limit int) error {
	total, fleets := 0, w.Fleets(out)
	if most, known := w.mostDeletes(fleets); known && most <= limit {
		return nil
	}
	for _, o := range w.Project(fleets...) {
		total += o.Whole.losses()
	}
	if total > limit {
		return refuse.Conflict("this would delete or replace %s, and --max-deletes allows %d; nothing was applied; see `skein plan`", reason.Count(total, "machine"), limit)
	}
	return nil
}
