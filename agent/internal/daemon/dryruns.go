package daemon

import (
	"maps"
	"slices"
	"time"

	"github.com/skein-fleet/skein/agent/internal/config"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// nextDryRun returns the first dry run that still waits. On the way it forgets
// those that were withdrawn, and gives up on those that have waited too long.
func (l *loop) nextDryRun(now time.Time) (next *agentproto.DryRun) {
	r, orders := &l.runs, l.orders().DryRuns
	if r.active == dryRunning && !slices.ContainsFunc(orders, func(o agentproto.DryRun) bool { return o.ID == r.dryRunID }) {
		r.cancel()
	}
	results, startBy := map[string]host.Result{}, map[string]time.Time{}
	for _, order := range orders {
		if result, ended := l.work.DryRuns[order.ID]; ended {
			results[order.ID] = result
			continue
		}
		if order.ID == r.dryRunID {
			continue
		}
		deadline, seen := r.startBy[order.ID]
		if !seen {
			deadline = now.Add(config.BusyWait(order.Code))
		}
		if l.due(deadline, now) {
			results[order.ID] = host.Result{Outcome: host.OutcomeBusy, Message: l.obstacle()}
			continue
		}
		if startBy[order.ID] = deadline; next == nil {
			next = &order
		}
	}
	l.work.DryRuns, r.startBy = results, startBy
	return next
}

func (l *loop) obstacle() string {
	switch r := &l.runs; {
	case !l.boot.ended:
		return "cloud-init is still running"
	case l.bootFailed():
		return "the user data failed at first boot"
	case r.active == applying:
		return "an apply is running"
	case r.active != idle:
		return "another dry run is running"
	}
	return "the agent was not connected to a server"
}

func (l *loop) startDryRun(order agentproto.DryRun) {
	l.runs.dryRunID = order.ID
	request := config.Request{Code: order.Code, DryRun: true, Diff: order.Diff, StartBy: l.runs.startBy[order.ID]}
	l.startRun(dryRunning, request, func(result host.Result, diff string) {
		results := map[string]host.Result{order.ID: result}
		maps.Copy(results, l.work.DryRuns)
		l.work.DryRuns = results
		if order.Diff {
			l.diffs.keep(order.ID, diff, time.Now())
		}
	})
}

// Diffs outlive their orders, because they are asked for after a run has ended.
const (
	diffLife = 15 * time.Minute
	maxDiffs = 8
)

// diffs holds recent values and diffs, oldest first, and only in memory.
type diffs []keptDiff

type keptDiff struct {
	id, text string
	until    time.Time
}

func (d *diffs) keep(id, text string, now time.Time) {
	if *d = append(*d, keptDiff{id, text, now.Add(diffLife)}); len(*d) > maxDiffs {
		*d = slices.Delete(*d, 0, 1)
	}
}

func (d *diffs) expire(now time.Time, wakeBy func(time.Time)) {
	if *d = slices.DeleteFunc(*d, func(kept keptDiff) bool { return !kept.until.After(now) }); len(*d) > 0 {
		wakeBy((*d)[0].until)
	}
}

func (l *loop) answer(question agentproto.Question) agentproto.Answer {
	if question.Diff == "" {
		return agentproto.Answer{ID: question.ID, Text: l.output.String()}
	}
	for _, kept := range l.diffs {
		if kept.id == question.Diff {
			return agentproto.Answer{ID: question.ID, Text: kept.text}
		}
	}
	return agentproto.Answer{ID: question.ID, Error: "the agent holds no diff of that dry run; run it again with --diff"}
}
