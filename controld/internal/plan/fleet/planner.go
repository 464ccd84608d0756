package fleet

import (
	"reflect"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Planner plans the fleets whose top-level owner is of one kind.
func Planner(kind string) plan.Planner {
	ref := func(_ state.Reader, name string) v1.Ref { return v1.Ref{Kind: kind, Name: name} }
	return plan.Planner{
		Kind:  kind,
		Fleet: ref,
		Plan:  func(d *state.Draft, w *plan.World, name string) plan.Next { return Plan(d, w, ref(d, name)) },
		All: func(r state.Reader) []string {
			return each.Map(each.Where(state.Fleets(r), func(o v1.Owner) bool { return v1.RefOf(o).Kind == kind }), v1.Owner.GetName)
		},
		Concerns: func(c state.Change) []plan.Subject { // A duty writes lostImage, and nothing else with it.
			old, _ := c.Old.(*state.History)
			h, _ := c.New.(*state.History)
			if old == nil || h == nil || old.LostImage == h.LostImage {
				return nil
			}
			if _, name, _ := strings.Cut(h.Name, "/"); ref(nil, name).String() == h.Name {
				return []plan.Subject{{Kind: kind, Name: name}}
			}
			return nil
		},
	}
}

// Halt says in a fleet's status that it cannot be planned. The next pass that
// comes to its end clears that.
func Halt(d *state.Draft, ref v1.Ref, now time.Time) {
	stored := state.OwnerOf(d, ref)
	if stored == nil {
		return
	}
	const message = "a fault in Skein stopped the planning of this fleet, so no machine is chosen for creation or removal"
	owner := state.CopyOwner(stored)
	var notes plan.Notes
	notes.Trouble(reason.PlannerFailed, message, "you undo the last change to it, or upgrade Skein; please report the stack in the leader's log")
	status := owner.OwnerStatus()
	if !reason.PlannerFailed.Is(lifecycle.Condition(status.Conditions, v1.ConditionProgressing).Reason) {
		notes.Warn(owner, reason.PlannerFailed, message)
	}
	status.ObservedGeneration, status.Waiting = owner.GetGeneration(), notes.Dated(status.Waiting, now)
	for _, kind := range []string{v1.ConditionReady, v1.ConditionProgressing} {
		status.Conditions = reason.SetCondition(status.Conditions, now, kind, false, string(reason.PlannerFailed), message)
	}
	if !reflect.DeepEqual(status, stored.OwnerStatus()) {
		state.PutObject(d, owner)
	}
	notes.Emit(d, now)
}
