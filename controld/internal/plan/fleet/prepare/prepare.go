// Package prepare decides what must happen before a change reaches its first
// machine. In order, the fleets under after finish their own changes, every
// machine fetches the new application, and one runs the release command.
//
// A return to what has worked waits for none of these.
package prepare

import (
	"fmt"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Verdict says whether a change may reach machines.
type Verdict struct {
	plan.Notes
	// Status is what to store of the progress.
	Status *v1.Preparation
	// AwaitsSince is when the wait for the fleets under after began, or zero.
	AwaitsSince time.Time
	// Waiting is true while no machine may serve the change.
	Waiting bool
	// Withholds is true if new machines get it even so, and wait with it. That is for a fleet in which nothing serves.
	Withholds bool
	// Resting is true while the wait has a clock of its own, or is another fleet's doing.
	Resting bool
	// Stop is why it gets no further without an operator.
	Stop *v1.Wait
}

// Decide takes the preparation a step on. It writes the release command's runs, and their success, to d.
func Decide(d *state.Draft, r *roster.Roster) (v Verdict) {
	history := state.RunsOf(d, r.Ref)
	v.noteReleases(d, r, history)
	if r.Proven() || r.Replicas == 0 && !r.Members.Any((*roster.Member).Active) {
		return v
	}
	if rollout := r.Status.Rollout; rollout != nil && rollout.Preparation != nil && rollout.Preparation.Converge == r.History.Converge {
		v.Status = rollout.Preparation
	}
	empty := !r.Members.Any(func(m *roster.Member) bool { return m.Counted() && m.Started() && !m.Spec.Standby }) && !r.History.Current().Completed
	if v.Status == nil && v.awaitFleets(d, r) {
		// Another fleet can be stopped for days, so one that has ever served does so meanwhile.
		v.Waiting, v.Resting, v.Withholds = true, true, empty && revision.LastGood(r.History) == nil
		v.AwaitsSince = awaitsSince(r)
		return v
	}
	// A projection does all this at once, and yet grows meanwhile as the real fleet does.
	lingers := r.Assumed && v.Status == nil && (len(Awaited(d, r.Owner)) > 0 || r.Members.Any(func(m *roster.Member) bool { return fetches(r, m) }))
	fetched := v.Status != nil && v.Status.Fetched || !v.awaitFetch(r)
	if len(v1.AfterOf(r.Owner)) > 0 || r.History.Current().Template.Spec.App != nil {
		v.Status = &v1.Preparation{Converge: r.History.Converge, Fetched: fetched}
	}
	v.Waiting = !fetched || v.awaitRelease(d, r, history, empty) || lingers
	v.Withholds = v.Waiting && empty
	return v
}

func (v *Verdict) stop(why reason.Reason, message, until string) {
	v.Stop = &v1.Wait{Reason: string(why), Message: message, Until: until, Trouble: true}
}

func (v *Verdict) awaitAgent(m *roster.Member) {
	v.Awaits = append(v.Awaits, plan.Subject{Kind: plan.OfAgent, Name: string(m.UID)})
}

// Lacks reports whether a machine has yet to say that it has an application on its disk.
func Lacks(r *roster.Roster, m *roster.Member, app *v1.App) bool {
	if app == nil || r.Assumed {
		return false
	}
	fetched, said := r.SeenOf(m.Machine).Report.Fetch(app.Digest)
	return !said || fetched.Failure != ""
}

// NoRoom says why a machine that serves would not come back from its turn, or is empty.
func NoRoom(r *roster.Roster, m *roster.Member) string {
	if report := r.SeenOf(m.Machine).Report; report != nil && !r.Assumed && m.Ready() && m.Domain.Target.Template.Spec.App != nil {
		return report.NoRoom
	}
	return ""
}

func movesInPlace(m *roster.Member) bool {
	return m.AwaitsRollout() && m.NeedsUpdate && m.Started() && !m.NeedsNewInstance && !m.Silent()
}

// fetches reports whether a machine is to move in place to another image or program than its own.
func fetches(r *roster.Roster, m *roster.Member) bool {
	app := r.History.Current().Template.Spec.App
	return app != nil && movesInPlace(m) && (m.Spec.App == nil || m.Spec.App.Digest != app.Digest)
}

// awaitFetch reports whether a machine that is to move in place lacks the new application, or room to start it.
func (v *Verdict) awaitFetch(r *roster.Roster) bool {
	if m, found := each.Find(r.Members, func(m *roster.Member) bool { return movesInPlace(m) && NoRoom(r, m) != "" }); found {
		v.awaitAgent(m)
		v.stop(reason.DiskFull, fmt.Sprintf("%s cannot take the change, so no machine is drained: %s", m.Name, NoRoom(r, m)),
			"you free some space, replace that machine or undo the rollout")
		return true
	}
	app := r.History.Current().Template.Spec.App
	lacking := r.Members.Filter(func(m *roster.Member) bool { return fetches(r, m) && Lacks(r, m, app) })
	if len(lacking) == 0 {
		return false
	}
	for _, m := range lacking {
		if fetched, _ := r.SeenOf(m.Machine).Report.Fetch(app.Digest); fetched.Failure != "" {
			v.awaitAgent(m)
			v.stop(reason.FetchFailed, fmt.Sprintf("%s cannot fetch the new application, so no machine is drained: %s", m.Name, fetched.Failure),
				"it can, since its agent keeps trying; or you replace that machine, apply a fix or undo the rollout")
			return true
		}
	}
	v.awaitAgent(lacking[0])
	v.Wait(reason.Fetching, reason.Count(len(lacking), "machine")+" still to fetch the new application: "+lacking.Names(), "every machine has it")
	return true
}

// Settle lets withheld machines go on once they may. It removes those that can neither take the change nor fall back in place.
func Settle(r *roster.Roster, v Verdict, fallback *state.Revision) (d roster.Decision) {
	for _, m := range r.Members {
		if !m.Status.Withheld || !m.Active() || !d.HasRoom(r) {
			continue
		}
		stranded := m.NeedsNewInstance
		if fallback != nil {
			stranded = revision.In(fallback, m.Domain.Name).Hashes.Instance != m.Status.Revision.Instance
		}
		switch {
		case !v.Waiting && m.HasTemplate():
			free := new(*m.Machine)
			free.Status.Withheld, free.Status.WithheldUntil = false, plan.Stamp(r.Now)
			d.Put(m, free)
		case stranded && !m.Pinned():
			d.Remove(r, m, reason.Rollout, "it has never served, and the revision that it waited with may not")
		}
	}
	return d
}
