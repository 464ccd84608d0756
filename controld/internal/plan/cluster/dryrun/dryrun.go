// Package dryrun gathers the answers to a dry run.
package dryrun

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// maxDetailedGroups bounds a run's size when every machine answers differently.
const maxDetailedGroups = 40

// Planner plans dry runs, by name.
func Planner() plan.Planner {
	return plan.Planner{
		Kind: plan.OfRun,
		Plan: func(d *state.Draft, w *plan.World, name string) plan.Next {
			return gather(d, w, state.Runs.Get(d, name))
		},
		All: state.Runs.Names,
		Concerns: func(c state.Change) []plan.Subject {
			if run, ok := c.New.(*v1.ConfigRun); ok && c.Old == nil {
				return []plan.Subject{{Kind: plan.OfRun, Name: run.Name}}
			}
			return nil
		},
	}
}

// gather collects the answers to a dry run. It always ends: a machine that is gone
// or silent, or that misses the deadline, is Unreachable.
func gather(d *state.Draft, w *plan.World, stored *v1.ConfigRun) (next plan.Next) {
	if stored == nil || stored.Status.CompletedAt != nil {
		return next
	}
	next.Size, next.Watchful = len(stored.Status.Pending), true
	run := new(*stored)
	run.Status.Pending, run.Status.Groups = nil, slices.Clone(stored.Status.Groups)
	late := next.Passed(w.Now, plan.Latest(run.Status.Deadline.Time, w.HearingSince().Add(w.Silence())))
	groups := map[string]int{}
	for i := range run.Status.Groups {
		run.Status.Groups[i].Machines = slices.Clone(run.Status.Groups[i].Machines)
		groups[revision.Hash(run.Status.Groups[i].Result)] = i
	}
	for _, name := range stored.Status.Pending {
		result, ok := answer(w, state.Machines.Get(d, name), run, late)
		if !ok {
			run.Status.Pending = append(run.Status.Pending, name)
			continue
		}
		if _, known := groups[revision.Hash(result)]; !known && len(groups) >= maxDetailedGroups {
			result = summary(result)
		}
		key := revision.Hash(result)
		if _, known := groups[key]; !known {
			groups[key] = len(run.Status.Groups)
			run.Status.Groups = append(run.Status.Groups, v1.ResultGroup{Result: result})
		}
		group := &run.Status.Groups[groups[key]]
		group.Machines = append(group.Machines, name)
	}
	if len(run.Status.Pending) == 0 {
		run.Status.CompletedAt = new(metav1.NewTime(w.Now))
	} else if len(run.Status.Pending) == len(stored.Status.Pending) {
		return next
	}
	for _, group := range run.Status.Groups {
		slices.Sort(group.Machines)
	}
	slices.SortFunc(run.Status.Groups, func(a, b v1.ResultGroup) int {
		return cmp.Or(cmp.Compare(oddness(b), oddness(a)), cmp.Compare(len(a.Machines), len(b.Machines)), cmp.Compare(a.Machines[0], b.Machines[0]))
	})
	state.Runs.Put(d, run)
	return next
}

func answer(w *plan.World, m *v1.Machine, run *v1.ConfigRun, late bool) (host.Result, bool) {
	unreachable := func(why string) (host.Result, bool) {
		return host.Result{Outcome: host.OutcomeUnreachable, Message: why}, true
	}
	if m == nil {
		return unreachable("the machine was removed")
	}
	if report := w.SeenOf(m).Report; report != nil {
		if ignored := level.Beyond(orders.CodeOfRun(run), report.Level()); len(ignored) > 0 {
			return host.Result{Outcome: host.OutcomeFailed, Message: string(reason.AgentTooOld) + ": " + reason.TooOld(report.Version, ignored)}, true
		}
		if result, ok := report.DryRuns[string(run.UID)]; ok {
			return result, true
		}
	}
	switch {
	case m.Status.Agent == nil:
		return unreachable("the agent has not enrolled")
	case lifecycle.Silent(m):
		return unreachable("the agent is silent")
	case late:
		return unreachable("no answer before the run's deadline")
	}
	return host.Result{}, false
}

// summary drops the detail, but never the fact that something really changed, or was not judged.
func summary(r host.Result) host.Result {
	short := host.Result{Outcome: r.Outcome, Message: "too many different results to list; run it on one machine for the detail"}
	if slices.ContainsFunc(r.Changes, func(c host.Change) bool { return c.Applied }) {
		short.Changes = []host.Change{{Resource: "(not listed)", Applied: true}}
	}
	if len(r.Unjudged) > 0 {
		short.Unjudged = []string{"(not listed)"}
	}
	return short
}

func oddness(g v1.ResultGroup) int {
	if g.Outcome == host.OutcomeClean || g.Outcome == host.OutcomePending {
		return 0
	}
	return 1
}
