package inplace

import (
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/turn"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Remount drains a machine so that its slot's volumes can change, and ends with a config run.
var Remount = &turn.Kind{
	Due: func(q *turn.Queue, m *roster.Member) bool {
		return m.SlotMismatch && m.Kept() && m.Ordinal() < q.R.Replicas && (m.Status.Update == nil || !m.Status.Update.Remount)
	},
	Change: func(q *turn.Queue, m *roster.Member) (gate.Change, bool) {
		change := gate.Change{Origin: gate.Rollout, Drains: true, Parallel: max(1, q.R.Budget.Unavailable)}
		if !m.Ready() { // It costs nothing to stop, and a full disk may be why it does not serve.
			change.Origin, change.CatchUp = gate.Order, true
		}
		busy := m.Status.Update != nil && !m.Status.Update.Failed
		return change, m.Started() && !busy && !m.RolloutReplaces && !m.Status.Stranded // A new machine gets the volumes as declared.
	},
	Begin: func(q *turn.Queue, m *roster.Member, catchUp bool) *v1.Machine {
		slot := new(*state.SlotOf(q.Draft, m.Machine))
		slot.Spec.Volumes = v1.SlotsOf(q.R.Owner).Volumes
		slot.Generation++
		state.Slots.Put(q.Draft, slot)
		q.Note(m, reason.ChangingVolumes, "it is drained so that its volumes can change")
		return lifecycle.BeginRemount(m.Machine, lifecycle.NextRun(q.Draft.Version(), q.R.Level), catchUp, q.R.Now)
	},
	Reason: reason.ChangingVolumes, What: "still to be drained for a change of volumes",
	Until: "each has started, is heard and gets its turn, or is replaced",
}
