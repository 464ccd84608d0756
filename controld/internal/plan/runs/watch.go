package runs

import (
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	kind = "command"
	// graceHeartbeats is how long past its timeout an agent has to end a command and say so.
	graceHeartbeats = 6
	// tailsKept is for each outcome. It bounds the output in the state, however many machines share an id.
	tailsKept = 3
)

// Planner records how each run ends.
func Planner() plan.Planner {
	running := func(run *state.Run) bool { return run != nil && run.Outcome == host.RunRunning }
	kept := tails{}
	return plan.Planner{
		Kind: kind,
		Plan: func(d *state.Draft, w *plan.World, name string) plan.Next {
			if run := state.CommandRuns.Get(d, name); running(run) {
				return watch(d, w, run, kept)
			}
			return plan.Next{}
		},
		All: func(r state.Reader) []string { return each.Map(state.Running(r), (*state.Run).GetName) },
		Concerns: func(c state.Change) (subjects []plan.Subject) {
			run, isRun := c.New.(*state.Run)
			switch {
			case !isRun:
				return nil
			case running(run):
				subjects = append(subjects, plan.Subject{Kind: kind, Name: run.Name})
			case run.MachineUID != "": // It may have held a drain.
				subjects = append(subjects, plan.Subject{Kind: plan.OfMachine, Name: run.MachineUID})
			}
			return append(subjects, plan.Subject{Kind: run.Of.Kind, Name: run.Of.Name})
		},
	}
}

func watch(d *state.Draft, w *plan.World, stored *state.Run, kept tails) (next plan.Next) {
	run, m := new(*stored), state.MachineByUID(d, stored.MachineUID)
	run.Outcome, run.Ended = host.RunUnknown, plan.Stamp(w.Now)
	if m == nil {
		run.Message = "the machine was removed before it said how the command ended"
		state.CommandRuns.Put(d, run)
		return next
	}
	switch said := w.SeenOf(m).Report.Run(run.Name); {
	case said != nil && said.Outcome != host.RunRunning:
		run.Outcome, run.ExitCode, run.Message = said.Outcome, said.ExitCode, said.Message
		if said.Ended.After(run.Started.Time) && said.Ended.Before(w.Now) { // Its clock may be wrong.
			run.Ended = plan.Stamp(said.Ended)
		}
		if kept.admit(run) {
			run.Tail = said.Tail
		}
	case m.Status.Instance.Gone:
		run.Message = "the instance was deleted before its agent said how the command ended"
	case givenUp(d, w, m, run, said != nil):
		run.Message = "its agent did not say how the command ended, and the timeout has passed"
	default:
		next.Awaits = []plan.Subject{{Kind: plan.OfAgent, Name: run.MachineUID}}
		next.WakeBy(w.Now.Add(w.Heartbeat))
		return next
	}
	state.CommandRuns.Put(d, run)
	return next
}

// givenUp is true only once the agent would have ended the command. A freeze may have kept the order from it.
func givenUp(r state.Reader, w *plan.World, m *v1.Machine, run *state.Run, saidRunning bool) bool {
	if state.ClusterOf(r).Frozen != "" || saidRunning && !lifecycle.Silent(m) {
		return false
	}
	return w.Now.After(plan.Latest(Deadline(run), w.WatchedSince(m)).Add(graceHeartbeats * w.Heartbeat))
}

// tails counts, for each job and fleet, the outputs of its latest try that this term has kept.
type tails map[v1.Ref]*tailCount

type tailCount struct {
	id      string
	attempt int32
	kept    map[host.RunOutcome]int
}

func (t tails) admit(run *state.Run) bool {
	c := t[run.Of]
	if c == nil || c.id != run.ID || c.attempt < run.Attempt {
		c = &tailCount{run.ID, run.Attempt, map[host.RunOutcome]int{}}
		t[run.Of] = c
	}
	c.kept[run.Outcome]++
	return c.kept[run.Outcome] <= tailsKept
}

// HoldsDrain reports whether a command keeps a machine's drain from starting. An agent that is silent could not drain anyway.
func HoldsDrain(p *plan.Step) bool {
	for _, run := range state.RunningOn(p.State, p.M) {
		if lifecycle.Silent(p.M) || p.M.Status.Instance.Gone || p.Due(Deadline(run)) {
			continue
		}
		what := run.Of.String()
		if run.Of == run.Fleet {
			what = "the release command"
		}
		p.Wait(reason.AwaitingRun, "the drain waits for "+what+", which is running on the machine", "it ends, or its timeout does at "+reason.Clock(Deadline(run)))
		return true
	}
	return false
}
