package inplace

import (
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/turn"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Converge has a machine apply its bundle again, at an operator's order. It keeps
// its own revision and Secrets, so a pause or a stop does not hold it.
var Converge = &turn.Kind{
	Due: func(_ *turn.Queue, m *roster.Member) bool { return ordered(m) },
	Change: func(q *turn.Queue, m *roster.Member) (gate.Change, bool) {
		u := m.Status.Update
		return gate.Change{
			Origin: gate.Order, Reruns: true, Parallel: q.R.Budget.Parallel(&q.R.History.Current().Template), Drains: drainsToConverge(m),
			CatchUp: lifecycle.Unhealthy(m.Machine) || u != nil && u.CatchUp,
		}, mayConverge(m)
	},
	Begin: func(q *turn.Queue, m *roster.Member, catchUp bool) *v1.Machine {
		return lifecycle.Rerun(m.Machine, lifecycle.NextRun(q.Draft.Version(), q.R.Level), catchUp, q.R.Now)
	},
	Reason: reason.MovingInPlace, What: "still to converge",
	Until:  "the machines that are being changed serve again, and the agent of each of these is heard and it is not in standby",
	Drains: func(_ *turn.Pass, m *roster.Member) bool { return mayConverge(m) && m.Available && drainsToConverge(m) },
}

func ordered(m *roster.Member) bool {
	return m.Status.Converge != nil && m.Active() && m.Spec.Converges()
}

func mayConverge(m *roster.Member) bool {
	return ordered(m) && m.Outgoing == "" && !m.Spec.Standby && !m.Silent()
}

func drainsToConverge(m *roster.Member) bool {
	return m.Spec.DrainsFirst() && !m.Status.Converge.Force
}
