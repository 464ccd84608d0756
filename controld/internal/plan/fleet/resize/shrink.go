// Package resize decides which machines a fleet removes, and how many it
// creates. A replacement is one of each.
package resize

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/rollout"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var removalCauses = map[reason.Reason]string{
	reason.Rollout:   "it runs an earlier revision",
	reason.Replace:   "an operator asked for its replacement, or its agent went silent on a revision that failed",
	reason.Rebalance: "its region has more than its share of the machines",
	reason.ScaleDown: "there are more machines than replicas",
	reason.Expired:   "it is older than maxLifetime",
	reason.Returned:  "it stood in for drained machines, and is no longer needed",
}

// Outgoing are the machines that a fleet would be better without, each with the
// cause. The choice is recorded only when a machine is removed.
type Outgoing struct {
	plan.Notes
	Causes map[*roster.Member]reason.Reason
	// Rebalancing is true once machines have had to move between domains.
	Rebalancing bool
}

// ChooseOutgoing marks what is to be replaced, and then what is surplus.
func ChooseOutgoing(r *roster.Roster, c rollout.Course) Outgoing {
	o := Outgoing{Causes: map[*roster.Member]reason.Reason{}, Rebalancing: c.Status.Rebalancing}
	o.chooseReplaced(r, c)
	lacking := slices.ContainsFunc(r.Domains, func(d *roster.Domain) bool { return d.Members.Count((*roster.Member).Counted) < d.Want })
	for _, d := range r.Domains {
		kept := d.Members.Filter(o.keeps)
		surplus := len(kept) - d.Want
		if c.Status.HeldSurge != nil && d.Name == c.Status.Domain && r.Replicas > 0 && d.Members.Any((*roster.Member).LacksChange) {
			surplus -= int(*c.Status.HeldSurge)
		}
		if surplus <= 0 {
			continue
		}
		cause := reason.ScaleDown
		if o.Rebalancing = o.Rebalancing || lacking; o.Rebalancing {
			cause = reason.Rebalance
		}
		candidates := slices.DeleteFunc(kept, (*roster.Member).Pinned)
		candidates.SortForRemoval(r.Spec.DeletePolicy)
		for _, m := range candidates[:min(surplus, len(candidates))] {
			o.Causes[m] = cause
		}
		if stuck := surplus - len(candidates); stuck > 0 {
			o.Trouble(reason.Protected, fmt.Sprintf("the fleet has %s too many, but those that could go are protected, in standby or awaiting an agent", reason.Count(stuck, "machine")),
				"you unprotect, activate, release or delete them")
		}
	}
	return o
}

// Replaced returns only the machines that are to be replaced.
func Replaced(r *roster.Roster, c rollout.Course) map[*roster.Member]reason.Reason {
	o := Outgoing{Causes: map[*roster.Member]reason.Reason{}}
	o.chooseReplaced(r, c)
	return o.Causes
}

func (o *Outgoing) keeps(m *roster.Member) bool { return m.Counted() && o.Causes[m] == "" }

func (o *Outgoing) chooseReplaced(r *roster.Roster, c rollout.Course) {
	var old roster.Members
	for _, m := range r.Members {
		switch {
		case !m.Active():
		case m.Status.Replace:
			o.Causes[m] = reason.Replace
		case m.Pinned() || m.StandIn:
		case !m.Domain.Listed:
			o.Causes[m] = reason.Rebalance
		case m.Chore == v1.ChoreExpiry && !c.Held:
			o.Causes[m] = reason.Expired
		case !m.NeedsNewInstance || c.Held:
		case m.Status.Instance.ID == 0 && c.Canary == 0:
			o.Causes[m] = reason.Rollout // It is only a plan, so even OnDelete drops it.
		case m.RolloutReplaces && (m.Domain.Name == c.Status.Domain || r.Slotted || o.longOut(r, m)):
			old = append(old, m)
		}
	}
	if c.Canary > 0 {
		old = o.displaced(r, old, c.Canary)
	}
	if c.Soaking {
		old = o.firstOnly(r, old)
	}
	for _, m := range old {
		o.Causes[m] = reason.Rollout
	}
}

// displaced returns the old machines that give way to a canary.
func (o *Outgoing) displaced(r *roster.Roster, old roster.Members, canary int) roster.Members {
	old.SortForRemoval(r.Spec.DeletePolicy)
	if r.Members.Count(func(m *roster.Member) bool { return m.HasTemplate() && o.keeps(m) }) >= canary {
		// A gap would now be filled with another old machine, and so on without end.
		old = o.surplus(r, old, 0)
	}
	stale := r.Members.Count(func(m *roster.Member) bool { return !m.HasTemplate() && o.keeps(m) })
	return old[:min(len(old), max(0, stale-(r.Replicas-canary)))]
}

// firstOnly returns the old machines that give way while a change soaks: one to
// the machine that is to try it, those that the fleet has no room for, and those that serve nobody.
func (o *Outgoing) firstOnly(r *roster.Roster, old roster.Members) roster.Members {
	old.SortForRemoval(r.Spec.DeletePolicy)
	first := 1
	if r.Members.Any(func(m *roster.Member) bool { return m.TestsChange() && o.keeps(m) }) || r.Members.Count(o.keeps) < r.Replicas {
		first = 0
	}
	return append(o.surplus(r, old, first), old.Filter(func(m *roster.Member) bool {
		_, serves := lifecycle.AvailableFrom(m.Machine, r.Spec)
		return !serves && !m.InUpkeep()
	})...)
}

// surplus returns the first old machines that each domain holds beyond what it wants, and some more.
func (o *Outgoing) surplus(r *roster.Roster, old roster.Members, more int) roster.Members {
	spare := map[*roster.Domain]int{}
	for _, d := range r.Domains {
		spare[d] = d.Members.Count(o.keeps) - d.Want
	}
	return old.Filter(func(m *roster.Member) bool {
		if spare[m.Domain]--; spare[m.Domain] >= 0 {
			return true
		}
		more--
		return more >= 0
	})
}

// longOut reports whether a machine has not served for replaceAfter. If it waited
// for its region's turn, the regions before it could not spare a machine.
func (o *Outgoing) longOut(r *roster.Roster, m *roster.Member) bool {
	if m.Available || !m.Started() || m.InUpkeep() {
		return false
	}
	since := lifecycle.Condition(m.Status.Conditions, v1.ConditionReady).LastTransitionTime.Time
	if m.Ready() {
		i := slices.IndexFunc(m.Status.Waiting, func(w v1.Wait) bool { return reason.JoiningBalancer.Is(w.Reason) })
		if i < 0 {
			return false
		}
		since = m.Status.Waiting[i].Since.Time
	}
	return o.Passed(r.Now, plan.Latest(since, r.WatchedSince(m.Machine)).Add(r.Spec.Health.ReplaceAfter.Std()))
}

// Shrink removes as many outgoing machines as the gate admits.
func Shrink(r *roster.Roster, g *gate.Gate) (d roster.Decision) {
	outgoing := r.Members.Filter(func(m *roster.Member) bool { return m.Outgoing != "" })
	outgoing.SortForRemoval(r.Spec.DeletePolicy)
	blocked := 0
	for _, m := range outgoing {
		if !d.HasRoom(r) {
			return d
		}
		// Outside a rollout nothing is gained by going short.
		change := gate.Change{Origin: gate.Order, Removes: true, CreateFirst: true}
		switch m.Outgoing {
		case reason.Rollout:
			change = gate.Change{Origin: gate.Rollout, Removes: true, Swaps: true}
		case reason.Rebalance:
			change.Swaps = true
		case reason.Returned:
			change.Outdated = m.NeedsUpdate || m.NeedsNewInstance
		case reason.Expired:
			change.Origin = gate.Upkeep
		default:
		}
		if answer := g.Admit(m, change); answer == gate.Admitted {
			d.Remove(r, m, m.Outgoing, removalCauses[m.Outgoing])
		} else if answer == gate.TooFewServe {
			blocked++
		}
	}
	if blocked > 0 {
		d.Add(g.ExplainFloor(reason.Count(blocked, "machine")+" still to be removed", "another machine is available"))
	}
	return d
}
