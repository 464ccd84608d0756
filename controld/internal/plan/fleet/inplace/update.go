// Package inplace owns the turns that give a machine a change without a new
// instance: new checks or configuration, a rolled Secret, leaving a
// NodeBalancer, or larger volumes. All are stored as the machine's status.update.
package inplace

import (
	"slices"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/blame"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/prepare"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/turn"
	"github.com/skein-fleet/skein/controld/internal/plan/runs"
	"github.com/skein-fleet/skein/internal/effects"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Update brings a machine to the current revision.
var Update = &turn.Kind{
	Due: func(_ *turn.Queue, m *roster.Member) bool { return due(m) },
	Change: func(q *turn.Queue, m *roster.Member) (gate.Change, bool) {
		return gate.Change{Origin: gate.Rollout, Parallel: q.R.Budget.Parallel(&q.R.History.Current().Template), Drains: drainsFirst(m), CatchUp: catchesUp(q.R, m)}, hasApp(q, m)
	},
	Begin: func(q *turn.Queue, m *roster.Member, catchUp bool) *v1.Machine {
		return begin(q, m, &m.Domain.Target, max(q.R.History.Converge, m.Status.Revision.Converge), catchUp)
	},
	Advance: advance,
	Reason:  reason.MovingInPlace, What: "still to update in place",
	Until:  "those being updated have been available for minReadySeconds, and the next one's agent is heard",
	Choose: choose,
	Drains: func(p *turn.Pass, m *roster.Member) bool {
		underWay := m.Updating() && m.Status.Update.DrainFirst && !m.Status.Update.Failed
		return underWay || !p.Course.Held && p.Course.Paused == "" && due(m) && m.Available && drainsFirst(m)
	},
}

func due(m *roster.Member) bool {
	return m.NeedsUpdate && m.Kept() && !m.RolloutReplaces && m.AwaitsRollout()
}

// drainsFirst is true of a machine that loses its application, too.
func drainsFirst(m *roster.Member) bool {
	if m.NeedsNewInstance {
		return m.Spec.DrainsFirst()
	}
	return m.Domain.Target.Template.Spec.DrainsFirst() || lifecycle.RunsApp(m.Machine)
}

// hasApp reports whether a machine could start the new application at once. No machine is drained to wait for a registry, or for room.
func hasApp(q *turn.Queue, m *roster.Member) bool {
	if !m.Started() || m.NeedsNewInstance || !prepare.Lacks(q.R, m, m.Domain.Target.Template.Spec.App) && prepare.NoRoom(q.R, m) == "" {
		return true
	}
	q.Awaits = append(q.Awaits, plan.Subject{Kind: plan.OfAgent, Name: string(m.UID)})
	return false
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

// choose offers turns by rank, and keeps to the canary, the soak and the rollout's region.
func choose(turns *turn.Queue, due roster.Members) {
	var ranks [unwell + 1]roster.Members
	for _, m := range due {
		ranks[rank(m)] = append(ranks[rank(m)], m)
	}
	r := turns.R
	if load := runs.Load(turns.Draft); !r.Slotted && len(load) > 0 { // A running job would hold the drain, so its machine goes after the others.
		idle := func(m *roster.Member) bool { return load[m.Name] == 0 }
		ranks[serving] = append(ranks[serving].Filter(idle), slices.DeleteFunc(ranks[serving], idle)...)
	}
	q := &queue{Queue: turns, reached: r.Members.Count((*roster.Member).HasTemplate), canaries: r.Members.Count(canary)}
	if q.Course.Soaking {
		q.tried, q.risked = tried(r, q.Gate.Short()), q.recentlyChanged()
	}
	q.offer(ranks[unsettled])
	q.offer(ranks[serving])
	switch idle := len(q.Edits) == 0 && !r.Members.Any((*roster.Member).Updating); {
	case len(ranks[serving]) == 0 || q.Braked || r.Proven():
		// A change may be the cure for a fleet that is ill, and a proven one can do no harm.
		q.offer(ranks[unwell])
	case idle && (q.Answers[gate.TooFewServe] > 0 || q.Gate.Short() && q.Answers[gate.Queued] == q.elsewhere):
		// The others, or a removal that their regions wait for, need these to return, which may take this very change.
		// One that needs an operator is risked only if the change works elsewhere, and no surge can make up for it.
		if r.Budget.Surge > 0 || !r.ChangeWorks() {
			ranks[unwell] = slices.DeleteFunc(ranks[unwell], r.NeedsOperator)
		}
		if r.Budget.Surge > 0 && q.StandIn != nil { // A stand-in makes up for those too.
			ranks[unwell] = slices.DeleteFunc(ranks[unwell], (*roster.Member).IllBeforeChange)
		}
		q.offer(ranks[unwell])
	case idle && q.Answers[gate.Queued] > 0: // Or they wait for one that has not served since its reboot.
		q.offer(ranks[unwell].Filter((*roster.Member).InUpkeep))
	}
}

// queue counts how far the change has spread, as turns are given.
type queue struct {
	*turn.Queue
	reached, canaries int
	// During a soak, tried is true once a machine can show whether the change works,
	// and risked once any has it, even one that was ill before.
	tried, risked bool
	// elsewhere counts those that wait because it is another region's turn.
	elsewhere int
}

func (q *queue) offer(members roster.Members) {
	r, c := q.R, q.Course
	for _, m := range members {
		catchUp, spreads := catchesUp(r, m), !m.HasTemplate()
		canaryFull := c.Canary > 0 && spreads && !m.Status.Withheld && (q.canaries >= c.Canary || catchUp && q.reached >= c.Canary)
		awaitsSoak := q.tried || q.risked && catchUp || c.Soaking && m.Domain.Changed && !m.CouldTestChange()
		switch {
		case !q.HasRoom(r):
			return
		case c.Held, c.Doubt && m.Started(), canaryFull, awaitsSoak && !lost(m): // The rollout says why.
		case rank(m) == serving && m.Domain.Name != c.Status.Domain:
			q.Refuse(m, gate.Queued)
			q.elsewhere++
		case m.Started() && !r.Assumed && r.SeenOf(m.Machine).HeardAt.Before(r.History.Current().CreatedAt) && blame.RunsFailed(r, m):
			q.Refuse(m, gate.Unheard) // The failed revision may have cut it off, and then it is replaced.
		case q.Offer(m):
			q.risked = c.Soaking
			q.tried = q.tried || c.Soaking && !catchUp && m.CouldTestChange() && (m.Started() || replacing(r))
			if spreads {
				q.reached++
			}
			if spreads && !catchUp {
				q.canaries++
			}
		}
	}
}

// tried reports whether a machine has the change, or a replacement is on its way to try it.
// Short is true if the gate has refused a removal.
func tried(r *roster.Roster, short bool) bool {
	// With the surge spent and too few machines in service, the replacement would wait for these very turns.
	hasRoom := r.Members.Count(func(m *roster.Member) bool { return m.Status.Removal == nil }) < r.Replicas+r.Budget.Surge
	replacing := replacing(r)
	return r.Members.Any(func(m *roster.Member) bool {
		return m.TestsChange() && (m.Started() || replacing) || m.Outgoing == reason.Rollout && m.Ready() && (hasRoom || m.Available && !short)
	})
}

// replacing is true while a rollout replaces machines, so that one that is still booting can try the change.
func replacing(r *roster.Roster) bool {
	return r.Members.Any(func(m *roster.Member) bool { return m.RolloutReplaces && m.Counted() })
}

// recentlyChanged reports whether a machine that has the change may yet come to serve with it. Until then no other
// that is ill gets it, or a fault that all share for a moment would hand an untried change to the whole fleet.
func (q *queue) recentlyChanged() bool {
	r := q.R
	return r.Members.Any(func(m *roster.Member) bool {
		return m.CouldTestChange() && m.HasChange() && m.Started() && !m.Spec.Standby && !m.Silent() &&
			(m.Status.Update != nil || !q.Passed(r.Now, r.SeenOf(m.Machine).RevisionAt.Add(r.Spec.Health.ReplaceAfter.Std())))
	})
}

// lost machines have yet to start, or were left unready by an earlier change, so they wait for no soak.
func lost(m *roster.Member) bool { return rank(m) == unsettled && !m.Ready() }

// canary machines run the current revision, and can show whether it works.
func canary(m *roster.Member) bool {
	tried := m.Ready() || m.Updating() || m.InUpkeep() || !m.Started() || m.Status.ReadyRevision == orders.Revision(m.Machine)
	return m.HasTemplate() && !m.Spec.Standby && tried
}

// catchesUp reports whether a machine's turn leaves the others free to take theirs, as it does not serve anyway.
func catchesUp(r *roster.Roster, m *roster.Member) bool {
	if u := m.Status.Update; u != nil || m.Status.BrokenAt != nil {
		// The machine that the last change broke is the one to try the next on.
		return !m.Ready() && (u != nil && u.CatchUp || r.Proven())
	}
	// One that is Ready may serve in ways that Skein cannot see, so it needs another's proof.
	return rank(m) == unwell && (!m.Ready() || r.ChangeWorks())
}

// begin orders a machine to converge on a target's checks and configuration, if it has that target's instance.
func begin(q *turn.Queue, m *roster.Member, target *revision.Target, converge int64, catchUp bool) *v1.Machine {
	to := new(*m.Machine)
	if to.Status.Revision.Instance == target.Hashes.Instance {
		to.Spec.TemplateSpec = effects.Take(to.Spec.TemplateSpec, target.Template.Spec, v1.EffectInPlace)
		to.Status.Revision.InPlace = target.Hashes.InPlace
		to.Status.Withheld = to.Status.Withheld || q.Course.Withholds && !m.Started()
		q.Owned.Rehome(to, m.Domain, *target)
	}
	to = lifecycle.BeginUpdate(to, converge, catchUp, q.R.Now)
	if u := to.Status.Update; u != nil && lifecycle.RunsApp(m.Machine) {
		u.DrainFirst = true
	}
	return to
}
