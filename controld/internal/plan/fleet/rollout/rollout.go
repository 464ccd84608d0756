// Package rollout decides whether a fleet may go on toward its current
// revision: its pause, soak, canary and deadline, its stop, and its end.
package rollout

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/blame"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/health"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/prepare"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/effects"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Course is how far a fleet may go in this pass.
type Course struct {
	plan.Notes
	// Status is nil for a settled fleet.
	Status *v1.RolloutStatus
	// Paused is why the rollout rests, or is empty. Pause says so in words.
	Paused reason.Reason
	Pause  string
	// Stopped is why the fleet will not get further without an operator.
	Stopped *v1.Wait
	// Held is a stop, an operator's pause, or a preparation. Doubt is a failure that may yet become a stop.
	Held, Doubt bool
	// Preparing is true while no machine may serve the change yet. With Withholds, new ones wait with it.
	Preparing, Withholds bool
	// Canary, above zero, is how many machines may run the current revision.
	Canary int
	// Soaking is true while only one machine may have the change.
	Soaking bool
	// Complete is true if every machine that the rollout may touch is done.
	Complete bool
	// Converged is true if the Secrets' values, and the last order to converge, are. That needs no machine on the current template.
	Converged bool
	// RollBack is the revision to return to, if any.
	RollBack *state.Revision
	// RollBackSecrets returns to the values that last rolled out.
	RollBackSecrets bool
}

// Decide applies the guard rails. Braked says whether replacement is stopped.
func Decide(r *roster.Roster, trial blame.Verdict, prep prepare.Verdict, braked bool) (c Course) {
	spec := r.Owner.RolloutSpec()
	paused := spec != nil && revision.IsSet(spec.Paused)
	if paused {
		c.Paused, c.Pause = reason.Paused, "an operator paused the rollout"
	}
	soak := c.soak(r)
	c.Add(prep.Notes)
	if c.Preparing, c.Withholds = prep.Waiting, prep.Withholds; !c.Soaking && !c.Preparing && r.Settled() {
		c.Complete, c.Converged = true, true
		return c
	}
	c.Status, c.Doubt = progress(r), len(trial.Suspects) > 0
	if c.Status.Soak = soak; r.Soaking() && !c.Soaking {
		c.Status.ProgressAt = metav1.NewMicroTime(r.Now)
	}
	c.Status.Blame, c.Status.Preparation = cmp.Or(c.Status.Blame, trial.Blame), prep.Status
	c.Status.AwaitsSince = metav1.NewMicroTime(prep.AwaitsSince)
	c.holdCanary(r)
	if paused {
		c.Wait(reason.Paused, "an operator paused the rollout", "you run "+resume(r))
	}
	if spec != nil {
		// The clock runs only while the rollout is free to move.
		c.timeProgress(r, c.Paused != "" || prep.Resting || prep.Stop != nil || failedAnalysis(c.Status) || c.Doubt || trial.LinodeAtWork || r.LinodeErr != nil, spec.ProgressDeadline.Std())
	}
	c.findStop(r, prep.Stop)
	// After a rollback the same manifest would be a new revision, and so repeat a command that may have half run.
	unknown := c.Stopped != nil && reason.ReleaseUnknown.Is(c.Stopped.Reason)
	if good := revision.LastGood(r.History); c.Stopped != nil && r.Strategy.AutoRollback && !paused && !unknown && good != nil {
		if good != r.History.Current() {
			c.RollBack = good
		}
		c.RollBackSecrets = r.Level >= level.Third && len(revision.Outdated(r.History, r.History.Converged)) > 0
	}
	if c.Stopped != nil || c.Preparing {
		c.Waits = slices.DeleteFunc(c.Waits, func(w v1.Wait) bool { return reason.Soaking.Is(w.Reason) })
	}
	c.Held = paused || c.Stopped != nil || c.Preparing && !c.Withholds
	if surge := int32(max(0, r.Members.Count((*roster.Member).Counted)-r.Replicas)); !c.Held {
		c.Status.HeldSurge = nil
	} else if c.Status.HeldSurge == nil || *c.Status.HeldSurge > surge {
		c.Status.HeldSurge = new(min(surge, int32(r.Budget.Surge)))
	}
	c.Status.Domain = domain(r, c.Status.Domain)
	if c.Stopped == nil && !c.Doubt && !c.Preparing && !c.Soaking && c.Canary == 0 && reachedAll(r, braked) {
		c.Complete = r.ChangeWorks()
		c.Converged = c.Complete || r.Members.Any(func(m *roster.Member) bool { return m.HasChange() && m.Available && m.Status.Update == nil })
	}
	if c.Converged && !c.Complete { // That soak says nothing of the template.
		c.Status.Soak = nil
	}
	return c
}

func resume(r *roster.Roster) string { return "`skein rollout resume " + r.Ref.String() + "`" }

// reachedAll reports whether a change has reached all that it can.
// Machines that were already out of service do not hold that up.
func reachedAll(r *roster.Roster, braked bool) bool {
	unfinished := func(m *roster.Member) bool {
		switch {
		case !m.Counted():
			return m.Status.Removal != nil && reason.Rollout.Is(m.Status.Removal.Reason) && !stuck(m)
		case m.RolloutReplaces || m.Updating() || m.AwaitsRollout() && m.Returning():
			return true
		case m.NeedsUpdate && m.Silent():
			return braked && !r.NeedsOperator(m) // So many are silent that they may all return.
		case m.NeedsUpdate:
			return m.AwaitsRollout() && (m.Ready() || !m.Started())
		}
		return m.Current() && !m.Available && !m.Pinned() && (m.Ready() || !m.Started())
	}
	return !r.Members.Any(unfinished) && r.Members.Count((*roster.Member).Counted) >= r.Replicas
}

// stuck reports whether a removal waits for an operator.
func stuck(m *roster.Member) bool {
	return slices.ContainsFunc(m.Status.Waiting, func(w v1.Wait) bool {
		return w.Trouble || reason.PreDrainHook.Is(w.Reason) || reason.PreTerminateHook.Is(w.Reason)
	})
}

func (c *Course) findStop(r *roster.Roster, unprepared *v1.Wait) {
	stop := func(why reason.Reason, message, until string) {
		c.Trouble(why, message, until)
		c.Stopped = new(c.Waits[len(c.Waits)-1])
	}
	failed := r.Members.Filter(func(m *roster.Member) bool {
		// One that was broken before says nothing against a change that others run.
		return m.UpdateFailed() && (!m.Status.Update.CatchUp || !r.ChangeWorks())
	})
	switch starts := r.Status.FailedStarts; {
	case unprepared != nil:
		stop(reason.Reason(unprepared.Reason), unprepared.Message, unprepared.Until)
	case len(failed) > 0:
		stop(reason.UpdateFailed, failed[0].Name+": "+lifecycle.Condition(failed[0].Status.Conditions, v1.ConditionConfigInSync).Message,
			"you apply a fix, undo the rollout, or try again with "+resume(r))
	case c.Status.Blame != "":
		stop(reason.MachineFailed, c.Status.Blame, "you apply a fix, undo the rollout, or, if the change was not the cause, run "+resume(r))
	case failedAnalysis(c.Status):
		stop(reason.AnalysisFailed, c.Status.Analysis.Message, "you apply a fix, run `skein rollout undo "+r.Ref.String()+"`, or overrule the check with "+resume(r))
	case starts != nil && starts.Rounds >= health.MaxFailedRounds:
		stop(reason.CreatesStopped, fmt.Sprintf("%d rounds of new machines failed to start; the last failure: %s", starts.Rounds, starts.Message),
			"you fix the template, or fix the cause and run "+resume(r))
	case c.Status.Stalled:
		message, until := explainStall(r)
		stop(reason.ProgressDeadlineExceeded, message, until)
	}
}

// domain keeps the rollout in one domain until that one is done. Machines that
// do not serve hold no domain open.
func domain(r *roster.Roster, current string) string {
	due := func(m *roster.Member) bool {
		return m.AwaitsRollout() && (m.RolloutReplaces || m.Available || m.Status.Update != nil)
	}
	if r.Slotted && r.Members.Any(due) { // Their order is the slots' own, whatever the region.
		return r.Members.Filter(due)[0].Domain.Name
	}
	listed := r.Listed()
	if i := slices.IndexFunc(listed, func(d *roster.Domain) bool { return d.Name == current }); i >= 0 {
		unfinished := listed[i].Members.Any(func(m *roster.Member) bool {
			return due(m) || m.Updating() || m.Current() && !m.Started() && !m.Pinned()
		})
		if unfinished || listed[i].Members.Count((*roster.Member).Counted) < listed[i].Want {
			return current
		}
	}
	if i := slices.IndexFunc(listed, func(d *roster.Domain) bool { return d.Members.Any(due) }); i >= 0 {
		return listed[i].Name
	}
	return ""
}

// Safe returns what a fleet grows with while the current revision is held
// back: one that is known to work, not more of the unproven.
func Safe(r *roster.Roster) *state.Revision {
	current, good := r.History.Current(), revision.LastGood(r.History)
	earlier := r.Members.Any(func(m *roster.Member) bool { return m.LacksChange() && m.Started() })
	if good == nil && earlier {
		good = lastStarted(r)
	}
	// If all that serves runs the current revision, and that broke nothing, it is the one known to work.
	unblamed := r.Status.Rollout == nil || r.Status.Rollout.Blame == "" && !failedAnalysis(r.Status.Rollout)
	if good == nil || good == current || !earlier && unblamed && r.ChangeWorks() {
		return current
	}
	return withLive(good, current)
}

// Fallback returns what withheld machines should serve meanwhile, or nil if they are to wait.
func (c *Course) Fallback(r *roster.Roster) *state.Revision {
	if !c.Preparing || !c.Held {
		return nil
	} else if safe := Safe(r); safe != r.History.Current() {
		return safe
	}
	return nil
}

// StandIn returns what a stand-in runs. That is Safe, unless the fleet
// has left its region: from there it would take none of the others' traffic.
func StandIn(r *roster.Roster, d *roster.Domain) revision.Target {
	safe := revision.In(Safe(r), d.Name)
	if d.Members.Any(func(m *roster.Member) bool {
		return m.Counted() && m.Started() && lifecycle.Provider(m.Machine).Region == safe.Value().Region
	}) {
		return safe
	}
	if last := lastStarted(r); last != nil {
		return revision.In(withLive(last, r.History.Current()), d.Name)
	}
	return d.Target
}

// withLive returns an earlier revision with today's settings that belong to none.
func withLive(good, current *state.Revision) *state.Revision {
	safe := *good
	safe.Template.Metadata, safe.Template.Spec = current.Template.Metadata, effects.Take(good.Template.Spec, current.Template.Spec, v1.EffectLive)
	safe.Template.Spec.ProviderSpec.Value = revision.KeepLive(&good.Template.Spec, &current.Template.Spec)
	return &safe
}

// lastStarted returns the newest earlier revision that a machine is Ready on, or else one that a machine which has started runs, or nil.
func lastStarted(r *roster.Roster) *state.Revision {
	return cmp.Or(lastWhere(r, (*roster.Member).Ready), lastWhere(r, (*roster.Member).Started))
}

func lastWhere(r *roster.Roster, works func(*roster.Member) bool) *state.Revision {
	for i := len(r.History.Revisions) - 2; i >= 0; i-- {
		for _, d := range r.Domains {
			hashes := revision.In(&r.History.Revisions[i], d.Name).Hashes
			if d.Members.Any(func(m *roster.Member) bool {
				return m.LacksChange() && works(m) && m.Status.Revision.Instance == hashes.Instance && m.Status.Revision.InPlace == hashes.InPlace
			}) {
				return &r.History.Revisions[i]
			}
		}
	}
	return nil
}
