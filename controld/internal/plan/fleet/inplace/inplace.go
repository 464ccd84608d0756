// Package inplace decides whose turn it is for a change that keeps the
// instance: new checks or configuration, a rolled Secret, or leaving a NodeBalancer.
package inplace

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/blame"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/rollout"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/internal/effects"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Turns are the turns that begin in one pass.
type Turns struct {
	roster.Decision
	// Borrow is the domain of a machine that cannot be drained until another stands in.
	Borrow *roster.Domain
}

// Drains reports whether a turn that drains its machine is under way or to come.
func Drains(r *roster.Roster, c rollout.Course) bool {
	return r.Members.Any(func(m *roster.Member) bool {
		if mayConverge(m) && m.Available && m.Spec.Config.DrainFirst && !m.Status.Converge.Force {
			return true
		}
		return m.Updating() && m.Status.Update.DrainFirst && !m.Status.Update.Failed || !c.Held && c.Paused == "" && due(m) && m.Available && drainsFirst(m)
	})
}

func due(m *roster.Member) bool {
	return m.NeedsUpdate && m.Kept() && !m.RolloutReplaces && m.AwaitsRollout()
}

func drainsFirst(m *roster.Member) bool {
	config := m.Domain.Target.Template.Spec.Config
	if m.NeedsNewInstance {
		config = m.Spec.Config
	}
	return config != nil && config.DrainFirst
}

// The order in which machines get their turns.
const (
	// unsettled are mid-turn, broken by the last change or yet to start, so no proven revision is risked on them.
	unsettled = iota
	serving
	// unwell go last, so that they are no part of what a bad change reaches.
	unwell
)

func rank(m *roster.Member) int {
	switch _, serves := lifecycle.AvailableFrom(m.Machine, &v1.MachineSetSpec{}); {
	case m.Status.Update != nil || m.Status.BrokenAt != nil || !m.Started():
		return unsettled
	case serves || m.Status.Drain != nil || m.Status.ResumeID != "":
		return serving
	}
	return unwell
}

// Choose gives turns to machines that are behind, as far as the gate admits them.
func Choose(r *roster.Roster, g *gate.Gate, c rollout.Course, braked bool) Turns {
	var ranks [unwell + 1]roster.Members
	for _, m := range r.Members {
		if due(m) {
			ranks[rank(m)] = append(ranks[rank(m)], m)
		}
	}
	if len(ranks[unsettled])+len(ranks[serving])+len(ranks[unwell]) == 0 {
		return Turns{}
	}
	q := &queue{
		r: r, g: g, c: c, answers: map[gate.Answer]int{}, parallel: roster.Parallel(&r.History.Current().Template),
		worksElsewhere: r.Members.Any((*roster.Member).AvailableAndCurrent), reached: r.Members.Count((*roster.Member).HasTemplate), canaries: r.Members.Count(canary),
	}
	if c.Soaking {
		q.tried, q.risked = tried(r), q.recentlyChanged()
	}
	q.offer(ranks[unsettled])
	q.offer(ranks[serving])
	switch idle := len(q.Edits) == 0 && !r.Members.Any((*roster.Member).Updating); {
	case len(ranks[serving]) == 0 || braked || r.Proven():
		// A change may be the cure for a fleet that is ill, and a proven one can do no harm.
		q.offer(ranks[unwell])
	case idle && (q.answers[gate.TooFewServe] > 0 || g.Short() && q.answers[gate.NoPlace] == q.elsewhere):
		// The others, or a removal that their regions wait for, need these to return, which may take this very change.
		// A parked one is risked only if the change works elsewhere, and no surge can make up for it.
		if r.Budget.Surge > 0 || !q.worksElsewhere {
			ranks[unwell] = slices.DeleteFunc(ranks[unwell], r.NeedsOperator)
		}
		q.offer(ranks[unwell])
	case idle && q.answers[gate.NoPlace] > 0: // Or for the place that one has kept since its reboot.
		q.offer(ranks[unwell].Filter((*roster.Member).InUpkeep))
	}
	q.explain()
	return q.Turns
}

// queue is the giving of turns in one pass.
type queue struct {
	Turns
	r *roster.Roster
	g *gate.Gate
	c rollout.Course

	answers                     map[gate.Answer]int
	parallel, reached, canaries int
	worksElsewhere              bool
	// During a soak, tried is true once a machine can show whether the change works,
	// and risked once any has it, even one that was ill before.
	tried, risked bool
	// elsewhere counts those that have no place because it is another region's turn.
	elsewhere int
}

func (q *queue) offer(members roster.Members) {
	r, c := q.r, q.c
	for _, m := range members {
		change := gate.Change{Origin: gate.Rollout, Parallel: q.parallel, Drains: drainsFirst(m), CatchUp: catchesUp(r, m, q.worksElsewhere)}
		answer, spreads := gate.Admitted, !m.HasTemplate()
		switch {
		case !q.HasRoom(r):
			return
		case c.Canary > 0 && spreads && (q.canaries >= c.Canary || change.CatchUp && q.reached >= c.Canary):
			continue
		case (q.tried || q.risked && change.CatchUp || c.Soaking && m.Domain.Changed && !m.CouldTestChange()) && !lost(m):
			continue
		case !m.Started() && c.Held:
			continue
		case !m.Started():
		case rank(m) == serving && m.Domain.Name != c.Status.Domain && !r.Assumed:
			answer = gate.NoPlace
			q.elsewhere++
		case !r.Assumed && r.SeenOf(m.Machine).HeardAt.Before(r.History.Current().CreatedAt) && blame.RunsFailed(r, m):
			answer = gate.Unheard // The failed revision may have cut it off, and then it is replaced.
		default:
			answer = q.g.Admit(m, change)
		}
		if q.answers[answer]++; answer == gate.TooFewServe {
			q.Borrow = m.Domain
		} else if answer == gate.Admitted {
			q.Put(m, begin(r, m, change.CatchUp))
			q.risked = c.Soaking
			q.tried = q.tried || c.Soaking && !change.CatchUp && m.CouldTestChange() && m.Started()
			if !spreads {
				continue
			}
			if q.reached++; !change.CatchUp {
				q.canaries++
			}
		}
	}
}

// tried reports whether a machine has the change, or a replacement is on its way to try it.
func tried(r *roster.Roster) bool {
	replacing := r.Members.Any(func(m *roster.Member) bool { return m.RolloutReplaces && m.Counted() })
	return r.Members.Any(func(m *roster.Member) bool {
		return m.TestsChange() && (m.Started() || replacing) || m.Outgoing == reason.Rollout && m.Ready()
	})
}

// recentlyChanged reports whether a machine that has the change may yet come to serve with it. Until then no other
// that is ill gets it, or a fault that all share for a moment would hand an untried change to the whole fleet.
func (q *queue) recentlyChanged() bool {
	r := q.r
	return r.Members.Any(func(m *roster.Member) bool {
		return m.CouldTestChange() && m.HasChange() && m.Started() && !m.Spec.Standby && !m.Silent() &&
			(m.Status.Update != nil || !q.Passed(r.Now, r.SeenOf(m.Machine).RevisionAt.Add(r.Spec.Health.ReplaceAfter.Std())))
	})
}

// lost machines have yet to start, or were left unready by an earlier change, so they wait for no soak.
func lost(m *roster.Member) bool { return rank(m) == unsettled && !m.Ready() }

// canary machines run the current revision, and can show whether it works.
func canary(m *roster.Member) bool {
	tried := m.Ready() || m.Updating() || !m.Started() || m.Status.ReadyRevision == orders.Revision(m.Machine)
	return m.HasTemplate() && !m.Spec.Standby && tried
}

// catchesUp reports whether a machine's turn would hold no place, as it does not serve anyway.
func catchesUp(r *roster.Roster, m *roster.Member, worksElsewhere bool) bool {
	if u := m.Status.Update; u != nil || m.Status.BrokenAt != nil {
		// The machine that the last change broke is the one to try the next on.
		return !m.Ready() && (u != nil && u.CatchUp || r.Proven())
	}
	// One that is Ready may serve in ways that Skein cannot see, so it needs another's proof.
	return rank(m) == unwell && (!m.Ready() || worksElsewhere)
}

func begin(r *roster.Roster, m *roster.Member, catchUp bool) *v1.Machine {
	return lifecycle.BeginUpdate(moved(m, &m.Domain.Target), max(r.History.Converge, m.Status.Revision.Converge), catchUp, r.Now)
}

// moved returns a copy of a machine with a target's checks and configuration, if it has that target's instance.
func moved(m *roster.Member, target *revision.Target) *v1.Machine {
	to := new(*m.Machine)
	if to.Status.Revision.Instance == target.Hashes.Instance {
		to.Spec.TemplateSpec = effects.Take(to.Spec.TemplateSpec, target.Template.Spec, v1.EffectInPlace)
		to.Status.Revision.InPlace = target.Hashes.InPlace
	}
	return to
}

func (q *queue) explain() {
	r, g, answers := q.r, q.g, q.answers
	if answers[gate.Unheard] > 0 {
		q.WakeBy(r.Now.Add(r.Heartbeat / 10)) // Hearing an agent changes no record.
	}
	if queued := answers[gate.NoPlace] + answers[gate.Unheard]; queued > 0 {
		q.Wait(reason.MovingInPlace, fmt.Sprintf("%s still to move in place, %d at a time", reason.Count(queued, "machine"), q.parallel),
			"those that are moving have been available for minReadySeconds, and the next one's agent is heard")
	}
	if blocked := answers[gate.TooFewServe]; blocked > 0 {
		q.Add(g.ExplainFloor(reason.Count(blocked, "machine")+" to drain and move in place", "another machine is available, or you raise maxUnavailable"))
	}
	if q.Borrow != nil && (len(q.Edits) > 0 || !g.NeedsStandIn()) {
		q.Borrow = nil
	}
}
