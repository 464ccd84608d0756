// Package runs owns what jobs and release commands share: the start of a
// command on one machine, and the record of how it ended.
//
// A start is committed before any agent hears of it, and is never moved to
// another machine. So a command that may have started is never started again.
package runs

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/pkg/api/host"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// kept is how many runs a history holds, unless the newest id alone has more.
const kept = 100

// AfterRestore is why a run that a restore may have lost is unknown.
const AfterRestore = "the cluster was restored from older data, which cannot say whether it ran"

// Able reports whether a machine's agent can be given a command now.
func Able(w *plan.World, m *v1.Machine) bool {
	seen := w.SeenOf(m)
	heard := seen.Report.Level() >= level.Third && w.Now.Sub(seen.HeardAt) <= w.Heartbeat*3/2
	return heard && lifecycle.Active(m) && !m.Spec.Standby && !lifecycle.InUpkeep(m) && !lifecycle.Silent(m)
}

// Load counts the commands that each machine runs, by its name.
func Load(r state.Reader) map[string]int {
	load := map[string]int{}
	for _, run := range state.Running(r) {
		load[run.Machine]++
	}
	return load
}

// Choose returns the machine for a command that needs only one: one that is preferred,
// then one that stays, then the least busy, and then the lowest slot.
func Choose(r state.Reader, machines []*v1.Machine, preferred func(*v1.Machine) bool) *v1.Machine {
	stays := func(m *v1.Machine) bool { return !lifecycle.StandIn(m) && !m.Status.Replace }
	for _, better := range []func(*v1.Machine) bool{preferred, stays} {
		if slices.ContainsFunc(machines, better) {
			machines = each.Where(machines, better)
		}
	}
	load := Load(r)
	return slices.MinFunc(machines, func(a, b *v1.Machine) int {
		return cmp.Or(load[a.Name]-load[b.Name], a.Ordinal()-b.Ordinal(), cmp.Compare(a.Name, b.Name))
	})
}

// Unrecorded returns a machine whose agent still runs a command of a job or a fleet, or nil.
// The state lacks such a run after a restore, and after the job was deleted.
func Unrecorded(w *plan.World, machines []*v1.Machine, of v1.Ref) *v1.Machine {
	name := of.String()
	m, _ := each.Find(machines, func(m *v1.Machine) bool {
		report := w.SeenOf(m).Report
		return report != nil && !lifecycle.Silent(m) &&
			slices.ContainsFunc(report.Runs, func(run agentproto.RunReport) bool { return run.Of == name && run.Outcome == host.RunRunning })
	})
	return m
}

// Start orders a machine to make a run.
func Start(d *state.Draft, w *plan.World, run state.Run, m *v1.Machine) {
	run.Machine, run.MachineUID, run.Outcome, run.Started = m.Name, string(m.UID), host.RunRunning, metav1.NewMicroTime(w.Now)
	put(d, w, run)
}

// Omit records that a run was not started, or that nobody knows.
func Omit(d *state.Draft, w *plan.World, run state.Run, outcome host.RunOutcome, why string) {
	run.Outcome, run.Message, run.Ended, run.Command, run.Timeout = outcome, why, &run.Started, nil, 0
	put(d, w, run)
}

// put names a run. A restore repeats versions, so the name is random too.
func put(d *state.Draft, w *plan.World, run state.Run) {
	run.Name, run.Epoch = fmt.Sprintf("%012d-%s", d.Version(), names.Suffix(w.Rand)), state.ClusterOf(d).Epoch
	state.CommandRuns.Put(d, &run)
}

// Trim drops the oldest runs of a history. It keeps all that share an id with one that is running, or with the last that started.
func Trim(d *state.Draft, of v1.Ref) {
	history, needed := state.RunsOf(d, of), map[string]bool{}
	if len(history) <= kept {
		return
	}
	last := ""
	for _, run := range history {
		if run.MachineUID != "" {
			last = run.ID
		}
		needed[run.ID] = needed[run.ID] || run.Outcome == host.RunRunning
	}
	for _, run := range history[:len(history)-kept] {
		if !needed[run.ID] && run.ID != last {
			state.CommandRuns.Delete(d, run.Name)
		}
	}
}

// How says how a run failed, or why its outcome is unknown.
func How(run *state.Run) string {
	how := run.Message
	if run.ExitCode != nil {
		how = fmt.Sprintf("it exited with status %d", *run.ExitCode)
	}
	if run.Machine != "" {
		how = "on " + run.Machine + ", " + how
	}
	return how
}

// Deadline is when a run's timeout ends.
func Deadline(run *state.Run) time.Time { return run.Started.Add(run.Timeout.Std()) }
