package preview

import (
	"slices"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/inplace"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/secretkeys"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// paces says how many machines each part of a fleet's plan disturbs at a time.
func (w Write) paces(out admit.Outcome, o *Outlook) (paces []v1.Pace) {
	before, after, future := w.Before, w.After, &o.Whole
	add := func(change string, machines, atOnce int) {
		if machines > 0 {
			paces = append(paces, v1.Pace{Change: change, Machines: machines, AtOnce: min(machines, atOnce)})
		}
	}
	template, budget := &state.HistoryOf(after, o.Ref).Current().Template, roster.BudgetOf(state.OwnerOf(after, o.Ref))
	parallel := budget.Parallel(template)
	if template.Spec.DrainsFirst() {
		parallel = min(parallel, max(1, budget.Unavailable))
	}
	leaving := each.Count(future.machines, func(m *v1.Machine) bool {
		old := state.Machines.Get(before, m.Name)
		return old != nil && slices.ContainsFunc(lifecycle.Provider(old).NodeBalancers, func(nb v1.NodeBalancer) bool { return lifecycle.Dropped(m, nb) })
	})
	rewritten := each.Count(state.Machines.InFleet(before, o.Ref), func(m *v1.Machine) bool { return rewrites(out, m) })
	add(v1.ChangeReplace, len(future.Replace), budget.Surge+budget.Unavailable)
	add(v1.ChangeInPlace, len(future.InPlace), parallel)
	add(v1.ChangeNodeBalancers, leaving, inplace.LeaveParallel(template, budget))
	add(v1.ChangeRewrite, rewritten, rewritten)
	if v1.SlotsOf(state.OwnerOf(after, o.Ref)) != nil && state.OwnerOf(future.end, o.Ref) != nil {
		add(v1.ChangeDelete, len(future.Delete), max(1, budget.Unavailable))
	} else {
		add(v1.ChangeDelete, len(future.Delete), len(future.Delete))
	}
	return paces
}

// rewrites reports whether an apply gives a machine a Secret's new value outside its turn.
func rewrites(out admit.Outcome, m *v1.Machine) bool {
	return slices.ContainsFunc(out.Rewritten, func(r admit.Rewritten) bool {
		return r.Fleet == state.FleetOf(m) && slices.ContainsFunc(secretkeys.Files(&m.Spec.TemplateSpec), func(f v1.SecretFile) bool { return f.Path == r.File.Path })
	})
}
