package upkeep

import (
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/turn"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// chore is what is particular to one kind of upkeep. Its turn is stored as the machine's status.upkeep.turn.
type chore struct {
	name v1.Chore
	// wait is the reason of the machines that wait, which are described as what.
	wait     reason.Reason
	what     string
	parallel func(*roster.Roster) int
	wanted   func(r *roster.Roster, m *roster.Member, ordered bool) (bool, turn.Obstacle)
	// begin fills in the turn, and advance reports whether it is over.
	begin   func(*turn.Queue, *roster.Member, *v1.UpkeepTurn)
	advance func(*plan.Step, *v1.UpkeepTurn) bool
}

// kind gives turns to the machines that Survey has marked.
func (c chore) kind() *turn.Kind {
	return &turn.Kind{
		Chore: c.name, Wanted: c.wanted, Reason: c.wait, What: c.what, Until: "those ahead of them have been available for minReadySeconds",
		Due: func(_ *turn.Queue, m *roster.Member) bool { return m.Chore == c.name && m.Active() },
		Change: func(q *turn.Queue, m *roster.Member) (gate.Change, bool) {
			_, serves := lifecycle.AvailableFrom(m.Machine, q.R.Spec)
			change := gate.Change{Origin: gate.Upkeep, Drains: c.name.Drains(), Parallel: c.parallel(q.R), CatchUp: !serves && (m.Spec.Standby || lifecycle.Unhealthy(m.Machine))}
			if m.Status.Upkeep.Pending(c.name) {
				change.Origin = gate.Order
			}
			return change, m.Status.Update == nil && m.Outgoing == ""
		},
		Begin: func(q *turn.Queue, m *roster.Member, catchUp bool) *v1.Machine {
			t := v1.UpkeepTurn{Chore: c.name, CatchUp: catchUp}
			c.begin(q, m, &t)
			return lifecycle.BeginTurn(m.Machine, t, q.R.Now)
		},
		Advance: func(p *plan.Step) {
			if u := &p.M.Status.Upkeep; u.Turn != nil && u.Turn.Chore == c.name {
				if u.Turn = new(*u.Turn); c.advance(p, u.Turn) {
					u.Turn = nil
					p.WakeBy(p.Now)
				}
			}
		},
		Drains: c.drains,
	}
}

// drains leaves out a machine that the rollout will replace first, unless the rollout has halted.
func (c chore) drains(p *turn.Pass, m *roster.Member) bool {
	t, halted := m.Status.Upkeep.Turn, p.Course.Held || p.Course.Paused != ""
	underWay := m.InUpkeep() && t.Chore == c.name && !t.CatchUp
	coming := m.Chore == c.name && m.Ready() && (!m.RolloutReplaces || halted && m.Outgoing == "")
	return c.name.Drains() && !m.StandIn && (underWay || coming)
}
