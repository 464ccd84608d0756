package daemon

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/job"
	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// jobs is the state of the runs of jobs and of release commands.
type jobs struct {
	book *job.Book
	// all has, by id, those that are ordered or running.
	all map[string]*jobRun
}

type jobRun struct {
	job.Record
	// startBy is when one that is waiting to start gives in.
	startBy time.Time
	// begun is true once it is no longer waiting, and result is set at its end.
	begun  bool
	result *agentproto.RunReport
}

// unfinished returns the runs that are waiting or running, in a steady order.
func (j *jobs) unfinished() (runs []*jobRun) {
	for _, id := range slices.Sorted(maps.Keys(j.all)) {
		if j.all[id].result == nil {
			runs = append(runs, j.all[id])
		}
	}
	return runs
}

func (j *jobs) runFrom(digest string) bool {
	return slices.ContainsFunc(j.unfinished(), func(run *jobRun) bool { return run.Digest == digest })
}

// recoverJobs follows the runs that an earlier agent left.
func (l *loop) recoverJobs() {
	for _, record := range l.jobs.book.Unfinished() {
		l.jobs.all[record.ID] = &jobRun{Record: record}
		l.awaitJob(l.jobs.all[record.ID])
	}
}

func (l *loop) reconcileJobs(now time.Time) {
	j, orders := &l.jobs, l.orders().Runs
	maps.DeleteFunc(j.all, func(id string, run *jobRun) bool {
		running := run.begun && run.result == nil
		return !running && !slices.ContainsFunc(orders, func(order agentproto.Run) bool { return order.ID == id })
	})
	for _, order := range orders {
		if j.all[order.ID] != nil {
			continue
		}
		run := &jobRun{Record: job.Record{ID: order.ID, Of: order.Of}, startBy: now.Add(order.Timeout.Std())}
		if order.App != nil {
			run.Digest = order.App.Digest
		}
		if j.book.Has(order.ID) {
			j.all[order.ID] = run
			l.awaitJob(run)
		} else if l.instructed {
			j.all[order.ID] = run
		}
	}
	j.book.Expect(slices.Collect(maps.Keys(j.all)))
	l.runs.runner.InUse.Store(len(j.unfinished()) > 0)
	for _, order := range orders {
		if run := j.all[order.ID]; run != nil && !run.begun {
			l.considerJob(run, order, now)
		}
	}
}

// considerJob starts a run that is waiting, ends it unstarted, or leaves it to wait.
func (l *loop) considerJob(run *jobRun, order agentproto.Run, now time.Time) {
	var source *launch.Source
	var unfetched error
	if order.App != nil {
		source, unfetched = l.fetches.outcome(order.App.Digest)
	}
	var awaited string
	switch s := l.situation(); {
	case !s.inTouch:
		awaited = "a server"
	case !l.boot.ended:
		awaited = "cloud-init to end"
	case s.unprepared:
		awaited = "the volumes and discovery files"
	case l.runs.active == applying || s.applyOutstanding() && !s.orders.Config.Hold && s.orders.Drain == nil:
		awaited = "the configuration run to end"
	case order.App != nil && source == nil:
		awaited = "its image or program"
	}
	switch {
	case order.AskOnly:
		l.closeJob(run, job.Unknown("this machine has no record of it, and another may have had the order"))
	case len(order.Command) == 0:
		l.closeJob(run, job.NotStarted(errors.New("it has no command")))
	case unfetched != nil:
		l.closeJob(run, job.NotStarted(unfetched))
	case awaited == "":
		l.startJob(run, order, source)
	case l.due(run.startBy, now):
		l.closeJob(run, job.NotStarted(fmt.Errorf("it timed out after %s waiting for %s", order.Timeout, awaited)))
	}
}

func (l *loop) startJob(run *jobRun, order agentproto.Run, source *launch.Source) {
	work := job.Work{Timeout: order.Timeout.Std(), AsApp: order.App != nil}
	if work.AsApp {
		work.Spec = launch.New(order.App, l.private.ofRuns[order.ID], *source, l.machineForApps())
	} else {
		work.Spec = launch.Spec{Source: launch.Source{Dir: "/"}, Env: l.commands().Environment(os.Environ())}
	}
	work.Spec.Command = order.Command
	l.Log.Info("a run starts", "id", run.ID, "of", run.Of)
	l.followJob(run, func(commands command.Runner) agentproto.RunReport {
		var err error
		if order.App == nil && order.Code != nil {
			ctx, cancel := command.WithTimeout(l.ctx, work.Timeout)
			defer cancel()
			var facts []string
			work.Spec.Dir, facts, err = l.runs.runner.Prepare(ctx, commands, *order.Code)
			work.Spec.Env = append(work.Spec.Env, facts...)
		}
		if err == nil {
			err = l.site.Prepare(work.Spec)
		}
		switch {
		case l.ctx.Err() != nil: // It is not recorded, so the next agent may start it.
			return agentproto.RunReport{}
		case err != nil:
			return l.jobs.book.Close(commands, run.Record, job.NotStarted(err))
		}
		return l.jobs.book.Run(l.ctx, commands, run.Record, work)
	})
}

func (l *loop) closeJob(run *jobRun, result agentproto.RunReport) {
	l.followJob(run, func(commands command.Runner) agentproto.RunReport {
		return l.jobs.book.Close(commands, run.Record, result)
	})
}

func (l *loop) awaitJob(run *jobRun) {
	l.followJob(run, func(commands command.Runner) agentproto.RunReport {
		return l.jobs.book.Await(l.ctx, commands, run.Record)
	})
}

func (l *loop) followJob(run *jobRun, toItsEnd func(command.Runner) agentproto.RunReport) {
	run.begun = true
	commands := l.commands()
	l.workers.Go(func() {
		result := toItsEnd(commands)
		l.post(l.ctx, func() {
			run.result = &result
			l.Log.Info("a run has ended", "id", run.ID, "of", run.Of, "outcome", result.Outcome)
		})
		if err := l.jobs.book.Prune(); err != nil {
			l.Log.Warn("cannot remove the records of old runs", "error", err)
		}
	})
}

// maxResults keeps a report within a message. Further results follow as the servers take these and withdraw their orders.
const maxResults = 4

func (l *loop) jobsReport() (report []agentproto.RunReport) {
	results := 0
	for _, id := range slices.Sorted(maps.Keys(l.jobs.all)) {
		if run := l.jobs.all[id]; run.result != nil && results < maxResults {
			report, results = append(report, *run.result), results+1
		} else {
			report = append(report, agentproto.RunReport{ID: id, Of: run.Of, Outcome: host.RunRunning})
		}
	}
	return report
}
