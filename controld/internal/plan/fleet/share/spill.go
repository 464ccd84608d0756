package share

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Spilling is one region's limit, and the creates that are withdrawn from it.
type Spilling struct {
	roster.Decision
	// Spill is nil if the region has no limit.
	Spill *v1.Spill
}

// SpillOver limits a region that is out of capacity, or whose new machines have just
// failed, to the machines that it has. It lifts the limit one machine at a time.
func SpillOver(r *roster.Roster, d *roster.Domain, failed roster.Members) (s Spilling) {
	listed := r.Listed()
	if len(listed) == 1 {
		return s
	}
	s.Spill = d.Spill
	elsewhere := slices.ContainsFunc(listed, func(other *roster.Domain) bool { return other != d && other.Spill == nil })
	if refusal := s.withdrawRefused(r, d, elsewhere); refusal != nil {
		s.limit(r, d, refusal)
	} else if m, found := each.Find(failed, func(m *roster.Member) bool { return m.Domain == d }); found && regionAtFault(r, m) {
		s.close(r, m)
	} else if d.Spill != nil && d.Spill.FailedStarts {
		s.watchStarts(r, d)
	} else if d.Spill != nil {
		s.relax(r, d)
	}
	return s
}

// withdrawRefused returns the refusal if the region is turning machines away,
// and withdraws those that certainly do not exist.
func (s *Spilling) withdrawRefused(r *roster.Roster, d *roster.Domain, elsewhere bool) (refusal *cloud.Error) {
	for _, m := range d.Members {
		if m.Status.Instance.ID != 0 || !m.Counted() { // A stand-in would only be made here again.
			continue
		}
		err := r.Refusals[m.Labels[v1.LabelSet]].Err
		if err == nil || err.Fault != cloud.NoCapacity {
			continue
		}
		refusal = err
		// A create with an unknown outcome stays put until searches have found
		// nothing for as long as a start may take.
		seen := r.SeenOf(m.Machine)
		absent := !seen.Busy && (seen.Writes.UnsettledAt.IsZero() || seen.SoughtAt.After(seen.Writes.UnsettledAt.Add(r.Spec.Health.StartupTimeout.Std())))
		if elsewhere && absent && !m.Pinned() && s.HasRoom(r) {
			s.Remove(r, m, reason.SpillOver, d.Name+" has no capacity")
		}
	}
	return refusal
}

func (s *Spilling) limit(r *roster.Roster, d *roster.Domain, refusal *cloud.Error) {
	s.Spill = &v1.Spill{Since: metav1.NewMicroTime(r.Now), Message: refusal.Reason}
	if d.Spill == nil {
		s.Warn(r.Owner, reason.SpillOver, "%s has no capacity: %s", d.Name, refusal.Reason)
	} else {
		s.Spill.Since, s.Spill.RetryAt = d.Spill.Since, d.Spill.RetryAt
	}
	s.Spill.Limit = int32(d.Members.Count(func(m *roster.Member) bool {
		withdrawn := slices.ContainsFunc(s.Edits, func(e roster.Edit) bool { return e.Member == m })
		return m.Counted() && !withdrawn && !leaving(m, r.Rolls())
	}))
	if !s.Spill.RetryAt.After(r.Now) {
		pause := r.Inventory
		if r.Budget.Surge == 0 { // Without surge each try costs a working machine, so tries grow rare.
			pause = min(30*pause, max(pause, r.Now.Sub(s.Spill.Since.Time)))
		}
		s.Spill.RetryAt = metav1.NewMicroTime(r.Now.Add(pause))
	}
	s.WakeBy(s.Spill.RetryAt.Time)
}

func (s *Spilling) relax(r *roster.Roster, d *roster.Domain) {
	limit, due := int(d.Spill.Limit), int(r.Stored(d).Share)
	alsoFull := func(other *roster.Domain) bool { return other != d && other.Spill != nil }
	switch {
	case holds(d) < min(limit, due):
	case limit >= due && slices.ContainsFunc(r.Listed(), alsoFull) && !s.Passed(r.Now, d.Spill.RetryAt.Time):
		// It could at once be given the other's machines, which it has just refused.
	case limit >= due:
		s.Spill = nil
		s.Note(r.Owner, reason.SpillEnded, "%s has its share of the machines again", d.Name)
	case r.Members.Count((*roster.Member).Counted) <= r.Replicas && s.Passed(r.Now, d.Spill.RetryAt.Time):
		s.Spill = new(*d.Spill)
		s.Spill.Limit++
	}
}

// leaving machines are to be replaced. Their places would be filled in their region, and fail again.
func leaving(m *roster.Member, rolls bool) bool {
	return m.NeedsNewInstance && rolls || m.Status.Replace || m.Chore == v1.ChoreExpiry
}

func holds(d *roster.Domain) int {
	return d.Members.Count(func(m *roster.Member) bool { return m.Counted() && m.Started() })
}
