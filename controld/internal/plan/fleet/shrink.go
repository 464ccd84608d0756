package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var removalCauses = map[string]string{
	string(reason.Rollout):   "it runs an earlier revision",
	string(reason.Replace):   "an operator asked for its replacement",
	string(reason.Rebalance): "its failure domain holds more than its share",
	string(reason.ScaleDown): "there are more machines than replicas",
}

// missed ranks a machine by how much its loss would matter.
func (m *member) missed() int {
	switch {
	case m.Status.Instance.ID == 0:
		return 0
	case m.Status.ReadySince == nil:
		return 1
	case !m.available:
		return 2
	case m.stale():
		return 3
	}
	return 4
}

// sortVictims puts the machines that are least missed first. It copies out the
// keys, since reading them from a large fleet's machines is most of a sort's cost.
func (f *fleetPlan) sortVictims(members []*member) {
	type victim struct {
		m                *member
		missed, born, id int64
	}
	victims := make([]victim, len(members))
	for i, m := range members {
		v := victim{m: m, missed: int64(m.missed())}
		if f.spec.DeletePolicy != v1.DeleteRandom { // Names end in random letters.
			v.born, v.id = m.CreationTimestamp.UnixNano(), int64(m.Status.Instance.ID)
		}
		if f.spec.DeletePolicy == v1.DeleteNewest {
			v.born, v.id = -v.born, -v.id
		}
		victims[i] = v
	}
	slices.SortFunc(victims, func(a, b victim) int {
		if order := cmp.Or(cmp.Compare(a.missed, b.missed), cmp.Compare(a.born, b.born), cmp.Compare(a.id, b.id)); order != 0 {
			return order
		}
		return cmp.Compare(a.m.Name, b.m.Name)
	})
	for i, v := range victims {
		members[i] = v.m
	}
}

// markOutgoing chooses the machines that the fleet would be better without.
// The choice is recorded only when a machine is removed.
func (f *fleetPlan) markOutgoing() {
	rollout := f.status.Rollout
	var old []*member
	for _, m := range f.members {
		switch {
		case !m.active():
		case m.Status.Replace:
			m.outgoing = string(reason.Replace)
		case m.pinned():
		case !m.domain.listed:
			m.outgoing = string(reason.Rebalance)
		case !m.outdated || f.held:
		case m.Status.Instance.ID == 0 && f.canary == 0:
			m.outgoing = string(reason.Rollout) // It is only a plan, so even OnDelete drops it.
		case f.rolls() && m.domain.name == rollout.Domain:
			old = append(old, m)
		}
	}
	if f.canary > 0 {
		f.sortVictims(old)
		stale := count(f.members, func(m *member) bool { return m.kept() && m.stale() })
		old = old[:min(len(old), max(0, stale-(f.replicas-f.canary)))]
	}
	for _, m := range old {
		m.outgoing = string(reason.Rollout)
	}

	lacking := slices.ContainsFunc(f.domains, func(d *domain) bool { return count(d.members, (*member).active) < d.want })
	for _, d := range f.domains {
		surplus := count(d.members, (*member).kept) - d.want
		if rollout.HeldSurge != nil && d.name == rollout.Domain && f.replicas > 0 && slices.ContainsFunc(d.members, (*member).stale) {
			surplus -= int(*rollout.HeldSurge)
		}
		if surplus <= 0 {
			continue
		}
		cause := string(reason.ScaleDown)
		if rollout.Rebalancing = rollout.Rebalancing || lacking; rollout.Rebalancing {
			cause = string(reason.Rebalance)
		}
		candidates := filter(d.members, func(m *member) bool { return m.kept() && !m.pinned() })
		f.sortVictims(candidates)
		for _, m := range candidates[:min(surplus, len(candidates))] {
			m.outgoing = cause
		}
		if stuck := surplus - len(candidates); stuck > 0 {
			f.Trouble(reason.Protected, fmt.Sprintf("%s too many, but protected, in standby or awaiting an agent", explain.Count(stuck, "machine")),
				"you unprotect, activate, release or delete them")
		}
	}
}

// shrink removes as many outgoing machines as the budget allows.
func (f *fleetPlan) shrink() {
	if f.status.Rollout == nil {
		return
	}
	f.markOutgoing()
	outgoing := filter(f.members, func(m *member) bool { return m.outgoing != "" })
	if len(outgoing) == 0 {
		return
	}
	heads := f.headcount()
	// Machines that stay but do not serve yet may never do so. Counting them out
	// keeps old machines that are briefly unready from going while the new are broken.
	viable := len(outgoing) + count(f.members, func(m *member) bool { return m.kept() && f.serves(m) })
	if viable > f.replicas-f.budget.Unavailable || slices.ContainsFunc(outgoing, f.dispensable) {
		f.sortVictims(outgoing)
	}
	blocked, needed := 0, 0
	for _, m := range outgoing {
		floor := f.replicas - f.budget.Unavailable
		if m.outgoing != string(reason.Rollout) && f.budget.Surge > 0 {
			floor = f.replicas // Nothing is gained by going short, so create first.
		}
		if !f.dispensable(m) && (viable <= floor || !heads.allows(m, floor)) {
			blocked, needed = blocked+1, floor
			continue
		}
		if !f.hasRoom() {
			return
		}
		viable--
		heads.serving = heads.without(m)
		f.remove(m, m.outgoing, removalCauses[m.outgoing])
	}
	if blocked > 0 {
		heads.wait(explain.Count(blocked, "machine")+" still to go", needed, "another machine is available")
	}
}

// dispensable machines can go whatever the budget: they serve nobody.
func (f *fleetPlan) dispensable(m *member) bool {
	return !m.started() || m.outgoing == string(reason.ScaleDown) && m.Status.ReadySince == nil
}
