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
		s.limit(r, d, v1.Spill{Message: refusal.Reason})
	} else if m, found := each.Find(failed, func(m *roster.Member) bool { return m.Domain == d }); found && regionAtFault(r, m) {
		s.limit(r, d, v1.Spill{Message: m.Name + ": " + howItFailed(m), FailedStarts: true})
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

// regionAtFault reports whether a machine that failed to start would have fared better in another region.
func regionAtFault(r *roster.Roster, failed *roster.Member) bool {
	d := failed.Domain
	if failed.StandIn || d.Members.Any(func(m *roster.Member) bool {
		return m.Started() && m.Status.StartedAt.After(failed.Status.Instance.FoundAt.Time) && d.Spill == nil
	}) {
		return false
	}
	// A fleet too small to have tried another region, and with nothing to lose, finds out by trying one.
	untried := func(other *roster.Domain) bool { return other != d && other.Spill == nil && len(other.Members) == 0 }
	return r.StartsElsewhere(d) || !r.Members.Any((*roster.Member).Started) && slices.ContainsFunc(r.Listed(), untried)
}

func howItFailed(m *roster.Member) string {
	if f := m.Status.Failure; f != nil {
		return f.Message
	}
	return "its instance vanished before it was Ready"
}

// cause says why a region is limited, and what it must do again.
func cause(region string, s *v1.Spill) (why, until string) {
	if s.FailedStarts {
		return "new machines do not start in " + region, "one starts there; the next try is no sooner than " + reason.Clock(s.RetryAt.Time) + ", or when you run `skein rollout resume`"
	}
	return region + " has no capacity", "the region has capacity again; machines then move back one at a time"
}

func (s *Spilling) limit(r *roster.Roster, d *roster.Domain, spill v1.Spill) {
	s.Spill, spill.Since = &spill, metav1.NewMicroTime(r.Now)
	if d.Spill == nil {
		why, _ := cause(d.Name, s.Spill)
		s.Warn(r.Owner, reason.SpillOver, "%s: %s", why, spill.Message)
	} else {
		s.Spill.Since, s.Spill.RetryAt = d.Spill.Since, d.Spill.RetryAt
	}
	s.Spill.Limit = int32(d.Members.Count(func(m *roster.Member) bool {
		withdrawn := slices.ContainsFunc(s.Edits, func(e roster.Edit) bool { return e.Member == m })
		// The place of one that is to be replaced would be filled here, and refused again.
		leaving := m.NeedsNewInstance && r.Rolls() || m.Status.Replace || m.Chore == v1.ChoreExpiry
		return m.Counted() && !withdrawn && !leaving
	}))
	if !s.Spill.RetryAt.After(r.Now) {
		pause := r.Inventory
		if spill.FailedStarts {
			pause = r.Spec.Health.StartupTimeout.Std()
		}
		// A try that costs a billed instance, or without surge a working machine, grows rare.
		if spill.FailedStarts || r.Budget.Surge == 0 {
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
	case d.Spill.FailedStarts && r.Members.Any(func(m *roster.Member) bool { return m.AwaitsRollout() || m.Active() && !m.Started() && !m.Pinned() }):
		// A try would hold the surge, and the rollout's end, for a whole startupTimeout.
	case r.Members.Count((*roster.Member).Counted) <= r.Replicas && s.Passed(r.Now, d.Spill.RetryAt.Time):
		s.Spill = new(*d.Spill)
		s.Spill.Limit++
	}
}

func holds(d *roster.Domain) int {
	return d.Members.Count(func(m *roster.Member) bool { return m.Counted() && m.Started() })
}
