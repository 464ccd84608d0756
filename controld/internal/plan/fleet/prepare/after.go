package prepare

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/skein-fleet/skein/controld/internal/model/members"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Awaited returns the fleets under after that have a change under way or stopped.
func Awaited(r state.Reader, fleet v1.Owner) (awaited []v1.Owner) {
	for _, name := range v1.AfterOf(fleet) {
		awaited = append(awaited, each.Where(members.Named(r, name), func(o v1.Owner) bool { return changing(o, state.HistoryOf(r, v1.RefOf(o))) })...)
	}
	return awaited
}

// awaitFleets reports whether there are any. A projection takes one that needs no operator as done.
func (v *Verdict) awaitFleets(in state.Reader, r *roster.Roster) bool {
	if other := undone(in, r); other != nil {
		v.stop(reason.AfterUndone, fmt.Sprintf("%s returned to an earlier revision while this change waited for it, so what the change relies on may be missing", v1.RefOf(other)),
			"a new revision of that fleet is complete, you undo this rollout, or you let it go on with `skein rollout resume "+r.Ref.String()+"`")
		v.WakeBy(r.Now.Add(r.Heartbeat))
		return true
	}
	for _, other := range Awaited(in, r.Owner) {
		switch ref, stuck := v1.RefOf(other), needsOperator(other, state.HistoryOf(in, v1.RefOf(other))); {
		case stuck != "":
			v.Wait(reason.AfterFleet, "the change waits for "+ref.String()+", "+stuck, "a rollout of that fleet is complete, or you take it out of after")
		case r.Assumed:
			continue
		default:
			v.Wait(reason.AfterFleet, "the change waits for the rollout of "+ref.String(), "that is complete")
		}
		v.WakeBy(r.Now.Add(r.Heartbeat / 10)) // Another fleet's progress changes no record of this one.
		return true
	}
	return false
}

// undone returns a fleet under after that went back while this one's revision waited, or nil.
func undone(in state.Reader, r *roster.Roster) v1.Owner {
	own, since := r.History.Current(), awaitsSince(r)
	waitedAt := func(at time.Time) bool { return at.After(own.CreatedAt) && !since.After(at) }
	for _, name := range v1.AfterOf(r.Owner) {
		for _, other := range members.Named(in, name) {
			if theirs := state.HistoryOf(in, v1.RefOf(other)).Current(); theirs.Reverts && !own.Completed && waitedAt(theirs.CreatedAt) {
				return other
			}
		}
	}
	return nil
}

// awaitsSince is when a change that has yet to begin first waited, for another fleet or for the end of a freeze.
func awaitsSince(r *roster.Roster) time.Time {
	if rollout := r.Status.Rollout; rollout != nil && !rollout.AwaitsSince.IsZero() {
		return rollout.AwaitsSince.Time
	}
	if frozen, found := each.Find(r.Status.Waiting, func(w v1.Wait) bool { return reason.Frozen.Is(w.Reason) }); found {
		return frozen.Since.Time
	}
	return r.Now
}

// changing is true after a rollback too, since the change that others may rely on is not there.
func changing(fleet v1.Owner, h *state.History) bool {
	done := h.Current().Completed && !h.Current().Returning && h.Converged == h.Converge
	return fleet.GetDeletionTimestamp() == nil && (!done && *fleet.SetSpec().Replicas > 0 || h.RolledBack != "" || h.Current().Release != nil)
}

// needsOperator says why a fleet's change will not complete by itself, or is empty.
func needsOperator(fleet v1.Owner, h *state.History) string {
	status, spec := fleet.OwnerStatus(), cmp.Or(fleet.RolloutSpec(), &v1.MachineDeploymentSpec{})
	canaryPassed := status.Revision == h.Current().Number && status.Rollout != nil && status.Rollout.CanaryPassed
	pauses := spec.Strategy.Canary > 0 && spec.Strategy.Canary < *spec.Replicas && spec.Strategy.Analysis == nil
	switch {
	case h.RolledBack != "":
		return "which was rolled back"
	case h.Current().Release != nil && *spec.Replicas == 0:
		return "which has no machine for its release command"
	case revision.IsSet(spec.Paused):
		return "whose rollout is paused"
	case status.ObservedGeneration == fleet.GetGeneration() && meta.IsStatusConditionFalse(status.Conditions, v1.ConditionProgressing):
		return "whose rollout has stopped"
	case pauses && !canaryPassed && !h.Current().Completed && revision.LastGood(h) != nil:
		return "whose rollout pauses at its canary"
	}
	return ""
}
