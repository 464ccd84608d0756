package prepare

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/runs"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/pkg/api/host"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// noteReleases frees the revision whose release command has just succeeded, even one that is no longer current.
func (v *Verdict) noteReleases(d *state.Draft, r *roster.Roster, history []*state.Run) {
	if len(history) == 0 {
		return
	}
	last := history[len(history)-1]
	if rev := revision.WithHash(r.History, last.Revision); last.Outcome == host.RunSucceeded && rev != nil && rev.Release != nil {
		markReleased(d, r, last.Revision)
		v.Note(r.Owner, reason.ReleaseSucceeded, "the release command of revision %s succeeded on %s", last.ID, last.Machine)
	}
}

func markReleased(d *state.Draft, r *roster.Roster, hash string) {
	r.History = revision.Released(r.History, hash)
	state.Histories.Put(d, r.History)
}

// awaitRelease reports whether the current revision's release command has yet to succeed, and starts it if it may.
func (v *Verdict) awaitRelease(d *state.Draft, r *roster.Roster, history []*state.Run, empty bool) bool {
	current, spec := r.History.Current(), v1.ReleaseOf(r.Owner)
	if current.Release == nil {
		return false
	}
	try := state.Run{
		Run: v1.Run{ID: revision.ReleaseID(current), Attempt: 1, Started: metav1.NewMicroTime(r.Now)},
		Of:  r.Ref, Fleet: r.Ref, Revision: current.Hash, Command: spec.Command, Timeout: spec.Timeout,
	}
	last := revision.LastRelease(history, r.History)
	if last != nil {
		try.Attempt = last.Attempt + 1
	}
	switch newest := len(history) - 1; {
	case newest >= 0 && history[newest].Outcome == host.RunRunning && !r.Assumed:
		run := history[newest]
		v.Resting = true
		v.Wait(reason.ReleaseRunning, fmt.Sprintf("the release command of revision %s is running on %s", run.ID, run.Machine), "it ends, or its timeout does at "+reason.Clock(runs.Deadline(run)))
	case r.Members.Any(func(m *roster.Member) bool { return ServesUnrecorded(r.World, m.Machine, m.Domain.Target.Hashes) }):
		markReleased(d, r, current.Hash)
		v.Note(r.Owner, reason.ReleaseSucceeded, "machines served revision %d before the cluster was restored, so its release command has succeeded", current.Number)
		return false
	case last != nil && last.Outcome != host.RunRunning && last.Attempt > current.Release.Forgiven:
		v.stopFor(r, last)
	case current.Release.Epoch != state.ClusterOf(d).Epoch && (last == nil || last.Outcome != host.RunRunning):
		runs.Omit(d, r.World, try, host.RunUnknown, runs.AfterRestore)
		v.stopFor(r, revision.LastRelease(state.RunsOf(d, r.Ref), r.History))
	case held(r, empty) && (last == nil || last.Outcome != host.RunRunning): // The rollout says why. One that is running goes on.
	case r.Assumed:
		markReleased(d, r, current.Hash)
	default:
		v.start(d, r, try)
	}
	return true
}

// ServesUnrecorded reports whether a machine got a revision's template in a past that a restore has lost.
func ServesUnrecorded(w *plan.World, m *v1.Machine, want v1.MachineRevision) bool {
	s := &m.Status
	return s.Update == nil && s.StartedAt != nil && s.Revision.Instance == want.Instance && s.Revision.InPlace != want.InPlace && orders.Serves(w.SeenOf(m).Report, want.InPlace)
}

func (v *Verdict) stopFor(r *roster.Roster, run *state.Run) {
	resume := "`skein rollout resume " + r.Ref.String() + "`"
	if run.Outcome == host.RunUnknown {
		v.stop(reason.ReleaseUnknown, fmt.Sprintf("the outcome of the release command of revision %s is unknown: %s", run.ID, runs.How(run)),
			"you check what it did, and then run it again with "+resume+", apply a fix or undo the rollout")
		return
	}
	v.stop(reason.ReleaseFailed, fmt.Sprintf("the release command of revision %s failed: %s; see `skein logs %s --release`", run.ID, runs.How(run), r.Ref),
		"you apply a fix, undo the rollout, or run it again with "+resume)
}

// held reports whether an operator must speak first. A fleet with no machine in service is only slow, and needs no such word.
func held(r *roster.Roster, empty bool) bool {
	rollout := r.Status.Rollout
	return revision.IsSet(r.Owner.RolloutSpec().Paused) || !empty && rollout != nil && rollout.Stalled
}

func (v *Verdict) start(d *state.Draft, r *roster.Roster, try state.Run) {
	app := r.History.Current().Template.Spec.App
	able := r.Members.Filter(func(m *roster.Member) bool {
		prepared := m.Started() || m.HasTemplate() && reason.Withheld.Is(lifecycle.Condition(m.Status.Conditions, v1.ConditionReady).Reason)
		remounts := m.Status.Update != nil && m.Status.Update.Remount
		return prepared && !remounts && runs.Able(r.World, m.Machine) && !Lacks(r, m, app)
	})
	machines := func(ms roster.Members) []*v1.Machine {
		return each.Map(ms, func(m *roster.Member) *v1.Machine { return m.Machine })
	}
	what := "the release command of revision " + try.ID
	switch busy := runs.Unrecorded(r.World, machines(r.Members), r.Ref); {
	case busy != nil:
		v.Resting = true
		v.Wait(reason.ReleasePending, what+" waits for an earlier one, which is still running on "+busy.Name, "that ends")
	case len(able) > 0:
		m := runs.Choose(d, machines(able), func(m *v1.Machine) bool { return m.Status.ReadySince != nil })
		runs.Start(d, r.World, try, m)
		runs.Trim(d, r.Ref)
		v.Resting = true
		v.Note(r.Owner, reason.ReleaseStarted, "%s starts on %s", what, m.Name)
		return
	case r.Members.Any(func(m *roster.Member) bool { return tooOld(r, m) }):
		v.Trouble(reason.AgentTooOld, what+" needs an agent of this release", "you run `skein agents upgrade "+r.Ref.String()+"`")
	default:
		v.Wait(reason.ReleasePending, what+" waits for a machine to run on", "one has started, is heard and has the new code")
	}
	v.WakeBy(r.Now.Add(r.Heartbeat / 10)) // Hearing an agent changes no record.
}

func tooOld(r *roster.Roster, m *roster.Member) bool {
	report := r.SeenOf(m.Machine).Report
	return report != nil && report.Level() < level.Third
}
