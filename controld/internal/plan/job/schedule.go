package job

import (
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/runs"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/window"
	"github.com/skein-fleet/skein/pkg/api/host"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// idFormat is a time in UTC, which sorts, and which no change of the clocks repeats.
const idFormat = "20060102T150405Z"

// First returns the first moment of a job's schedule from now on, or nil if it has none.
// A leader whose clock is behind does not return to a moment that has had its id.
func First(job *v1.Job, now time.Time) *metav1.Time {
	if job.Spec.Schedule == nil {
		return nil
	}
	for _, round := range []*v1.JobRound{job.Status.Current, job.Status.Last} {
		if round != nil {
			now = plan.Latest(now, round.Due.Time)
		}
	}
	return stamp(moments(job).Next(now))
}

// Ordered returns the round that an operator asks for.
func Ordered(cluster *state.Cluster, now time.Time, random *rand.Rand) *v1.JobRound {
	return &v1.JobRound{ID: now.UTC().Format(idFormat) + "-" + names.Suffix(random), Due: metav1.NewMicroTime(now), Epoch: int64(cluster.Epoch), Ordered: true}
}

func moments(job *v1.Job) window.Window {
	w, _ := window.New(job.Spec.Schedule.Cron, job.Spec.Schedule.TimeZone, 0) // Validated when it was stored.
	return w
}

func stamp(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return new(metav1.NewTime(t.UTC()))
}

// latest returns the last moment up to now, given one that has passed. It looks back ever further, since an outage can span very many.
func latest(w window.Window, passed, now time.Time) time.Time {
	for back := time.Minute; now.Add(-back).After(passed); back *= 2 {
		if at := w.Next(now.Add(-back)); !at.IsZero() && !at.After(now) {
			passed = at
		}
	}
	for at := w.Next(passed); !at.IsZero() && !at.After(now); at = w.Next(at) {
		passed = at
	}
	return passed
}

// schedule gives the moments that have come their ids. Only the latest can get a run.
func (p *pass) schedule() {
	s := p.status
	restored := p.restored(s.Epoch)
	if s.Epoch = int64(p.cluster.Epoch); s.Next == nil || !p.Passed(p.Now, s.Next.Time) {
		return
	}
	w, first := moments(p.job), s.Next.Time
	due := latest(w, first, p.Now)
	underWay := s.Current != nil && s.Current.Outcome == host.RunRunning
	switch {
	case restored:
		p.lose(p.roundAt(due))
	case underWay && p.mayHaveEnded(due):
		return
	case underWay:
		p.skip(p.roundAt(first), due.After(first), "run "+s.Current.ID+" was still under way")
	default:
		if s.Current != nil {
			p.skip(s.Current, false, "it could not start before the next was due: "+p.obstacle(p.machines()))
		}
		if due.After(first) {
			p.skip(p.roundAt(first), w.Next(first).Before(due), "the cluster had no leader until the next was due")
		}
		s.Current = p.roundAt(due)
	}
	if s.Next = stamp(w.Next(due)); s.Next != nil {
		p.WakeBy(s.Next.Time)
	}
}

func (p *pass) roundAt(due time.Time) *v1.JobRound {
	return &v1.JobRound{ID: due.UTC().Format(idFormat), Due: metav1.NewMicroTime(due), Epoch: int64(p.cluster.Epoch)}
}

// mayHaveEnded reports whether no agent has said since a moment that the current run goes on, and one still might.
func (p *pass) mayHaveEnded(due time.Time) (unheard bool) {
	for _, run := range p.tries() {
		m := state.MachineByUID(p.d, run.MachineUID)
		if run.Outcome != host.RunRunning || m == nil {
			continue
		}
		seen := p.SeenOf(m)
		if said := seen.Report.Run(run.Name); lifecycle.Silent(m) || !seen.HeardAt.Before(due) && (said == nil || said.Outcome == host.RunRunning) {
			return false
		}
		unheard, p.Awaits = true, append(p.Awaits, plan.Subject{Kind: plan.OfAgent, Name: run.MachineUID})
	}
	return unheard
}

// skip records a moment that gets no run, and any later ones that passed with it.
func (p *pass) skip(round *v1.JobRound, more bool, why string) {
	if more {
		why += "; later moments before " + reason.Clock(p.Now) + " were skipped too"
	}
	runs.Omit(p.d, p.World, p.record(round), host.RunSkipped, why)
	if !p.fleetIsNew() {
		p.status.Missed = &v1.JobMiss{At: metav1.NewMicroTime(p.Now), Message: "the run of " + reason.Clock(round.Due.Time) + " was skipped, because " + why}
		p.Warn(p.job, reason.JobMissed, "%s", p.status.Missed.Message)
	}
}

// lose records a round that may have run in a past that the cluster no longer has.
func (p *pass) lose(round *v1.JobRound) {
	runs.Omit(p.d, p.World, p.record(round), host.RunUnknown, runs.AfterRestore)
	p.conclude(round, host.RunUnknown, "the outcome of run "+round.ID+" is unknown: "+runs.AfterRestore)
}
