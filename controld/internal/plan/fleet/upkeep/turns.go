package upkeep

import (
	"fmt"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Turns are the reboots and upgrades that begin in one pass.
type Turns struct {
	roster.Decision
	// Borrow is the domain of a machine that cannot reboot until another stands in.
	Borrow *roster.Domain
}

// Drains reports whether the reboot of a serving machine is under way or to come.
// Unless the rollout has halted, a machine that it will replace needs none.
func Drains(r *roster.Roster, halted bool) bool {
	return r.Members.Any(func(m *roster.Member) bool {
		t := m.Status.Upkeep.Turn
		return !m.StandIn && (m.InUpkeep() && t.Chore == v1.ChoreReboot && !t.CatchUp || m.Chore == v1.ChoreReboot && m.Ready() && (!m.RolloutReplaces || halted && m.Outgoing == ""))
	})
}

// Choose gives turns to the machines that Survey marked, as far as the gate admits them.
func Choose(r *roster.Roster, g *gate.Gate) (t Turns) {
	t.offer(r, g, v1.ChoreUpgrade, reason.UpgradingAgent, max(roster.Parallel(&r.History.Current().Template), r.Budget.Unavailable))
	t.offer(r, g, v1.ChoreReboot, reason.Rebooting, max(1, r.Budget.Unavailable))
	if t.Borrow != nil && (len(t.Edits) > 0 || !g.NeedsStandIn()) {
		t.Borrow = nil
	}
	return t
}

func (t *Turns) offer(r *roster.Roster, g *gate.Gate, chore v1.Chore, why reason.Reason, parallel int) {
	answers := map[gate.Answer]int{}
	var waiting roster.Members
	for _, m := range r.Members {
		if m.Chore != chore || !m.Active() {
			continue
		}
		_, serves := lifecycle.AvailableFrom(m.Machine, r.Spec)
		change := gate.Change{Origin: gate.Upkeep, Drains: chore == v1.ChoreReboot, Parallel: parallel, CatchUp: !serves && (m.Spec.Standby || lifecycle.Unhealthy(m.Machine))}
		if m.Status.Upkeep.Pending(chore) {
			change.Origin = gate.Order
		}
		answer := gate.NoPlace
		if m.Status.Update == nil && m.Outgoing == "" && t.HasRoom(r) {
			answer = g.Admit(m, change)
		}
		if answers[answer]++; answer == gate.Admitted {
			t.begin(r, m, change.CatchUp)
			continue
		}
		if waiting = append(waiting, m); answer == gate.TooFewServe {
			t.Borrow = m.Domain
		}
	}
	if answers[gate.Unheard] > 0 {
		t.WakeBy(r.Now.Add(r.Heartbeat / 10)) // Hearing an agent changes no record.
	}
	what := fmt.Sprintf("%s %s", reason.Count(len(waiting), "machine"), dueWords[chore])
	switch {
	case len(waiting) == 0:
	case answers[gate.TooFewServe] > 0:
		t.Add(g.ExplainFloor(what, "another machine is available, or you raise maxUnavailable"))
	case answers[gate.Held] > 0:
		t.Wait(reason.UpkeepHeld, what+": "+list(waiting), "the rollout is no longer stopped")
	default:
		t.Wait(why, fmt.Sprintf("%s, %d at a time: %s", what, parallel, list(waiting)), "those in their turn have been available for minReadySeconds")
	}
}

func (t *Turns) begin(r *roster.Roster, m *roster.Member, catchUp bool) {
	turn := v1.UpkeepTurn{Chore: m.Chore, CatchUp: catchUp}
	if offer := r.Offer; m.Chore == v1.ChoreUpgrade {
		turn.Version, turn.SHA256 = offer().Version, offer().Digests[m.Status.Agent.Package]
		t.Note(m, reason.UpgradingAgent, "its agent is upgraded from %s to %s", m.Status.Agent.Version, turn.Version)
	} else if m.Status.Upkeep.RebootOrdered {
		t.Note(m, reason.Rebooting, "it is drained for the reboot that an operator ordered")
	} else {
		t.Note(m, reason.Rebooting, "it is drained for the reboot that its distribution asks for")
	}
	t.Put(m, lifecycle.BeginTurn(m.Machine, turn, r.Now))
}
