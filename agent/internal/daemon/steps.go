package daemon

import (
	"context"
	"time"

	"github.com/skein-fleet/skein/agent/internal/drain"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/chans"
)

// sequence is the state of the drain's steps, or of the resume's.
type sequence struct {
	source output.Source
	// cancel is set until the steps' last process has ended.
	cancel context.CancelFunc
	status drain.Status
}

func (l *loop) reconcileSteps(now time.Time) {
	s := l.situation()
	resume := s.orders.Resume
	if s.orders.Drain != nil {
		resume = nil
	}
	// Neither starts beside an apply, nor beside what is left of the other.
	free := l.runs.active != applying && l.drain.cancel == nil && l.resume.cancel == nil
	if l.drain.needsStart(s.orders.Drain, &l.work.Drain) && free && l.runAheadOfDrain() == nil {
		l.startSteps(&l.drain, &l.work.Drain)
	}
	at, wanted := s.nextApply(l.runs.retryAt)
	applyFirst := wanted && !at.After(now)
	appFirst := !l.appSettled() && !s.orders.HoldApp
	if l.resume.needsStart(resume, &l.work.Resume) && free && !applyFirst && !appFirst && l.mountedAsOrdered() {
		l.work.Drain = state.Progress{} // The machine is no longer drained, whatever id is asked about.
		l.startSteps(&l.resume, &l.work.Resume)
	}
}

// runAheadOfDrain returns a run that the drain's first step must wait for, or nil.
func (l *loop) runAheadOfDrain() *jobRun {
	if runs := l.jobs.unfinished(); len(runs) > 0 && l.work.Drain.Next == 0 && l.drain.cancel == nil {
		return runs[0]
	}
	return nil
}

// needsStart ends steps that are no longer ordered, and reports whether the
// order has steps left that are not running.
func (q *sequence) needsStart(order *agentproto.Steps, progress *state.Progress) bool {
	if order != nil && finished(order, *progress) {
		return false
	}
	if order == nil || !continues(order, *progress) {
		if q.cancel != nil {
			q.cancel()
		}
		q.status = drain.Status{}
		if order != nil {
			*progress = state.Progress{ID: order.ID, Steps: order.Steps}
		} else if !progress.Done {
			*progress = state.Progress{}
		}
	}
	return order != nil && q.cancel == nil
}

func (l *loop) startSteps(q *sequence, progress *state.Progress) {
	ctx, cancel := context.WithCancel(l.ctx)
	q.cancel = cancel
	runner := drain.Runner{
		Commands: l.commands(), LogAs: q.source, Address: l.Bind, Confined: l.Confine != "", MaxRetryWait: l.store.Get().Heartbeat(),
	}
	steps, from := progress.Steps, progress.Next
	l.workers.Go(func() {
		defer cancel()
		runner.Run(ctx, steps, from, func(status drain.Status) {
			// The next step waits until this one's success is on disk.
			saved := make(chan struct{})
			l.post(ctx, func() {
				l.noteStep(q, progress, status)
				close(saved)
			})
			chans.Wait(ctx, saved)
		})
		l.post(l.ctx, func() { q.cancel = nil })
	})
}

func (l *loop) noteStep(q *sequence, progress *state.Progress, status drain.Status) {
	q.status = status
	progress.Next, progress.Done = status.Next, status.Done
	l.save()
	switch {
	case status.Done:
		l.Log.Info(string(q.source)+" is done", "id", progress.ID)
		l.checks.stale = l.checks.stale || q == &l.resume
	case status.Failing:
		l.Log.Warn(string(q.source) + ": " + status.Message)
	default:
		l.Log.Info(string(q.source) + ": " + status.Message)
	}
}

// stepsReport describes an order. shown is the progress that may be acknowledged.
func (l *loop) stepsReport(q *sequence, order *agentproto.Steps, shown state.Progress) *agentproto.StepsReport {
	if order == nil {
		return nil
	}
	report := &agentproto.StepsReport{ID: order.ID, Message: q.status.Message, Failing: q.status.Failing}
	switch {
	case finished(order, shown):
		return &agentproto.StepsReport{ID: order.ID, Done: true}
	case q.status.Done:
		report.Message = "waiting for the readiness checks"
	case report.Message == "" && l.runs.active == applying:
		report.Message = "waiting for the configuration run to end"
	case report.Message == "" && q == &l.drain && l.runAheadOfDrain() != nil:
		report.Message = "waiting for a run of " + l.runAheadOfDrain().Of + " to end"
	case report.Message == "" && q == &l.resume && !l.appSettled():
		report.Message = "waiting for the application to start"
	}
	return report
}
