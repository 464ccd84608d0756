package slot

import (
	"maps"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Outgoing returns the machines that are to go, given those that are to be
// replaced. A scale-down comes first, from the highest slot down and no faster
// than maxUnavailable, since a database may have to hand on what each one held.
func Outgoing(r *roster.Roster, replaced map[*roster.Member]reason.Reason) (causes map[*roster.Member]reason.Reason, notes plan.Notes) {
	causes = map[*roster.Member]reason.Reason{}
	room, queued, shrinking := max(1, r.Budget.Unavailable), 0, false
	var pinned []string
	for _, m := range r.Members {
		switch {
		case m.Ordinal() < r.Replicas:
		case m.Status.Removal != nil:
			room--
			// One that waits for an operator holds up no replacement.
			shrinking = shrinking || !slices.ContainsFunc(m.Status.Waiting, func(w v1.Wait) bool { return w.Trouble })
		case !m.Active():
		case (m.Spec.Protected || m.Spec.Standby || m.Status.Instance.Untagged) && !m.Status.Replace:
			pinned = append(pinned, m.Name)
		case room > 0 || !m.Started():
			causes[m] = reason.ScaleDown
			room--
		default:
			queued++
		}
	}
	if len(pinned) > 0 {
		notes.Trouble(reason.Protected, "these machines are in slots beyond replicas, but are protected, in standby or untagged: "+reason.Names(pinned), "you unprotect, activate or delete them")
	}
	if queued > 0 {
		notes.Wait(reason.AvailabilityBudget, reason.Count(queued, "machine")+" still to be removed, starting with the highest slot", "the machine in the slot above is deleted")
	} else if len(causes) == 0 && !shrinking {
		maps.Copy(causes, replaced)
		maps.DeleteFunc(causes, func(m *roster.Member, _ reason.Reason) bool { return m.Ordinal() >= r.Replicas })
	}
	return causes, notes
}
