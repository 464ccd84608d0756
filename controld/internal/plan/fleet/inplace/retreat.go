package inplace

import (
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/turn"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Retreat gives a withheld machine the revision that last worked, once the one that it waits with is held back.
var Retreat = &turn.Kind{
	Due: func(q *turn.Queue, m *roster.Member) bool {
		if !m.Status.Withheld || !m.Kept() {
			return false
		}
		safe := q.Course.Fallback(q.R)
		return safe != nil && revision.In(safe, m.Domain.Name).Hashes.Instance == m.Status.Revision.Instance
	},
	Change: func(*turn.Queue, *roster.Member) (gate.Change, bool) { return gate.Change{}, true },
	Begin: func(q *turn.Queue, m *roster.Member, _ bool) *v1.Machine {
		to := begin(q, m, new(revision.In(q.Course.Fallback(q.R), m.Domain.Name)), q.R.History.Converged, false)
		to.Status.Withheld, to.Status.WithheldUntil = false, plan.Stamp(q.R.Now)
		return to
	},
}
