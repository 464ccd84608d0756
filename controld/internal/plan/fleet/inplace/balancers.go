package inplace

import (
	"fmt"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/turn"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// LeaveParallel is how many machines may leave a NodeBalancer at once.
func LeaveParallel(t *v1.Template, b roster.Budget) int {
	return max(b.Parallel(t), b.Unavailable)
}

// Leave takes a machine out of a NodeBalancer that its spec has dropped, once it gets traffic from all the others.
var Leave = &turn.Kind{
	Due: func(_ *turn.Queue, m *roster.Member) bool {
		return m.InOldBalancer() && m.Active() && m.Outgoing == "" && m.Status.Update == nil && !m.Spec.Standby
	},
	Change: func(q *turn.Queue, m *roster.Member) (gate.Change, bool) {
		return gate.Change{Origin: gate.Rollout, Parallel: LeaveParallel(&q.R.History.Current().Template, q.R.Budget)}, m.Ready() && lifecycle.InBalancers(m.Machine)
	},
	Begin: func(q *turn.Queue, m *roster.Member, _ bool) *v1.Machine {
		leaving := new(*m.Machine)
		leaving.Status.Update = &v1.UpdateStatus{Since: *plan.Stamp(q.R.Now), Applied: true}
		return leaving
	},
	Reason: reason.ChangingBalancers, What: "still to leave a NodeBalancer that the template has dropped",
	Until: "each gets traffic from every NodeBalancer in the template, and its turn comes",
}

// balancerMoves gives "join NodeBalancer 12 and leave NodeBalancer 9".
func balancerMoves(m *v1.Machine) string {
	var moves []string
	for _, nb := range lifecycle.Provider(m).NodeBalancers {
		if !lifecycle.InBalancer(m, nb) {
			moves = append(moves, fmt.Sprint("join NodeBalancer ", nb.ID))
		}
	}
	for _, n := range m.Status.Nodes {
		if lifecycle.Dropped(m, n.NodeBalancer) {
			moves = append(moves, fmt.Sprint("leave NodeBalancer ", n.ID))
		}
	}
	return strings.Join(moves, " and ")
}
