package inventory

import (
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Maintenance asks which instances Linode is working on, for whoever awaits that.
func Maintenance() plan.Planner {
	var last plan.Trouble
	answered := func(d *state.Draft, w *plan.World, a plan.Answer) (next plan.Next) {
		if a.Err != nil {
			last = w.Failed(last, a.Err)
			return next
		}
		last, w.Maintenance, w.MaintenanceAt = plan.Trouble{}, map[int]bool{}, a.AskedAt
		for _, id := range a.Maintenance {
			if seen := w.Seen[w.ByID[id]]; seen != nil {
				w.Maintenance[id], seen.LinodeWorkAt = true, w.Now
			}
		}
		next.WakeMachines(state.Machines.List(d), func(m *v1.Machine) bool { return m.Status.ReadySince == nil && m.Status.Agent != nil })
		return next
	}
	return plan.Planner{Kind: plan.OfMaintenance, Plan: func(_ *state.Draft, w *plan.World, _ string) plan.Next {
		return w.Retry(last, plan.Request{Call: cloud.Call{Op: cloud.OpMaintenance}, Answered: answered})
	}}
}
