package inplace

import (
	"fmt"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
)

// mayConverge reports whether a machine has an operator's order to converge, and is in a state to follow it.
func mayConverge(m *roster.Member) bool {
	return m.ConvergeOrdered() && m.Outgoing == "" && !m.Spec.Standby && !m.Silent()
}

// Converge gives turns to the machines that an operator has told to apply their bundle
// again. Each keeps its own revision and Secrets, so a pause or a stop does not hold it.
func Converge(r *roster.Roster, g *gate.Gate, run lifecycle.Run) (t Turns) {
	parallel, answers := roster.Parallel(&r.History.Current().Template), map[gate.Answer]int{}
	var waiting []string
	for _, m := range r.Members {
		if !m.ConvergeOrdered() {
			continue
		}
		u := m.Status.Update
		change := gate.Change{
			Origin: gate.Order, Reruns: true, Parallel: parallel, Drains: m.Spec.Config.DrainFirst && !m.Status.Converge.Force,
			CatchUp: lifecycle.Unhealthy(m.Machine) || u != nil && u.CatchUp,
		}
		answer := gate.NoPlace
		switch {
		case !mayConverge(m) || !t.HasRoom(r):
		case !m.Started():
			answer = gate.Admitted
		default:
			answer = g.Admit(m, change)
		}
		if answers[answer]++; answer == gate.Admitted {
			t.Put(m, lifecycle.Rerun(m.Machine, run, change.CatchUp, r.Now))
		} else if waiting = append(waiting, m.Name); answer == gate.TooFewServe && g.NeedsStandIn() {
			t.Borrow = m.Domain
		}
	}
	if len(waiting) == 0 {
		return t
	}
	if answers[gate.Unheard] > 0 {
		t.WakeBy(r.Now.Add(r.Heartbeat / 10)) // Hearing an agent changes no record.
	}
	what := fmt.Sprintf("%s still to converge, %d at a time: %s", reason.Count(len(waiting), "machine"), parallel, reason.Names(waiting))
	if answers[gate.TooFewServe] > 0 {
		t.Add(g.ExplainFloor(what, "another machine is available, or you raise maxUnavailable"))
	} else {
		t.Wait(reason.MovingInPlace, what, "the machines that are being changed serve again, and each of these is heard and not in standby")
	}
	if len(t.Edits) > 0 {
		t.Borrow = nil
	}
	return t
}
