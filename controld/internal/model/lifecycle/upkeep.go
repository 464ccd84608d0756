package lifecycle

import (
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// InUpkeep reports whether a machine is in a turn of upkeep.
func InUpkeep(m *v1.Machine) bool { return m.Status.Upkeep.Turn != nil && Active(m) }

// DrainedForUpkeep reports whether a machine is out of service for a chore, and has yet to come back.
func DrainedForUpkeep(m *v1.Machine) bool {
	t := m.Status.Upkeep.Turn
	return InUpkeep(m) && t.Chore.Drains() && t.BackAt == nil
}

// StaysDrained reports whether a machine that is kept has a cause, beside upkeep, to be drained.
func StaysDrained(m *v1.Machine) bool {
	u := m.Status.Update
	return m.Spec.Standby || u != nil && u.DrainFirst && !u.Applied
}

// DownForUpkeep reports whether upkeep explains a machine's silence or its failing
// checks. Healing it would let the same reboot loose on the next machine.
func DownForUpkeep(m *v1.Machine) bool {
	t := m.Status.Upkeep.Turn
	return InUpkeep(m) && (!t.Chore.Drains() || t.AskedAt != nil)
}

// ExpiresAt returns when a machine is due for replacement, or false if it never is.
func ExpiresAt(m *v1.Machine, u v1.Upkeep) (time.Time, bool) {
	return m.CreationTimestamp.Add(u.MaxLifetime.Std()), u.MaxLifetime > 0 && Active(m) && !StandIn(m)
}

// BeginTurn returns a copy of m that is in a turn of upkeep, which uses up any order for it.
func BeginTurn(m *v1.Machine, turn v1.UpkeepTurn, now time.Time) *v1.Machine {
	m = new(*m)
	u := &m.Status.Upkeep
	turn.Since.Time, u.Turn = now, &turn
	*u.Order(turn.Chore) = false
	return m
}
