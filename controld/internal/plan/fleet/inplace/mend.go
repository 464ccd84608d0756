package inplace

import (
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/rollout"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
)

// Mending is the machines that return to the last good revision, each with its target.
type Mending struct {
	roster.Decision
	Targets map[*roster.Member]revision.Target
}

// Mend heals the machines that a stopped change broke, once they have waited replaceAfter
// for a fix. They return to the last good revision in place, and so keep their disks.
func Mend(r *roster.Roster, g *gate.Gate) (d Mending) {
	for _, m := range r.Members {
		if !lifecycle.AwaitsMending(m.Machine) || !m.HasChange() || !m.Kept() || r.NeedsOperator(m) ||
			!d.Passed(r.Now, lifecycle.MendAt(m.Machine, &r.Spec.Health)) || !d.HasRoom(r) {
			continue
		}
		good := revision.In(rollout.Safe(r), m.Domain.Name)
		switch g.Admit(m, gate.Change{Origin: gate.Order, CatchUp: true, Parallel: roster.Parallel(&good.Template)}) {
		case gate.Admitted:
			if d.Targets == nil {
				d.Targets = map[*roster.Member]revision.Target{}
			}
			d.Targets[m] = good
			d.Put(m, lifecycle.BeginUpdate(moved(m, &good), r.History.Converged, true, r.Now))
			d.Note(m, reason.Mending, "the change broke it, so it returns in place to what last worked")
		case gate.Unheard:
			d.WakeBy(r.Now.Add(r.Heartbeat / 10)) // Hearing an agent changes no record.
		default:
		}
	}
	return d
}
