package autoscale

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/internal/autoscale"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// carry writes a decision into the roster's copy of the owner, and reports
// whether that is worth storing. Steps is how long drain steps are known to take.
func carry(r *roster.Roster, d autoscale.Decision, steps time.Duration) (notes plan.Notes, changed bool) {
	was, status, size := r.Status.Autoscale, d.Status(r.Now), max(r.Replicas, d.Size)
	var leaving roster.Members
	if d.Size <= r.Replicas {
		leaving = stillLeaving(r)
	}
	if d.Size < r.Replicas && !d.Hold {
		in := scaleIn(r, d.Size, leaving, steps)
		size, leaving, r.Status.Domains = r.Replicas-in.fewer, append(leaving, in.leaving...), in.domains
	}
	reprieved := r.Members.Any(func(m *roster.Member) bool { return m.ScaledIn && m.Counted() && !slices.Contains(leaving, m) })
	if size == r.Replicas && !reprieved && !news(was, &status) {
		return notes, false
	}
	for _, m := range slices.Concat(leaving, r.Members.Filter(func(m *roster.Member) bool { return m.ScaledIn && m.Status.Removal != nil })) {
		status.Leaving = append(status.Leaving, m.Name)
	}
	r.Status.Autoscale = &status
	if why := missing(&status); why != "" && missing(was) == "" {
		notes.Warn(r.Owner, reason.MetricMissing, "%s", why)
	}
	switch {
	case size > r.Replicas:
		notes.Note(r.Owner, reason.ScaledOut, "%d → %d: %s", r.Replicas, size, d.Why)
	case size > d.Size && size < r.Replicas:
		notes.Note(r.Owner, reason.ScaledIn, "%d → %d, on the way to %d: %s", r.Replicas, size, d.Size, d.Why)
	case size < r.Replicas:
		notes.Note(r.Owner, reason.ScaledIn, "%d → %d: %s", r.Replicas, size, d.Why)
	default:
		return notes, true
	}
	resize(r, size, leaving)
	return notes, true
}

// news reports whether a status says more than that the readings have moved.
func news(was, now *v1.AutoscaleStatus) bool {
	switch {
	case was == nil || was.Desired != now.Desired:
		return true
	case autoscale.Measuring.Is(now.Reason): // Every new leader starts so.
		return false
	}
	same := func(a, b v1.MetricStatus) bool {
		return a.Name == b.Name && a.Target == b.Target && a.Missing == b.Missing && (a.Value == nil) == (b.Value == nil)
	}
	// The hourly write shares its entry with the point of history.
	return !now.At.Truncate(time.Hour).Equal(was.At.Truncate(time.Hour)) || was.Reason != now.Reason || !slices.EqualFunc(was.Metrics, now.Metrics, same)
}

// resize changes replicas without that counting as a rollout's progress.
func resize(r *roster.Roster, size int, leaving roster.Members) {
	r.Spec.Replicas = new(int32(size))
	generation := r.Owner.GetGeneration()
	if r.Owner.SetGeneration(generation + 1); r.Status.ObservedGeneration == generation {
		r.Status.ObservedGeneration++ // An edit would restart progressDeadline.
	}
	if r.Status.Rollout == nil {
		return
	}
	rollout, updated := *r.Status.Rollout, r.Members.Count((*roster.Member).AvailableAndCurrent)-leaving.Count((*roster.Member).AvailableAndCurrent)
	if size < r.Replicas {
		rollout.Updated = int32(max(updated, int(rollout.Updated)+size-r.Replicas))
	} else if r.Members.Any((*roster.Member).AwaitsRollout) && !held(r) && !awaitsCanary(r) {
		rollout.Updated += int32(size - r.Replicas)
	}
	r.Status.Rollout = &rollout
}

// Waits says why a fleet does not have the size that its load calls for.
func Waits(r *roster.Roster) (waits reason.Waits) {
	s := r.Status.Autoscale
	if s == nil || r.Owner.GetDeletionTimestamp() != nil {
		return nil
	}
	if why := missing(s); why != "" {
		waits.Trouble(reason.MetricMissing, why, "the metric can be read again, or you correct or remove it")
	}
	if autoscale.ByCost.Is(s.Reason) {
		waits.Trouble(reason.MaxMonthlyCost, s.Message, "the load falls, or you raise spec.autoscale.maxMonthlyCost")
	}
	if spare := roster.Spare(r.Owner); spare > 0 && missing(s) == "" && *v1.AutoscaleOf(r.Owner).ScaleIn.UseBilledHour {
		waits.Wait(reason.BilledHour, fmt.Sprintf("the fleet has %s more than the %d needed, kept because Linode bills whole hours", reason.Count(spare, "machine"), s.Desired), "each one's hour is nearly over; they stay if the load returns")
	}
	return waits
}

// missing names the first metric that is missing, unless it is only late. S may be nil.
func missing(s *v1.AutoscaleStatus) string {
	if s == nil || autoscale.Measuring.Is(s.Reason) {
		return ""
	}
	if i := slices.IndexFunc(s.Metrics, func(m v1.MetricStatus) bool { return m.Missing != "" }); i >= 0 {
		return s.Metrics[i].Name + ": " + s.Metrics[i].Missing + "; the fleet does not shrink meanwhile"
	}
	return ""
}
