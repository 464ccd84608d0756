package roster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Member is a machine with what this pass has worked out about it.
type Member struct {
	*v1.Machine
	Domain    *Domain
	Available bool
	// NeedsNewInstance needs a new instance, and Superseded will get one from the rollout.
	NeedsNewInstance, RolloutReplaces bool
	// NeedsUpdate needs a move in place, which its agent is TooOld to make.
	NeedsUpdate, TooOld bool
	// RanOnOldTemplate keeps an earlier template, and has taken a Secret's value, or an order to converge, that has yet to complete.
	RanOnOldTemplate bool
	// StandIn stands in while others are drained. No revision applies to it.
	StandIn bool
	// SlotMismatch holds a slot that is beyond replicas, or whose volumes are to change.
	SlotMismatch bool
	// ScaledIn was chosen by the autoscaler when it lowered replicas.
	ScaledIn bool
	// Chore is the upkeep that it gets as soon as the gate allows.
	Chore v1.Chore
	// Outgoing is why it goes as soon as the gate allows.
	Outgoing reason.Reason

	known facts
}

// facts are what nearly every decision asks of a record. They are kept in the
// member, since going back to each record is most of a large fleet's pass.
type facts struct {
	of                                                            *v1.Machine
	active, started, ready, pinned, inUpkeep, inOldBalancer, turn bool
	unwritten                                                     bool
}

func (m *Member) facts() *facts {
	if m.known.of != m.Machine {
		m.learn()
	}
	return &m.known
}

func (m *Member) learn() {
	s := &m.Status
	m.known = facts{
		of: m.Machine, active: lifecycle.Active(m.Machine), started: s.StartedAt != nil, ready: s.ReadySince != nil, pinned: lifecycle.Pinned(m.Machine),
		inUpkeep: lifecycle.InUpkeep(m.Machine), inOldBalancer: lifecycle.InOldBalancer(m.Machine), turn: s.Update != nil, unwritten: lifecycle.SecretUnwritten(m.Machine),
	}
}

// Active machines are neither leaving nor given up on.
func (m *Member) Active() bool { return m.facts().active }

// Counted machines are active, and are among the replicas.
func (m *Member) Counted() bool { return m.Active() && !m.StandIn }

// Kept machines are counted, and are to stay.
func (m *Member) Kept() bool { return m.Counted() && m.Outgoing == "" }

// Started machines have been Ready.
func (m *Member) Started() bool { return m.facts().started }

// Ready machines pass their checks.
func (m *Member) Ready() bool { return m.facts().ready }

// Silent machines are on record as unheard.
func (m *Member) Silent() bool { return !m.Ready() && lifecycle.Silent(m.Machine) }

// Pinned machines are never removed automatically.
func (m *Member) Pinned() bool { return m.facts().pinned }

// LacksChange machines are outdated or behind.
func (m *Member) LacksChange() bool { return m.Counted() && (m.NeedsNewInstance || m.NeedsUpdate) }

// OnTarget machines are ordered to run the current revision.
func (m *Member) OnTarget() bool { return m.Counted() && !m.NeedsNewInstance && !m.NeedsUpdate }

// HasChange machines have all that the rollout will give them.
func (m *Member) HasChange() bool { return m.OnTarget() || m.Counted() && m.RanOnOldTemplate }

// HasTemplate machines are ordered to run the current template, whatever values their Secrets have.
func (m *Member) HasTemplate() bool {
	return m.Counted() && !m.NeedsNewInstance && m.Status.Revision.InPlace == m.Domain.Target.Hashes.InPlace
}

// UpToDate machines are on target, and their turn is over.
func (m *Member) UpToDate() bool { return m.OnTarget() && !m.facts().turn }

// AvailableAndCurrent machines show that the current revision works.
func (m *Member) AvailableAndCurrent() bool { return m.Available && m.UpToDate() }

// Settled machines have nothing left to do.
func (m *Member) Settled() bool {
	return m.AvailableAndCurrent() && !m.Status.Replace && !m.InOldBalancer() && !m.SlotMismatch && m.Chore == "" && !m.InUpkeep() && !m.ConvergeOrdered() && !m.SecretUnwritten()
}

// TestsChange machines have the change, or are starting with it, and can show whether it works.
func (m *Member) TestsChange() bool {
	return m.CouldTestChange() && m.HasChange() && !m.Spec.Standby && (m.Ready() || m.Updating() || !m.Started() && !m.Pinned())
}

// CouldTestChange machines would speak for the whole change if they took it.
func (m *Member) CouldTestChange() bool {
	return m.Domain.Changed && (!m.NeedsNewInstance || !m.Domain.templateOnTrial)
}

// ConvergeOrdered machines have an operator's order to apply their bundle again.
func (m *Member) ConvergeOrdered() bool {
	return m.Status.Converge != nil && m.Active() && m.Spec.Config != nil
}

// SecretUnwritten machines cannot write a Secret's file.
func (m *Member) SecretUnwritten() bool { return m.facts().unwritten }

// InUpkeep machines are in a turn of upkeep.
func (m *Member) InUpkeep() bool { return m.facts().inUpkeep }

// InOldBalancer reports whether it has yet to leave a NodeBalancer that its spec has dropped.
func (m *Member) InOldBalancer() bool { return m.facts().inOldBalancer }

// AwaitsRollout machines are stale, and the rollout can reach them.
func (m *Member) AwaitsRollout() bool {
	return m.Counted() && (m.RolloutReplaces || m.NeedsUpdate && !m.Spec.Standby && !m.TooOld && !m.Silent())
}

// DueForReplacement machines are to be replaced, and no change will reach them first, so how their last turn went no longer matters.
func (m *Member) DueForReplacement() bool {
	return m.RolloutReplaces || (m.NeedsNewInstance || m.NeedsUpdate) && m.Status.Replace || !m.Domain.Listed && !m.Pinned()
}

// Updating machines are being changed while they would otherwise serve.
func (m *Member) Updating() bool {
	abandoned := m.DueForReplacement() || m.NeedsUpdate && m.Silent()
	return m.facts().turn && !m.Status.Update.CatchUp && m.Active() && !m.Spec.Standby && !abandoned
}

// Members is a list of machines.
type Members []*Member

// Count returns how many match.
func (ms Members) Count(matches func(*Member) bool) (n int) {
	for _, m := range ms {
		if matches(m) {
			n++
		}
	}
	return n
}

// Any reports whether one matches.
func (ms Members) Any(matches func(*Member) bool) bool { return slices.ContainsFunc(ms, matches) }

// Filter returns those that match.
func (ms Members) Filter(matches func(*Member) bool) (found Members) {
	for i, m := range ms {
		if matches(m) {
			if found == nil {
				found = make(Members, 0, len(ms)-i)
			}
			found = append(found, m)
		}
	}
	return found
}

// Names lists the first few.
func (ms Members) Names() string {
	const shown = 5
	var names []string
	for _, m := range ms[:min(shown, len(ms))] {
		names = append(names, m.Name)
	}
	if more := len(ms) - shown; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}

// missed ranks a machine by how much its loss would matter.
func (m *Member) missed() int64 {
	switch {
	case m.Status.Instance.ID == 0:
		return 0
	case !m.Ready():
		return 1
	case m.ScaledIn:
		return 2
	case !m.Available:
		return 3
	case m.LacksChange():
		return 4
	}
	return 5
}

// SortForRemoval puts the machines that are least missed first. It copies out the
// keys, since reading them from a large fleet's machines is most of a sort's cost.
func (ms Members) SortForRemoval(policy v1.DeletePolicy) {
	type keyed struct {
		m                *Member
		missed, born, id int64
	}
	// A fleet's machines all have slots, or none has.
	keys, slotted := make([]keyed, len(ms)), len(ms) > 0 && ms[0].Ordinal() >= 0
	for i, m := range ms {
		k := keyed{m: m, missed: m.missed()}
		if policy != v1.DeleteRandom { // Names end in random letters.
			k.born, k.id = m.CreationTimestamp.UnixNano(), int64(m.Status.Instance.ID)
		}
		if policy == v1.DeleteNewest {
			k.born, k.id = -k.born, -k.id
		}
		if slotted {
			k.born = -int64(m.Ordinal())
		}
		keys[i] = k
	}
	slices.SortFunc(keys, func(a, b keyed) int {
		switch {
		case a.missed != b.missed:
			return cmp.Compare(a.missed, b.missed)
		case a.born != b.born:
			return cmp.Compare(a.born, b.born)
		case a.id != b.id:
			return cmp.Compare(a.id, b.id)
		}
		return cmp.Compare(a.m.Name, b.m.Name)
	})
	for i, k := range keys {
		ms[i] = k.m
	}
}
