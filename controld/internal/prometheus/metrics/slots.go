package metrics

import (
	"slices"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// slots reports by slot, since a retained one may have no fleet.
func (g gauges) slots(view state.View) {
	for _, s := range state.Slots.List(view) {
		labels := []string{"fleet", state.FleetOf(s).String(), "slot", s.Name}
		g.add("slot_retained", "1 for a slot that its fleet has left behind.", one(s.Spec.Retained), labels...)
		g.add("slot_trouble", "1 while something that the slot owns needs an operator.", one(slices.ContainsFunc(s.Status.Waiting, func(w v1.Wait) bool { return w.Trouble })), labels...)
		if cost := s.Status.MonthlyCost; cost != nil {
			g.add("slot_monthly_cost_dollars", "The price of the slot's volumes and address.", *cost, labels...)
		}
	}
}
