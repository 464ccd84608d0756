package slot

import (
	"maps"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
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
		notes.Trouble(reason.Protected, "in slots beyond replicas, but protected, in standby or untagged: "+reason.Names(pinned), "you unprotect, activate or delete them")
	}
	if queued > 0 {
		notes.Wait(reason.AvailabilityBudget, reason.Count(queued, "machine")+" still to go, from the highest slot down", "the one above is deleted")
	} else if len(causes) == 0 && !shrinking {
		maps.Copy(causes, replaced)
		maps.DeleteFunc(causes, func(m *roster.Member, _ reason.Reason) bool { return m.Ordinal() >= r.Replicas })
	}
	return causes, notes
}

// Remount gives turns to machines whose volumes are to change, as far as the gate
// admits them. Each ends with a config run, numbered run.
func Remount(r *roster.Roster, g *gate.Gate, run lifecycle.Run) (d roster.Decision) {
	answers, waiting := map[gate.Answer]int{}, 0
	for _, m := range r.Members {
		if !m.SlotMismatch || !m.Kept() || m.Ordinal() >= r.Replicas || m.Status.Update != nil && m.Status.Update.Remount {
			continue
		}
		// One that does not serve costs nothing to stop, and a full disk may be why.
		change := gate.Change{Origin: gate.Rollout, Drains: true, Parallel: max(1, r.Budget.Unavailable)}
		if !m.Ready() {
			change.Origin, change.CatchUp = gate.Order, true
		}
		// A new machine gets the volumes as declared.
		if m.RolloutReplaces || m.Status.Stranded || !m.Started() || m.Status.Update != nil && !m.Status.Update.Failed || !d.HasRoom(r) {
			waiting++
		} else if answer := g.Admit(m, change); answer != gate.Admitted {
			waiting++
			answers[answer]++
		} else {
			d.Put(m, lifecycle.BeginRemount(m.Machine, run, change.CatchUp, r.Now))
			d.Note(m, reason.ChangingVolumes, "it is drained so that its volumes can change")
		}
	}
	if answers[gate.Unheard] > 0 {
		d.WakeBy(r.Now.Add(r.Heartbeat / 10)) // Hearing an agent changes no record.
	}
	if answers[gate.TooFewServe] > 0 {
		d.Add(g.ExplainFloor(reason.Count(waiting, "machine")+" to drain for a change of volumes", "another machine is available, or you raise maxUnavailable"))
	} else if waiting > 0 {
		d.Wait(reason.ChangingVolumes, reason.Count(waiting, "machine")+" still to have their volumes changed",
			"each has its turn, or is replaced; a turn needs a machine that has started and is heard, and a rollout that is not held")
	}
	return d
}
