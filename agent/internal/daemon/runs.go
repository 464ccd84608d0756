package daemon

import (
	"context"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/skein-fleet/skein/agent/internal/config"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// runKind is a kind of configuration run, as logs name it.
type runKind string

const (
	idle          runKind = ""
	applying      runKind = "apply"
	dryRunning    runKind = "dry run"
	checkingDrift runKind = "drift check"
)

// maxRetryHeartbeats bounds the wait between tries of an apply.
const maxRetryHeartbeats = 12

// runs is the state of configuration runs, of which one goes at a time.
type runs struct {
	runner *config.Runner

	active runKind
	cancel context.CancelFunc
	// dryRunID names the active dry run.
	dryRunID string
	// startBy is when each waiting dry run gives in as Busy.
	startBy map[string]time.Time

	failures int
	retryAt  time.Time
	driftAt  time.Time
	// driftEvery is the interval that driftAt was drawn from.
	driftEvery host.Duration
}

func (l *loop) reconcileRuns(now time.Time) {
	r, s := &l.runs, l.situation()
	dryRun := l.nextDryRun(now)
	applyAt, applyWanted := s.nextApply(r.retryAt)
	applyDue := applyWanted && l.due(applyAt, now)
	driftDue := s.watchesDrift() && l.due(r.nextDrift(s.orders.Config.DriftCheck, now), now)

	// A drift check yields to anything that someone waits for. An apply is
	// never cut short, since that would leave the machine half configured.
	if r.active == checkingDrift && (applyDue || dryRun != nil || s.orders.Drain != nil || s.orders.Config == nil) {
		r.cancel()
	}
	unmounting := l.volumes.busy && l.volumeOrder().Unmount
	switch {
	case r.active != idle || !l.boot.ended || l.bootFailed() || l.fetches.installing:
	case applyDue && l.drain.cancel == nil:
		l.startApply(*s.orders.Config, now)
	case dryRun != nil && s.inTouch && !unmounting:
		l.startDryRun(*dryRun)
	case driftDue:
		l.startDriftCheck(*s.orders.Config, now)
	}
}

func (r *runs) nextDrift(every host.Duration, now time.Time) time.Time {
	if r.driftEvery != every {
		r.driftEvery, r.driftAt = every, now.Add(backoff.Jitter(every.Std()))
	}
	return r.driftAt
}

func (l *loop) startApply(order agentproto.Config, now time.Time) {
	r := &l.runs
	if l.work.Apply.ID != order.ID {
		l.work.Apply, r.failures = agentproto.ConfigReport{ID: order.ID}, 0
		l.save() // From here on, the machine no longer has the configuration before.
	}
	request := config.Request{Code: order.Code, StartBy: now.Add(config.BusyWait(order.Code))}
	l.keepSecrets()
	unowned := l.secrets.trouble.Unowned != nil
	l.startRun(applying, request, func(result host.Result, _ string) {
		if unowned {
			l.keepSecrets()
			amended := withSecrets(result, l.secrets.trouble)
			if amended == nil {
				l.output.Printf(output.Config, "the users and groups that own the Secrets' files exist now; applying again")
				l.work.Apply = agentproto.ConfigReport{ID: order.ID}
				return
			}
			result = *amended
			l.logResult("with its Secrets, the apply", result)
		}
		// It may have changed the files that the agent keeps.
		l.lists.stale, l.secrets.triedAt, l.keys.triedAt = true, time.Time{}, time.Time{}
		// A Result lists what would change. What did change is in the log.
		result.Changes, result.Omitted = nil, 0
		ownerMissing := result.Outcome == host.OutcomeFailed && l.secrets.trouble.Unowned != nil
		l.work.Apply = agentproto.ConfigReport{ID: order.ID, Result: &result, OwnerMissing: ownerMissing}
		l.work.Converged = l.work.Converged || result.Outcome == host.OutcomeClean
		l.checks.stale = l.checks.stale || result.Outcome != host.OutcomeBusy
		heartbeat := l.store.Get().Heartbeat()
		r.failures++
		r.retryAt = time.Now().Add(backoff.Delay(r.failures, heartbeat, maxRetryHeartbeats*heartbeat))
		r.driftEvery = 0
	})
}

func (l *loop) startDriftCheck(order agentproto.Config, now time.Time) {
	request := config.Request{Code: order.Code, DryRun: true, StartBy: now}
	l.startRun(checkingDrift, request, func(result host.Result, _ string) {
		l.runs.driftEvery = 0
		if result.Outcome != host.OutcomeBusy { // Busy says nothing about drift.
			l.work.Apply.Drift = &result
		}
	})
}

// startRun calls ended in the loop, unless the run is cancelled.
func (l *loop) startRun(kind runKind, request config.Request, ended func(result host.Result, diff string)) {
	r := &l.runs
	request.Commands = l.commands()
	if own := l.orders().Config; own != nil {
		request.Current = own.Bundle.Digest
	}
	secretsErr := l.secrets.trouble.Unwritten
	ctx, cancel := context.WithCancel(l.ctx)
	r.active, r.cancel = kind, cancel
	name := fmt.Sprintf("%s of %s bundle %.19s", kind, request.Code.Bundle.Engine, request.Code.Bundle.Digest)
	l.Log.Info(name + " starts")
	l.output.Printf(output.Config, "%s starts", name)
	l.workers.Go(func() {
		var result host.Result
		var diff string
		if secretsErr != nil {
			result = host.Result{Outcome: host.OutcomeFailed, Message: text.Line(secretsErr.Error(), 1000)}
		} else {
			result, diff = r.runner.Run(ctx, request)
		}
		l.post(l.ctx, func() {
			defer cancel()
			r.active, r.dryRunID = idle, ""
			if ctx.Err() != nil {
				l.output.Printf(output.Config, "%s was stopped", name)
				return
			}
			l.logResult(name, result)
			ended(result, diff)
		})
		// Reading a report can take many times the memory of an idle agent.
		debug.FreeOSMemory()
	})
}

func (l *loop) logResult(name string, result host.Result) {
	for _, change := range result.Changes {
		line := strings.TrimSpace(change.Resource + " " + change.Property)
		if change.Applied {
			line += " (really changed)"
		}
		l.output.Printf(output.Config, "  %s", line)
	}
	if result.Omitted > 0 {
		l.output.Printf(output.Config, "  and %d more", result.Omitted)
	}
	for _, task := range result.Unjudged {
		l.output.Printf(output.Config, "  %s could not be checked", task)
	}
	summary := fmt.Sprintf("%s ended %s", name, result.Outcome)
	if result.Message == "" {
		l.Log.Info(summary)
	} else {
		summary += ": " + result.Message
		l.Log.Warn(summary)
	}
	l.output.Printf(output.Config, "%s", summary)
}
