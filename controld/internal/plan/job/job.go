// Package job decides when and where a job runs.
//
// Each scheduled moment gets one id, and the next moment is stored with it, so
// neither a new leader nor a change of the clocks can give it a second.
package job

import (
	"reflect"

	"github.com/skein-fleet/skein/controld/internal/model/members"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/plan/runs"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func subject(name string) plan.Subject { return plan.Subject{Kind: v1.KindJob, Name: name} }

// everyJob is planned when a fleet comes or goes.
var everyJob = subject("")

// Planner plans jobs, by name.
func Planner() plan.Planner {
	return plan.Planner{
		Kind: v1.KindJob,
		Plan: func(d *state.Draft, w *plan.World, name string) plan.Next {
			if stored := state.Jobs.Get(d, name); stored != nil {
				return Plan(d, w, stored)
			} else if name == everyJob.Name {
				return plan.Next{Wake: each.Map(state.Jobs.Names(d), subject)}
			}
			return plan.Next{}
		},
		All: state.Jobs.Names,
		Concerns: func(c state.Change) []plan.Subject {
			if job, ok := c.New.(*v1.Job); ok && job.Generation != job.Status.ObservedGeneration {
				return []plan.Subject{subject(job.Name)}
			} else if _, ofFleet := c.Record().(*state.History); ofFleet && (c.Old == nil || c.New == nil) {
				return []plan.Subject{everyJob}
			}
			return nil
		},
	}
}

// pass is one pass over a job.
type pass struct {
	*plan.World
	plan.Notes
	d       *state.Draft
	cluster *state.Cluster
	// job is a copy, and status is its own.
	job    *v1.Job
	status *v1.JobStatus
	// fleet is nil if there is none.
	fleet v1.Owner
}

// Plan takes a job as far as the world allows.
func Plan(d *state.Draft, w *plan.World, stored *v1.Job) plan.Next {
	p := &pass{World: w, d: d, cluster: state.ClusterOf(d), job: new(*stored)}
	p.status = &p.job.Status
	p.status.ObservedGeneration, p.status.Fleet = p.job.Generation, v1.Ref{}
	if named := members.Named(d, p.job.Spec.Fleet); len(named) > 0 {
		p.fleet, p.status.Fleet = named[0], v1.RefOf(named[0])
	} else {
		p.Trouble(reason.FleetAbsent, "no fleet is named "+p.job.Spec.Fleet, "you apply that fleet, or change or delete the job")
	}
	version := d.Version()
	p.follow()
	p.schedule()
	p.begin()
	p.explain()
	if d.Version() != version {
		runs.Trim(d, v1.RefOf(p.job))
	}
	if p.status.Current != nil {
		p.WakeBy(w.Now.Add(w.Heartbeat)) // What becomes of machines changes no record of the job's.
	}
	p.status.Waiting = p.Dated(stored.Status.Waiting, w.Now)
	if !reflect.DeepEqual(p.job.Status, stored.Status) {
		state.Jobs.Put(d, p.job)
	}
	p.Emit(d, w.Now)
	return p.Next
}

// restored reports whether the cluster's past since an epoch may be missing.
func (p *pass) restored(epoch int64) bool { return uint64(epoch) != p.cluster.Epoch }

// record returns what every run of a round has in common.
func (p *pass) record(round *v1.JobRound) state.Run {
	return state.Run{
		Run: v1.Run{ID: round.ID, Started: round.Due}, Of: v1.RefOf(p.job), Fleet: p.status.Fleet,
		Command: p.job.Spec.Command, Timeout: p.job.Spec.Timeout,
	}
}

// explain says what went wrong last.
func (p *pass) explain() {
	until := "a later run succeeds; `skein job run " + p.job.Name + "` starts one"
	if last := p.status.Last; last != nil && last.Outcome != host.RunSucceeded {
		p.Trouble(whyOf(last), last.Message, until)
	}
	if missed := p.status.Missed; missed != nil {
		p.Trouble(reason.JobMissed, missed.Message, until)
	}
}

func whyOf(round *v1.JobRound) reason.Reason {
	if round.Outcome == host.RunUnknown {
		return reason.JobUnknown
	}
	return reason.JobFailed
}

// fleetIsNew is true until the fleet has first served. Its own status says what keeps it.
func (p *pass) fleetIsNew() bool { return p.fleet != nil && fleet.YetToServe(p.d, p.fleet) }
