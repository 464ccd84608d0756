package inplace

import (
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/rollout"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/turn"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Mend heals a machine that a stopped change broke, once it has waited replaceAfter
// for a fix. It returns to the last good revision in place, and so keeps its disk.
var Mend = &turn.Kind{
	Due: func(q *turn.Queue, m *roster.Member) bool {
		broken := lifecycle.AwaitsMending(m.Machine) && m.HasChange() && m.Kept() && !q.R.NeedsOperator(m)
		return broken && q.Passed(q.R.Now, lifecycle.MendAt(m.Machine, &q.R.Spec.Health))
	},
	Change: func(q *turn.Queue, _ *roster.Member) (gate.Change, bool) {
		return gate.Change{Origin: gate.Order, CatchUp: true, Parallel: q.R.Budget.Parallel(&rollout.Safe(q.R).Template)}, true
	},
	Begin: func(q *turn.Queue, m *roster.Member, catchUp bool) *v1.Machine {
		q.Note(m, reason.Mending, "the change broke it, so it returns in place to what last worked")
		return begin(q, m, new(revision.In(rollout.Safe(q.R), m.Domain.Name)), q.R.History.Converged, catchUp)
	},
}
