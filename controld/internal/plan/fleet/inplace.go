package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// moveInPlace gives machines the current readiness checks and configuration,
// a few at a time. A machine holds its place until it is Ready again, so the
// first failure stops the rest.
func (f *fleetPlan) moveInPlace() {
	rollout := f.status.Rollout
	if rollout == nil || f.held {
		return
	}
	config := cmp.Or(f.history.Current().Template.Spec.Config, &v1.Config{MaxParallel: 1})
	behind := filter(f.members, func(m *member) bool { return m.kept() && m.behind && !m.Spec.Standby })
	if len(behind) == 0 {
		return
	}
	// One that is mid-move, or has yet to start, is not serving on its old
	// revision, so nothing is risked by moving it at once.
	unsettled := func(m *member) bool { return m.Status.Update != nil || !m.started() }
	if i := slices.IndexFunc(behind, unsettled); i >= 0 {
		behind = slices.Concat(filter(behind, unsettled), slices.DeleteFunc(behind, unsettled))
	}
	moving := count(f.members, func(m *member) bool { return m.active() && !m.outdated && m.Status.Update != nil })
	current := count(f.members, (*member).onTarget)
	var heads headcount
	if config.DrainFirst {
		heads = f.headcount()
	}
	floor := f.replicas - f.budget.Unavailable
	queued, budgeted := 0, 0
	for _, m := range behind {
		switch {
		case f.projecting:
			f.move(m)
		case f.canary > 0 && current >= f.canary:
		case !unsettled(m) && (moving >= int(config.MaxParallel) || m.domain.name != rollout.Domain || lifecycle.Silent(m.Machine)):
			queued++
		case config.DrainFirst && !heads.allows(m, floor):
			budgeted++
		case f.hasRoom():
			if !unsettled(m) {
				moving++
			}
			if config.DrainFirst {
				heads.serving = heads.without(m)
			}
			current++
			f.move(m)
		}
	}
	if queued > 0 {
		f.Wait(reason.MovingInPlace, fmt.Sprintf("%s still to move in place, %d at a time", explain.Count(queued, "machine"), config.MaxParallel),
			"those that are moving are Ready, and the next one's agent is connected")
	}
	if budgeted > 0 {
		heads.wait(explain.Count(budgeted, "machine")+" to drain and move in place", floor, "another machine is available, or you raise maxUnavailable")
	}
}

func (f *fleetPlan) move(m *member) {
	target := &m.domain.target
	updated := new(*m.Machine)
	updated.Spec.Readiness, updated.Spec.Config = target.Template.Spec.Readiness, target.Template.Spec.Config
	updated.Status.Revision.InPlace = target.Hashes.InPlace
	moveTo(updated, f.children.set(m.domain, *target))
	f.store(m, lifecycle.BeginUpdate(updated, max(f.history.Converge, m.Status.Revision.Converge), f.Now))
}
