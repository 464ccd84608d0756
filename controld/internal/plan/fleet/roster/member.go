package roster

import (
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Member is a machine with what this pass has worked out about it.
type Member struct {
	*v1.Machine
	Domain *Domain
	// Available machines have been Ready, and in their NodeBalancers, for minReadySeconds.
	Available bool
	// StandIn machines serve while others are drained. No revision applies to them.
	StandIn bool

	// NeedsNewInstance is true if it cannot get the current revision in place. RolloutReplaces is true if the rollout will replace it for that.
	NeedsNewInstance, RolloutReplaces bool
	// NeedsUpdate is true if it is to change in place, and TooOld if its agent would ignore part of that change.
	NeedsUpdate, TooOld bool
	// RanOnOldTemplate machines keep an earlier template, and have taken a Secret's new value or an order to converge.
	RanOnOldTemplate bool
	// SlotMismatch is true if its slot is beyond replicas, or its volumes are to change.
	SlotMismatch bool
	// ScaledIn machines were chosen by the autoscaler when it lowered replicas.
	ScaledIn bool

	// Chore is the upkeep that it gets as soon as the gate allows.
	Chore v1.Chore
	// Outgoing is why it is removed as soon as the gate allows.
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

// Active machines have not failed, and are not being removed.
func (m *Member) Active() bool { return m.facts().active }

// Counted machines are active, and are among the replicas.
func (m *Member) Counted() bool { return m.Active() && !m.StandIn }

// Kept machines are counted, and are not outgoing.
func (m *Member) Kept() bool { return m.Counted() && m.Outgoing == "" }

// Started machines have been Ready at least once.
func (m *Member) Started() bool { return m.facts().started }

// Ready machines pass their checks.
func (m *Member) Ready() bool { return m.facts().ready }

// Silent machines have an agent that is on record as unheard.
func (m *Member) Silent() bool { return !m.Ready() && lifecycle.Silent(m.Machine) }

// Pinned machines are never removed automatically.
func (m *Member) Pinned() bool { return m.facts().pinned }

// InOldBalancer machines have yet to leave a NodeBalancer that their spec has dropped.
func (m *Member) InOldBalancer() bool { return m.facts().inOldBalancer }

// InUpkeep machines are in their turn for a chore, such as a reboot.
func (m *Member) InUpkeep() bool { return m.facts().inUpkeep }

// Returning machines served until their turn of upkeep, and are expected back from it.
func (m *Member) Returning() bool {
	return m.InUpkeep() && !m.Status.Upkeep.Turn.CatchUp && !reason.Has(m.Status.Waiting, reason.RebootOverdue)
}

// Updating machines are in their turn for a change in place, and would otherwise serve.
func (m *Member) Updating() bool {
	abandoned := m.dueForReplacement() || m.NeedsUpdate && m.Silent()
	return m.facts().turn && !m.Status.Update.CatchUp && m.Active() && !m.Spec.Standby && !abandoned
}
