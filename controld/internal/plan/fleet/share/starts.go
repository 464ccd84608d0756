package share

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// This file limits a region that takes creates, and whose machines then do not start.
// A full region refuses at once and for nothing. Here a try is billed and holds the
// surge for a whole startupTimeout, so the region gets one only while the pool is at rest.

// regionAtFault reports whether a machine that failed to start would have fared better in another region.
func regionAtFault(r *roster.Roster, failed *roster.Member) bool {
	d := failed.Domain
	if d.Spill == nil && startedSince(d, failed.Status.Instance.FoundAt.Time) {
		return false
	}
	// A fleet too small to have tried another region, and with nothing to lose, finds out by trying one.
	untried := func(other *roster.Domain) bool { return other != d && other.Spill == nil && len(other.Members) == 0 }
	return r.StartsElsewhere(failed) || !r.Members.Any((*roster.Member).Started) && slices.ContainsFunc(r.Listed(), untried)
}

func startedSince(d *roster.Domain, t time.Time) bool {
	return d.Members.Any(func(m *roster.Member) bool { return m.Started() && m.Status.StartedAt.After(t) })
}

// close limits the region of a machine that has failed.
func (s *Spilling) close(r *roster.Roster, failed *roster.Member) {
	d, how := failed.Domain, "its instance vanished before it was Ready"
	if f := failed.Status.Failure; f != nil {
		how = f.Message
	}
	s.Spill = &v1.Spill{Since: metav1.NewMicroTime(r.Now), Limit: staying(r, d), Message: failed.Name + ": " + how, FailedStarts: true}
	if d.Spill == nil || !d.Spill.FailedStarts {
		s.Warn(r.Owner, reason.SpillOver, "new machines do not start in %s: %s", d.Name, s.Spill.Message)
	} else {
		s.Spill.Since = d.Spill.Since
	}
	s.putOff(r)
}

// putOff doubles the pause before each try. Without surge a try would cost a working machine, so it needs an operator's word.
func (s *Spilling) putOff(r *roster.Roster) {
	if s.Spill.RetryAt = (metav1.MicroTime{}); r.Budget.Surge > 0 {
		pause := r.Spec.Health.StartupTimeout.Std()
		s.Spill.RetryAt = metav1.NewMicroTime(r.Now.Add(min(30*pause, max(pause, r.Now.Sub(s.Spill.Since.Time)))))
		s.WakeBy(s.Spill.RetryAt.Time)
	}
}

// staying counts the machines that the region keeps.
func staying(r *roster.Roster, d *roster.Domain) int32 {
	halted := r.Status.Rollout != nil && r.Status.Rollout.HeldSurge != nil || lifecycle.IsTrue(r.Status.Conditions, v1.ConditionPaused)
	return int32(d.Members.Count(func(m *roster.Member) bool {
		return m.Counted() && (m.Pinned() || m.Started() && !leaving(m, r.Rolls() && !halted))
	}))
}

// watchStarts keeps the limit at what the region has, and one more for a try.
func (s *Spilling) watchStarts(r *roster.Roster, d *roster.Domain) {
	s.Spill = new(*d.Spill)
	s.Spill.Limit = staying(r, d)
	hasShare, retryAt := s.Spill.Limit >= r.Stored(d).Share, s.Spill.RetryAt.Time
	atRest := r.Members.Count(func(m *roster.Member) bool { return m.Counted() && m.Started() }) >= r.Replicas-tryCost(r, d) &&
		!r.Members.Any(func(m *roster.Member) bool {
			return m.AwaitsRollout() || m.Active() && (m.StandIn || m.Updating() || m.Chore != "" || m.Status.Replace)
		})
	switch {
	case startedSince(d, s.Spill.Since.Time):
		s.Spill = nil
		s.Note(r.Owner, reason.SpillEnded, "new machines start in %s again", d.Name)
	case !atRest:
		if d.Spill.Limit > s.Spill.Limit && d.Members.Any(func(m *roster.Member) bool { return m.Counted() && !m.Started() }) {
			s.putOff(r) // The try gives way.
		}
	case hasShare && s.Passed(r.Now, s.Spill.Since.Add(r.Spec.Health.StartupTimeout.Std())):
		s.Spill = nil
		s.Note(r.Owner, reason.SpillEnded, "%s has its share of the machines", d.Name)
	case !hasShare && !retryAt.IsZero() && s.Passed(r.Now, retryAt):
		s.Spill.Limit++
	}
}

// tryCost is the machine that a pool without surge has given up for a try that is under way.
func tryCost(r *roster.Roster, d *roster.Domain) int {
	if r.Budget.Surge == 0 && !d.Spill.RetryAt.IsZero() {
		return 1
	}
	return 0
}

// cause says why a region is limited, and what ends that.
func cause(region string, s *v1.Spill) (why, until string) {
	switch why = "new machines do not start in " + region; {
	case !s.FailedStarts:
		return region + " has no capacity", "the region has capacity again; machines then move back one at a time"
	case s.RetryAt.IsZero():
		return why, "you run `skein rollout resume`, which deletes a machine elsewhere to try one there, since maxSurge is 0"
	}
	return why, "one starts there; the next try is no sooner than " + reason.Clock(s.RetryAt.Time) + ", or when you run `skein rollout resume`"
}
