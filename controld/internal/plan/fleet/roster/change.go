package roster

import (
	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
)

// These say how far the fleet's current change has come on one machine. A change
// is a new revision, a Secret's new value or an order to converge.

// LacksChange machines need a new instance or an update.
func (m *Member) LacksChange() bool { return m.Counted() && (m.NeedsNewInstance || m.NeedsUpdate) }

// AwaitsRollout machines lack the change, and the rollout can give it to them.
func (m *Member) AwaitsRollout() bool {
	return m.Counted() && (m.RolloutReplaces || m.NeedsUpdate && !m.Spec.Standby && !m.TooOld && (!m.Silent() || m.Returning()))
}

// IllBeforeChange machines are unhealthy, and the change has not reached them or has found them so.
func (m *Member) IllBeforeChange() bool {
	if m.Ready() || !m.Counted() || m.Status.BrokenAt != nil || !lifecycle.Unhealthy(m.Machine) {
		return false
	}
	return m.LacksChange() || !m.Updating() && m.Status.ReadyRevision != orders.Revision(m.Machine)
}

// HasTemplate machines are ordered to run the current template, whatever values their Secrets have.
func (m *Member) HasTemplate() bool {
	return m.Counted() && !m.NeedsNewInstance && m.Status.Revision.InPlace == m.Domain.Target.Hashes.InPlace
}

// Current machines are ordered to run the current template, with its Secrets' newest values.
func (m *Member) Current() bool { return m.Counted() && !m.NeedsNewInstance && !m.NeedsUpdate }

// HasChange machines have all that the rollout will give them, even if that leaves them on an earlier template.
func (m *Member) HasChange() bool { return m.Current() || m.Counted() && m.RanOnOldTemplate }

// UpToDate machines are current, and their update is over.
func (m *Member) UpToDate() bool { return m.Current() && !m.facts().turn }

// AvailableAndCurrent machines show that the change works.
func (m *Member) AvailableAndCurrent() bool { return m.Available && m.UpToDate() }

// CouldTestChange machines would test the whole change if they took it.
func (m *Member) CouldTestChange() bool {
	return m.Domain.Changed && (!m.NeedsNewInstance || !m.Domain.templateOnTrial)
}

// TestsChange machines have the change, or are starting with it, and can show whether it works.
func (m *Member) TestsChange() bool {
	return m.CouldTestChange() && m.HasChange() && !m.Spec.Standby && (m.Ready() || m.Updating() || !m.Started() && !m.Pinned())
}

// UpdateFailed machines have failed to apply the change, and are not about to be replaced or given another.
func (m *Member) UpdateFailed() bool {
	return m.facts().turn && m.Status.Update.Failed && m.Counted() && !m.NeedsUpdate && !m.dueForReplacement()
}

// dueForReplacement machines are replaced before any change reaches them, so how their last turn went no longer matters.
func (m *Member) dueForReplacement() bool {
	return m.RolloutReplaces || (m.NeedsNewInstance || m.NeedsUpdate) && m.Status.Replace || !m.Domain.Listed && !m.Pinned()
}

// Settled machines have the change, and nothing else is to be done to them.
func (m *Member) Settled() bool {
	ordered := m.Status.Replace || m.Status.Converge != nil && m.Spec.Converges()
	return m.AvailableAndCurrent() && !ordered && !m.InOldBalancer() && !m.SlotMismatch && m.Chore == "" && !m.InUpkeep() && !m.facts().unwritten
}
