package fleet

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/reason"
	"github.com/skein-fleet/skein/controld/internal/revision"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// rolls reports whether outdated machines are replaced without being asked.
func (f *fleetPlan) rolls() bool { return f.strategy.Type == v1.StrategyRollingUpdate }

// movable machines are stale, and are the rollout's to bring up to date.
func (f *fleetPlan) movable(m *member) bool {
	if m.outdated {
		return m.active() && f.rolls() && !m.pinned()
	}
	return m.stale() && !m.Spec.Standby
}

func (f *fleetPlan) settled() bool {
	return len(f.members) == f.replicas && !slices.ContainsFunc(f.members, func(m *member) bool {
		return !m.available || !m.upToDate() || m.Status.Replace
	}) && !slices.ContainsFunc(f.domains, func(d *domain) bool { return len(d.members) != d.want })
}

// steer applies the guard rails: pause, canary, deadline and rollback. It
// reports whether it rolled back, which leaves this pass out of date.
func (f *fleetPlan) steer() bool {
	if f.settled() {
		f.complete()
	} else {
		f.trackProgress()
	}
	resume := "`skein rollout resume " + f.ref.String() + "`"
	spec, rollout := f.owner.RolloutSpec(), f.status.Rollout
	paused := spec != nil && revision.IsSet(spec.Paused)
	atCanary := rollout != nil && f.holdCanary(resume)
	if !atCanary && paused {
		f.set(v1.ConditionPaused, true, "Paused", "an operator paused the rollout")
	} else if !atCanary {
		f.set(v1.ConditionPaused, false, "NotPaused", "")
	}
	if rollout == nil {
		return false
	}
	if paused {
		f.Wait(reason.Paused, "an operator paused the rollout", "you run "+resume)
	}
	f.findStop(paused || atCanary, resume)

	good := revision.LastGood(f.history)
	if f.stopped != nil && f.strategy.AutoRollback && !paused && good != nil && good != f.history.Current() {
		return f.rollBack(good)
	}
	f.held = paused || f.stopped != nil
	if surge := int32(max(0, count(f.members, (*member).active)-f.replicas)); !f.held {
		rollout.HeldSurge = nil
	} else if rollout.HeldSurge == nil || *rollout.HeldSurge > surge {
		rollout.HeldSurge = new(min(surge, int32(f.budget.Surge)))
	}
	f.pickDomain()
	return false
}

func (f *fleetPlan) complete() {
	f.status.Rollout = nil
	if current := f.history.Current(); !current.Completed && f.replicas > 0 {
		f.history = new(*f.history)
		f.history.Revisions = slices.Clone(f.history.Revisions)
		f.history.Current().Completed = true
		state.Histories.Put(f.d, f.history)
		f.Note(f.owner, "RolloutComplete", "every machine runs revision %d", current.Number)
	}
}

func (f *fleetPlan) trackProgress() {
	if f.status.Rollout == nil {
		f.status.Rollout = &v1.RolloutStatus{}
	}
	rollout := new(*f.status.Rollout)
	f.status.Rollout = rollout
	updated := int32(count(f.members, func(m *member) bool { return m.available && m.upToDate() }))
	edited := f.status.ObservedGeneration != f.owner.GetGeneration()
	if updated > rollout.Updated || edited {
		rollout.ProgressAt, rollout.Updated = metav1.NewMicroTime(f.Now), max(updated, rollout.Updated)
		// A stopped rollout waits for its operator. A fleet that was only short of machines does not.
		rollout.Stalled = rollout.Stalled && slices.ContainsFunc(f.members, f.movable)
	}
}

// holdCanary limits the current revision to its canary, and reports whether that is in place.
func (f *fleetPlan) holdCanary(resume string) bool {
	size := int(f.strategy.Canary)
	if size == 0 || size >= f.replicas || f.status.Rollout.CanaryPassed || f.history.Current().Completed || !slices.ContainsFunc(f.members, f.movable) {
		return false
	}
	f.canary = size
	proven := count(f.members, func(m *member) bool { return m.available && m.upToDate() })
	was := lifecycle.Condition(f.status.Conditions, v1.ConditionPaused).Reason == string(reason.CanaryPaused)
	if proven < size || !was && count(f.members, (*member).active) > f.replicas {
		return false
	}
	message := fmt.Sprintf("the canary of %s runs revision %d", explain.Count(size, "machine"), f.status.Revision)
	if !was {
		f.Note(f.owner, reason.CanaryPaused, "%s", message)
	}
	f.set(v1.ConditionPaused, true, string(reason.CanaryPaused), message)
	f.Wait(reason.CanaryPaused, message, "you run "+resume+" or `skein rollout undo "+f.ref.String()+"`")
	return true
}

// findStop sets stopped if the fleet needs an operator to get further.
func (f *fleetPlan) findStop(resting bool, resume string) {
	stop := func(reason, message, until string) {
		f.stopped = &v1.Wait{Reason: reason, Message: message, Until: until, Trouble: true}
	}
	rollout, spec := f.status.Rollout, f.owner.RolloutSpec()
	if spec != nil {
		f.timeProgress(resting, spec.ProgressDeadline.Std())
	}
	failed := slices.IndexFunc(f.members, func(m *member) bool { return m.onTarget() && m.Status.Update != nil && m.Status.Update.Failed })
	switch starts := f.status.FailedStarts; {
	case failed >= 0:
		m := f.members[failed]
		stop("UpdateFailed", m.Name+": "+lifecycle.Condition(m.Status.Conditions, v1.ConditionConfigInSync).Message,
			"you apply a fixed bundle, undo the rollout, or try again with "+resume)
	case starts != nil && starts.Rounds >= maxFailedRounds:
		stop("CreatesStopped", fmt.Sprintf("%d rounds of new machines failed; the last: %s", starts.Rounds, starts.Message),
			"you fix the template, or fix the cause and run "+resume)
	case rollout.Stalled:
		stop("ProgressDeadlineExceeded", fmt.Sprintf("no progress for progressDeadline (%s)", spec.ProgressDeadline),
			"you apply a fixed template, undo the rollout, or run "+resume)
	}
	if f.stopped != nil {
		f.Waits = append(f.Waits, *f.stopped)
	}
}

// timeProgress runs progressDeadline while the rollout has work of its own and
// is free to do it.
func (f *fleetPlan) timeProgress(resting bool, deadline time.Duration) {
	rollout := f.status.Rollout
	draining := slices.ContainsFunc(f.members, func(m *member) bool {
		s := &m.Status
		running := s.Removal != nil || s.Update != nil && s.Drain != nil && s.Drain.AcknowledgedAt == nil
		return running && m.started() && !slices.ContainsFunc(s.Waiting, func(w v1.Wait) bool { return w.Reason == string(reason.DrainTimedOut) })
	})
	switch working := f.hasWork(); {
	case resting || draining || !working:
		rollout.ProgressAt, rollout.Stalled = metav1.MicroTime{}, rollout.Stalled && working
		return
	case rollout.ProgressAt.IsZero():
		rollout.ProgressAt = metav1.NewMicroTime(f.Now)
	}
	if f.Passed(f.Now, plan.Latest(rollout.ProgressAt.Add(deadline), f.Since.Add(f.Silence()))) {
		rollout.Stalled = true
	}
}

// hasWork is false if all that is left is not the rollout's to do: machines that
// an operator holds or will delete, or that fell ill on a proven revision.
func (f *fleetPlan) hasWork() bool {
	proven := f.history.Current().Completed
	return count(f.members, (*member).active) < f.replicas || slices.ContainsFunc(f.members, func(m *member) bool {
		return f.movable(m) || m.active() && !m.pinned() && (m.Status.Update != nil || !m.started() || !m.available && !proven)
	})
}

func (f *fleetPlan) rollBack(good *state.Revision) bool {
	why := fmt.Sprintf("revision %d was rolled back to revision %d: %s", f.status.Revision, good.Number, f.stopped.Message)
	history, owner := new(*f.history), state.CopyOwner(state.OwnerOf(f.d, f.ref))
	if revision.Undo(f.d, owner, history, good, f.Now) != nil {
		return false
	}
	history = new(*history)
	history.RolledBack = why
	state.Histories.Put(f.d, history)
	f.Warn(owner, v1.ConditionRolledBack, "%s", why)
	return true
}

// pickDomain keeps the rollout in one domain until that one is done.
func (f *fleetPlan) pickDomain() {
	rollout := f.status.Rollout
	current := slices.IndexFunc(f.domains, func(d *domain) bool { return d.listed && d.name == rollout.Domain })
	if current >= 0 {
		d := f.domains[current]
		unfinished := slices.ContainsFunc(d.members, func(m *member) bool {
			return f.movable(m) || m.onTarget() && (m.Status.Update != nil || !m.started() && !m.pinned())
		})
		if unfinished || count(d.members, (*member).active) < d.want {
			return
		}
	}
	rollout.Domain = ""
	for _, d := range f.domains {
		if d.listed && slices.ContainsFunc(d.members, f.movable) {
			rollout.Domain = d.name
			return
		}
	}
}

// safeRevision is what a fleet grows with while the current revision is held
// back: one that is known to work, not more of the unproven.
func (f *fleetPlan) safeRevision() *state.Revision {
	current, good := f.history.Current(), revision.LastGood(f.history)
	earlier := slices.ContainsFunc(f.members, func(m *member) bool { return m.stale() && m.started() })
	if good == nil && len(f.history.Revisions) > 1 && earlier {
		good = &f.history.Revisions[len(f.history.Revisions)-2]
	}
	// If all that serves runs the current revision, that is the one known to work.
	if good == nil || good == current || !earlier && slices.ContainsFunc(f.members, func(m *member) bool { return m.available && m.upToDate() }) {
		return current
	}
	safe := *good
	safe.Template.Metadata, safe.Template.Spec.Drain = current.Template.Metadata, current.Template.Spec.Drain
	safe.Template.Spec.ProviderSpec.Value = revision.KeepLive(good.Template.Spec.ProviderSpec.Value, current.Template.Spec.ProviderSpec.Value)
	return &safe
}
