package rollout

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// progress returns the rollout's status, with any advance since the last pass.
func progress(r *roster.Roster) *v1.RolloutStatus {
	s := new(*cmp.Or(r.Status.Rollout, &v1.RolloutStatus{}))
	updated := int32(r.Members.Count(func(m *roster.Member) bool { return m.AvailableAndCurrent() && !m.InOldBalancer() }))
	// Machines learn that they must leave a NodeBalancer only after the edit's own pass has counted them as done.
	if n := r.Members.Count((*roster.Member).InOldBalancer); n > 0 {
		s.Updated = min(s.Updated, int32(len(r.Members)-n))
	}
	if edited := r.Status.ObservedGeneration != r.Owner.GetGeneration(); edited || updated > s.Updated {
		s.ProgressAt, s.Updated = metav1.NewMicroTime(r.Now), updated
		// A stopped rollout waits for its operator. A fleet that was only short of machines does not.
		s.Stalled = s.Stalled && r.Members.Any((*roster.Member).AwaitsRollout)
	}
	return s
}

// timeProgress runs progressDeadline while the rollout has work of its own and
// is free to do it. The time that a machine must be watched for comes on top.
func (c *Course) timeProgress(r *roster.Roster, resting bool, deadline time.Duration) {
	s, working := c.Status, HasWork(r)
	if resting || !working || r.Members.Any((*roster.Member).InUpkeep) || r.Members.Any(func(m *roster.Member) bool { return draining(m) && !scaledIn(r, m) }) {
		s.ProgressAt, s.Stalled = metav1.MicroTime{}, s.Stalled && working
		return
	}
	deadline += lifecycle.MinReady(r.Spec)
	from := r.HearingSince().Add(r.Silence())
	if c.Soaking { // A new leader starts the soak over.
		deadline, from = deadline+SoakTime(r.Owner, r.Settings), from.Add(SoakTime(r.Owner, r.Settings))
	}
	// A deadline that passed while no leader could act starts over.
	if s.ProgressAt.IsZero() || !s.Stalled && s.ProgressAt.Add(deadline).Before(r.HearingSince()) {
		s.ProgressAt = metav1.NewMicroTime(r.Now)
	}
	if c.Passed(r.Now, plan.Latest(s.ProgressAt.Add(deadline), from)) {
		s.Stalled = true
	}
}

// draining reports whether a machine's drain runs, which is progress.
func draining(m *roster.Member) bool {
	s := &m.Status
	running := s.Removal != nil || m.Updating() && s.Drain != nil && s.Drain.AcknowledgedAt == nil
	return running && m.Started() && !reason.Has(s.Waiting, reason.DrainTimedOut)
}

// scaledIn reports whether the autoscaler is removing a machine in the course of a rollout. Nothing takes its place.
func scaledIn(r *roster.Roster, m *roster.Member) bool {
	return m.ScaledIn && m.Status.Removal != nil && r.Members.Any((*roster.Member).AwaitsRollout)
}

// HasWork is false if all that is left is not the rollout's to do: machines that
// an operator holds or will delete, or that fell ill with no change to blame.
func HasWork(r *roster.Roster) bool {
	// Without surge, machines that need an operator or healing can use up the whole budget.
	out := func(m *roster.Member) bool {
		return r.NeedsOperator(m) || !m.Ready() && m.Active() && lifecycle.Unhealthy(m.Machine)
	}
	starved := r.Budget.Surge == 0 && r.Members.Count(out) >= r.Budget.Unavailable
	drains := r.History.Current().Template.Spec.DrainsFirst()
	fresh := len(r.History.Revisions) == 1 && !r.History.Current().Completed
	return r.Members.Count((*roster.Member).Counted) < r.Replicas || r.Members.Any(func(m *roster.Member) bool {
		switch {
		case !m.Active():
			return false
		case m.AwaitsRollout() && (m.RolloutReplaces || m.Available):
			return !starved || !m.RolloutReplaces && !drains
		case m.Updating():
			return true
		case m.Pinned():
			return false
		}
		return !m.Started() || m.Ready() && m.InOldBalancer() || !m.Available && (fresh || m.Ready() && !r.Proven())
	})
}
