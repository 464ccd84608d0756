// Package turn owns how machines take turns at a change that keeps their
// instance, such as an update in place or a reboot. A Kind says what is
// particular to one such change. Give asks the gate, and says what still waits.
//
// A turn lasts from the gate's admission until the machine has served for
// minReadySeconds. All that it needs is in the machine's record, so a new leader carries on.
package turn

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/owned"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/rollout"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Kind is one kind of turn. The table of them is fleet.Turns.
type Kind struct {
	// Due reports whether a machine needs the turn.
	Due func(*Queue, *roster.Member) bool
	// Change says what the gate is asked for, and whether the machine is in a state to take it.
	Change func(*Queue, *roster.Member) (change gate.Change, able bool)
	// Begin returns a copy of the machine with its turn begun.
	Begin func(q *Queue, m *roster.Member, catchUp bool) *v1.Machine
	// Advance takes one machine's turn a step on. Kinds that are stored alike share one.
	Advance func(*plan.Step)

	// Reason explains the machines that wait, as in "3 machines" What "; until" Until. Without one, nothing does.
	Reason      reason.Reason
	What, Until string

	// Choose, if set, decides which of the due machines are offered a turn, and in what order.
	Choose func(q *Queue, due roster.Members)
	// Drains, if set, reports whether a serving machine is drained for the turn, now or soon. A stand-in stays while any is.
	Drains func(*Pass, *roster.Member) bool

	// Chore is set for upkeep, which an operator orders or spec.upkeep asks for.
	Chore v1.Chore
	// Wanted says whether a machine should have that chore, and otherwise any trouble that prevents it.
	Wanted func(r *roster.Roster, m *roster.Member, ordered bool) (bool, Obstacle)
}

// Obstacle is trouble that keeps a machine from a chore. The zero value is none.
type Obstacle struct {
	Reason         reason.Reason
	Message, Until string
}

// Pass is what the turns of one pass over a fleet are decided from.
type Pass struct {
	R      *roster.Roster
	Gate   *gate.Gate
	Course rollout.Course
	// Braked is true while replacement is stopped.
	Braked bool
	// Draft and Owned take what a turn changes beside its machine.
	Draft *state.Draft
	Owned *owned.Objects
}

// Queue is the giving of one kind of turn.
type Queue struct {
	*Pass
	roster.Decision
	// Answers counts what the gate has said.
	Answers map[gate.Answer]int
	// StandIn is the domain of a machine that cannot be drained until another stands in.
	StandIn *roster.Domain

	kind    *Kind
	waiting roster.Members
}

// Give begins as many turns of one kind as the gate admits.
func Give(p *Pass, kind *Kind) *Queue {
	q := &Queue{Pass: p, kind: kind, Answers: map[gate.Answer]int{}}
	due := p.R.Members.Filter(func(m *roster.Member) bool { return kind.Due(q, m) })
	if kind.Choose != nil && len(due) > 0 {
		kind.Choose(q, due)
	} else {
		for _, m := range due {
			q.Offer(m)
		}
	}
	q.explain()
	if q.StandIn != nil && (len(q.Edits) > 0 || !p.Gate.NeedsStandIn()) {
		q.StandIn = nil
	}
	return q
}

// Offer begins a machine's turn if it can, and reports whether it did.
func (q *Queue) Offer(m *roster.Member) bool {
	change, able := q.kind.Change(q, m)
	answer := gate.Queued
	switch {
	case !able || !q.HasRoom(q.R):
	case !m.Started(): // It serves nobody.
		answer = gate.Admitted
	default:
		answer = q.Gate.Admit(m, change)
	}
	if answer != gate.Admitted {
		q.Refuse(m, answer)
		return false
	}
	q.Put(m, q.kind.Begin(q, m, change.CatchUp))
	return true
}

// Refuse records why a machine gets no turn in this pass.
func (q *Queue) Refuse(m *roster.Member, answer gate.Answer) {
	q.Answers[answer]++
	q.waiting = append(q.waiting, m)
	if answer == gate.TooFewServe {
		q.StandIn = q.R.StandInDomain(m.Domain)
	}
}

func (q *Queue) explain() {
	k := q.kind
	if q.Answers[gate.Unheard] > 0 {
		q.WakeBy(q.R.Now.Add(q.R.Heartbeat / 10)) // Hearing an agent changes no record.
	}
	if len(q.waiting) == 0 || k.Reason == "" {
		return
	}
	what := reason.Count(len(q.waiting), "machine") + " " + k.What
	switch {
	case q.Answers[gate.TooFewServe] > 0:
		q.Add(q.Gate.ExplainFloor(what, "another machine is available, or you raise maxUnavailable"))
	case q.Course.Preparing && q.Answers[gate.Held] > 0:
		q.Wait(k.Reason, what+": "+q.waiting.Names(), "the fleet's change is ready for its first machine")
	case q.Answers[gate.Held] == 0:
		change, _ := k.Change(q, q.waiting[0])
		q.Wait(k.Reason, fmt.Sprintf("%s, %d at a time: %s", what, change.Parallel, q.waiting.Names()), k.Until)
	case k.Chore != "":
		q.Wait(reason.UpkeepHeld, what+": "+q.waiting.Names(), "the rollout is no longer stopped")
	default:
		q.Wait(k.Reason, what+": "+q.waiting.Names(), "the rollout is neither paused nor stopped")
	}
}

// Drains reports whether any kind of turn drains a serving machine, now or soon.
func Drains(p *Pass, kinds []*Kind) bool {
	return slices.ContainsFunc(kinds, func(k *Kind) bool {
		return k.Drains != nil && p.R.Members.Any(func(m *roster.Member) bool { return k.Drains(p, m) })
	})
}

// Proven reports whether a machine has served for minReadySeconds since its
// change. Silence is noticed late, so only word from after that time counts.
func Proven(p *plan.Step, since time.Time) bool {
	minReady := lifecycle.MinReady(p.Owner.SetSpec())
	end := plan.Latest(p.Seen.RevisionAt, since, lifecycle.ServingSince(p.M)).Add(minReady)
	lacking := p.Unconfirmed(p.M, end)
	if minReady == 0 {
		lacking = p.Unlisted(p.M, p.Seen.RevisionAt)
	}
	if p.Due(end) {
		p.Awaits = append(p.Awaits, lacking...)
		if len(lacking) == 0 {
			return true
		}
	}
	p.Wait(reason.MinReadySeconds, "the machine is updated, and the next one waits for minReadySeconds", fmt.Sprintf("its agent, and any NodeBalancer, confirm that it has served for %d s", p.Owner.SetSpec().MinReadySeconds))
	return false
}
