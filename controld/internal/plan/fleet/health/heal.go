package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// MaxFailedRounds is how many tries in a row may fail before creates stop.
const MaxFailedRounds = 4

// Healing is which machines are failed or replaced.
type Healing struct {
	roster.Decision
	FailedStarts *v1.FailedStarts
	Relapses     *v1.Relapses
	// Failed are the machines that this pass found will never start.
	Failed roster.Members
}

// Heal removes machines that are gone or never started, and, if it may
// replace, those that stay unhealthy. It leaves the suspects alone.
func Heal(r *roster.Roster, mayReplace bool, suspects roster.Members) Healing {
	h, spec := Healing{FailedStarts: r.Status.FailedStarts, Relapses: r.Status.Relapses}, &r.Spec.Health
	for _, m := range r.Members {
		s := &m.Status
		if h.FailedStarts != nil && m.Started() && s.StartedAt.After(h.FailedStarts.LastAt.Time) {
			h.FailedStarts = nil
		}
		switch {
		case m.Ready() || s.Removal != nil || s.Failure != nil || !h.HasRoom(r):
		case s.Instance.Gone && m.Spec.Protected:
		case s.Instance.Gone:
			if !m.Started() {
				h.countFailure(r, m, "the instance vanished before it was Ready")
			} else {
				h.countRelapse(m.Machine, r.Now)
			}
			h.Remove(r, m, reason.InstanceGone, "its instance no longer exists")
		case !m.Started():
			h.timeStart(r, m)
		case lifecycle.AwaitsMending(m.Machine):
		case mayReplace && lifecycle.Unhealthy(m.Machine) && lifecycle.WhyNotReplaced(m.Machine, spec) == "" && !slices.Contains(suspects, m):
			if v := Judge(r.World, m.Machine, r.Owner); h.Passed(r.Now, v.Due) && v.Replace {
				h.countRelapse(m.Machine, r.Now)
				h.Remove(r, m, reason.Unhealthy, fmt.Sprintf("it has been unhealthy for replaceAfter (%s): %s", spec.ReplaceAfter, lifecycle.Condition(s.Conditions, v1.ConditionReady).Message))
			}
		}
	}
	return h
}

// timeStart fails a machine whose user data has failed, or whose instance has had its startupTimeout.
// The deadline is stored, but a new leader first gives the agent time to be heard.
func (h *Healing) timeStart(r *roster.Roster, m *roster.Member) {
	found, timeout := m.Status.Instance.FoundAt, r.Spec.Health.StartupTimeout
	ready := lifecycle.Condition(m.Status.Conditions, v1.ConditionReady)
	why := ready.Message
	switch {
	case found == nil || m.Pinned() || reason.AgentTooOld.Is(ready.Reason): // Its successor would have the same agent.
		return
	case reason.Withheld.Is(ready.Reason): // What it waits for has its own timeout.
		return
	case reason.UserDataFailed.Is(ready.Reason):
	case h.Passed(r.Now, plan.Latest(lifecycle.StartDeadline(m.Machine, &r.Spec.Health), r.WatchedSince(m.Machine).Add(r.Silence()))):
		why = fmt.Sprintf("not Ready within startupTimeout (%s): %s", timeout, why)
	default:
		return
	}
	if m.Status.Agent == nil {
		why += ". " + reason.EnrolAdvice
	}
	failed := new(*m.Machine)
	failed.Status.Failure = &v1.Failure{Reason: string(reason.FailedStart), Message: why, At: metav1.NewMicroTime(r.Now)}
	h.Put(m, failed)
	h.Warn(m, reason.FailedStart, "%s", why)
	h.countFailure(r, m, why)
}

// countFailure counts machines that started together once, so that one bad
// minute at a package mirror does not stop a large fleet for good.
func (h *Healing) countFailure(r *roster.Roster, m *roster.Member, why string) {
	if h.Failed = append(h.Failed, m); m.Domain.Spill != nil && r.StartsElsewhere(m) {
		return // A try of a region that has failed before says nothing of the fleet.
	}
	last := h.FailedStarts
	if last != nil && m.Status.Instance.FoundAt.Time.Before(last.LastAt.Time) {
		return
	}
	h.FailedStarts = &v1.FailedStarts{Rounds: 1, LastAt: metav1.NewMicroTime(r.Now), Message: why}
	if last != nil {
		h.FailedStarts.Rounds += last.Rounds
	}
}

// ClearFailed removes failed starts, but for the newest few that keepFailed spares.
func ClearFailed(r *roster.Roster) (d roster.Decision) {
	keep := r.Spec.Health.KeepFailed
	failed := r.Members.Filter(func(m *roster.Member) bool {
		return m.Status.Failure != nil && m.Status.Removal == nil && !m.Spec.Protected
	})
	slices.SortFunc(failed, func(a, b *roster.Member) int {
		return cmp.Or(b.Status.Failure.At.Compare(a.Status.Failure.At.Time), cmp.Compare(a.Name, b.Name))
	})
	for i, m := range failed {
		if i >= int(keep.Count) || m.Status.Instance.Gone || d.Passed(r.Now, m.Status.Failure.At.Add(keep.For.Std())) {
			d.Remove(r, m, reason.FailedStart, "it never became Ready")
		}
	}
	return d
}

// StartAllowance returns how many machines may be created now, given those that failed.
func StartAllowance(r *roster.Roster, wanted int) (allowed int, notes plan.Notes) {
	failed := r.Status.FailedStarts
	if failed == nil {
		return afterVanishing(r, wanted)
	}
	if failed.Rounds >= MaxFailedRounds {
		return 0, notes // The rollout's stop explains this one.
	}
	retryAt := failed.LastAt.Add(r.Spec.Health.StartupTimeout.Std() / 10 * time.Duration(1<<(failed.Rounds-1)))
	trying := r.Members.Any(func(m *roster.Member) bool { return m.Active() && !m.Started() && !m.Pinned() })
	if trying || !notes.Passed(r.Now, retryAt) {
		notes.Trouble(reason.CreatesSlowed, fmt.Sprintf("%s of new machines failed to start; the last failure: %s", reason.Count(int(failed.Rounds), "round"), failed.Message),
			"a machine becomes Ready; Skein tries one at a time, and the next no sooner than "+reason.Clock(retryAt))
		return 0, notes
	}
	return 1, notes
}
