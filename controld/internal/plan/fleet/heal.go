package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/health"
	"github.com/skein-fleet/skein/controld/internal/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// maxFailedRounds is how many tries in a row may fail before creates stop.
const maxFailedRounds = 4

// heal gives up on machines that are gone, never started, or stay unhealthy.
func (f *fleetPlan) heal() {
	spec := &f.spec.Health
	mayReplace := f.brake()
	for _, m := range f.members {
		s := &m.Status
		if failed := f.status.FailedStarts; failed != nil && m.started() && s.StartedAt.After(failed.LastAt.Time) {
			f.status.FailedStarts = nil
		}
		switch {
		case s.ReadySince != nil || s.Removal != nil || s.Failure != nil || !f.hasRoom():
		case s.Instance.Gone:
			if !m.Spec.Protected {
				if !m.started() {
					f.countFailure(m, "the instance vanished before it was Ready")
				}
				f.remove(m, string(reason.InstanceGone), "its instance no longer exists")
			}
		case !m.started():
			f.timeStart(m)
		case mayReplace && lifecycle.Unhealthy(m.Machine) && health.Spared(m.Machine, spec) == "":
			v := health.Judge(f.World, m.Machine, f.ref, spec)
			if f.Passed(f.Now, v.Due) && v.Condemned {
				f.remove(m, "Unhealthy", fmt.Sprintf("%s, for replaceAfter (%s)", lifecycle.Condition(s.Conditions, v1.ConditionReady).Message, spec.ReplaceAfter))
			}
		}
	}
	f.clearFailed()
}

// brake stops replacement when so many machines look unhealthy that the fault
// is more likely ours than theirs. It reports whether this pass may replace.
func (f *fleetPlan) brake() bool {
	limit := f.spec.Health.MaxUnhealthy
	sick := count(f.members, func(m *member) bool { return lifecycle.Unhealthy(m.Machine) })
	size := count(f.members, func(m *member) bool { return m.active() || lifecycle.Unhealthy(m.Machine) })
	allowed := max(1, scaled(limit, size, false))
	silentAllowed := max(1, scaled(limit, f.Enrolled, false))
	if limit.Type == intstr.Int {
		silentAllowed = max(allowed, allowed*f.Enrolled/max(1, size))
	}
	suspect := sick > 0 || slices.ContainsFunc(f.members, func(m *member) bool { return m.Status.ReadySince == nil && lifecycle.Silent(m.Machine) })
	f.Watchful = f.Watchful || suspect

	var why string
	if sick > allowed {
		why = fmt.Sprintf("%d of %d machines are unhealthy, and maxUnhealthy (%s) allows %d", sick, size, limit, allowed)
	} else if suspect && f.Silent > silentAllowed {
		why = fmt.Sprintf("%d of the cluster's %d agents are silent, and maxUnhealthy (%s) allows %d", f.Silent, f.Enrolled, limit, silentAllowed)
	}
	was := lifecycle.IsTrue(f.status.Conditions, v1.ConditionReplacementStopped)
	if why == "" {
		if was {
			f.Note(f.owner, "ReplacementResumed", "enough machines are back; every replaceAfter timer starts over")
		}
		f.set(v1.ConditionReplacementStopped, false, "WithinLimit", "")
		return !was
	}
	if !was {
		f.Warn(f.owner, v1.ConditionReplacementStopped, "%s", why)
	}
	f.set(v1.ConditionReplacementStopped, true, "TooManyUnhealthy", why)
	f.Trouble(reason.ReplacementStopped, why, "enough of them recover, you raise health.maxUnhealthy, or you delete the dead ones with --force")
	return false
}

// timeStart fails a machine whose instance has had its startupTimeout. The
// deadline is stored, but a new leader first gives the agent time to be heard.
func (f *fleetPlan) timeStart(m *member) {
	found := m.Status.Instance.FoundAt
	timeout := f.spec.Health.StartupTimeout
	if found == nil || m.pinned() || !f.Passed(f.Now, plan.Latest(found.Add(timeout.Std()), f.Since.Add(f.Silence()))) {
		return
	}
	why := fmt.Sprintf("not Ready within startupTimeout (%s): %s", timeout, lifecycle.Condition(m.Status.Conditions, v1.ConditionReady).Message)
	if m.Status.Agent == nil {
		why += ". " + explain.EnrolAdvice
	}
	failed := new(*m.Machine)
	failed.Status.Failure = &v1.Failure{Reason: string(reason.FailedStart), Message: why, At: metav1.NewMicroTime(f.Now)}
	f.store(m, failed)
	f.Warn(m, reason.FailedStart, "%s", why)
	f.countFailure(m, why)
}

// countFailure counts machines that started together once, so that one bad
// minute at a package mirror does not stop a large fleet for good.
func (f *fleetPlan) countFailure(m *member, why string) {
	last := f.status.FailedStarts
	if last != nil && m.Status.Instance.FoundAt.Time.Before(last.LastAt.Time) {
		return
	}
	f.status.FailedStarts = &v1.FailedStarts{Rounds: 1, LastAt: metav1.NewMicroTime(f.Now), Message: why}
	if last != nil {
		f.status.FailedStarts.Rounds += last.Rounds
	}
}

// clearFailed removes failed starts, but for the newest few that keepFailed spares.
func (f *fleetPlan) clearFailed() {
	keep := f.spec.Health.KeepFailed
	failed := filter(f.members, func(m *member) bool { return m.Status.Failure != nil && m.Status.Removal == nil && !m.Spec.Protected })
	slices.SortFunc(failed, func(a, b *member) int {
		return cmp.Or(b.Status.Failure.At.Compare(a.Status.Failure.At.Time), cmp.Compare(a.Name, b.Name))
	})
	for i, m := range failed {
		if i >= int(keep.Count) || m.Status.Instance.Gone || f.Passed(f.Now, m.Status.Failure.At.Add(keep.For.Std())) {
			f.remove(m, string(reason.FailedStart), "it never became Ready")
		}
	}
}

// startAllowance returns how many machines may be created now, given those that failed.
func (f *fleetPlan) startAllowance(wanted int) int {
	failed := f.status.FailedStarts
	if failed == nil {
		return wanted
	}
	message := fmt.Sprintf("%s of new machines failed; the last: %s", explain.Count(int(failed.Rounds), "round"), failed.Message)
	if failed.Rounds >= maxFailedRounds {
		return 0 // steer explains this one.
	}
	retryAt := failed.LastAt.Add(f.spec.Health.StartupTimeout.Std() / 10 * time.Duration(1<<(failed.Rounds-1)))
	trying := slices.ContainsFunc(f.members, func(m *member) bool { return m.active() && !m.started() && !m.pinned() })
	if trying || !f.Passed(f.Now, retryAt) {
		f.Trouble(reason.CreatesSlowed, message, "a machine becomes Ready; one is tried at a time, the next no sooner than "+explain.Clock(retryAt))
		return 0
	}
	return 1
}
