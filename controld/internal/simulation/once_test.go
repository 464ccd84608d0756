package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// The commands of jobs and releases, beside fails. A slow one outlasts startupTimeout, and several moments of a job.
const (
	quick      = "quick"
	slow       = "slow"
	runTimeout = 4 * time.Minute
)

// process is a command that has really started.
type process struct {
	record  *state.Run
	in      *instance
	outcome host.RunOutcome
	// lost is true if a reboot or a death kept its agent from learning the outcome.
	lost bool
}

// once is what promise 13 is judged by.
type once struct {
	processes []*process
	// asked has the fleets whose operator has asked for a release command since one last started.
	asked    map[v1.Ref]bool
	releases int
}

func (p *process) running() bool {
	return p.outcome == host.RunRunning && !p.in.deleting && !p.in.off && p.in.Status != "offline"
}

// runCommands starts each run of the orders once, and reports on them.
func (w *world) runCommands(in *instance, report *agentproto.Report) {
	own := func(id string) *process {
		p, _ := each.Find(w.once.processes, func(p *process) bool { return p.in == in && p.record.Name == id })
		return p
	}
	for _, order := range in.agent.orders.Runs {
		record := state.CommandRuns.Get(w.view(), order.ID)
		switch {
		case own(order.ID) != nil:
		case order.AskOnly:
			report.Runs = append(report.Runs, agentproto.RunReport{ID: order.ID, Of: order.Of, Outcome: host.RunUnknown, Message: "it never had the order"})
		case record != nil && state.ClusterOf(w.view()).Frozen == "":
			w.startProcess(&process{record: record, in: in, outcome: host.RunRunning})
		}
	}
	for _, p := range w.once.processes {
		ordered := func(order agentproto.Run) bool { return order.ID == p.record.Name }
		if p.in != in || p.outcome != host.RunRunning && !slices.ContainsFunc(in.agent.orders.Runs, ordered) {
			continue
		}
		said := agentproto.RunReport{ID: p.record.Name, Of: p.record.Of.String(), Outcome: p.outcome}
		if p.lost && p.outcome != host.RunRunning {
			said.Outcome, said.Message = host.RunUnknown, "the machine restarted"
		} else if p.outcome != host.RunRunning {
			said.ExitCode, said.Tail = new(map[host.RunOutcome]int{host.RunFailed: 1}[p.outcome]), "done\n"
		}
		report.Runs = append(report.Runs, said)
	}
}

func (w *world) startProcess(p *process) {
	w.checkOnce(p)
	w.once.processes = append(w.once.processes, p)
	takes, outcome, boots := 20*time.Second, host.RunSucceeded, p.in.agent.boots
	switch p.record.Command[0] {
	case slow:
		takes = 150 * time.Second
	case fails:
		outcome = host.RunFailed
	}
	w.narrate("%s %s starts on %s, try %d", strings.ToLower(p.record.Of.Kind), p.record.ID, p.record.Machine, p.record.Attempt)
	w.after(takes, func() {
		p.outcome, p.lost = outcome, p.in.Status == "offline" || p.in.agent.boots != boots
		w.speak(p.in)
	})
}

func (w *world) runsCommand(in *instance) bool {
	return slices.ContainsFunc(w.once.processes, func(p *process) bool { return p.in == in && p.running() })
}

// checkOnce is promise 13, and the rule that runs never overlap.
func (w *world) checkOnce(p *process) {
	run, tries := p.record, int32(0)
	job := state.Jobs.Get(w.view(), run.Of.Name)
	for _, earlier := range w.once.processes {
		was := earlier.record
		if was.Of != run.Of {
			continue
		}
		sibling := run.Of != run.Fleet && was.ID == run.ID && job.Spec.Machines == v1.JobOnAll && earlier.in != p.in
		unreachable := earlier.in.agent.failed || w.checks.released[earlier.in.uid] || w.forgotten[earlier.in.uid] || was.Epoch != run.Epoch && state.MachineByUID(w.view(), earlier.in.uid) == nil
		switch {
		case sibling:
		case earlier.running() && !unreachable:
			w.broken(13, "%s %s starts while %s runs on instance %d", run.Of, run.ID, was.ID, earlier.in.ID)
		case run.Of == run.Fleet:
			if was.Revision == run.Revision && !w.once.asked[run.Of] {
				w.broken(13, "the release command of %s starts again, and no operator has asked", run.Of)
			}
		case was.ID == run.ID:
			if tries++; earlier.outcome != host.RunFailed || earlier.lost || tries > job.Spec.Retries {
				w.broken(13, "run %s of %s starts again after %d tries, the last of them %s", run.ID, run.Of, tries, earlier.outcome)
			}
		}
	}
	if run.Of == run.Fleet {
		w.once.releases++
		delete(w.once.asked, run.Of)
	}
}

// noteAsking returns what records, after an operator's edit, whether it asks for a release command.
func (w *world) noteAsking(d *state.Draft, r request) func() {
	fingerprint := func(o v1.Owner) string {
		return fmt.Sprint(state.HistoryOf(d, v1.RefOf(o)).Current().Number, v1.ReleaseOf(o))
	}
	before := map[v1.Ref]string{}
	for _, o := range state.Fleets(d) {
		before[v1.RefOf(o)] = fingerprint(o)
	}
	return func() {
		for _, o := range state.Fleets(d) {
			if ref := v1.RefOf(o); fingerprint(o) != before[ref] || ref == r.about && strings.HasPrefix(r.what, string(v1.ActionResume)) {
				w.once.asked[ref] = true
			}
		}
	}
}

// checkOutcome holds what the log says of a run, and of a release, to what really happened.
func (w *world) checkOutcome(c state.Change) {
	switch record := c.New.(type) {
	case *state.Run:
		p, _ := each.Find(w.once.processes, func(p *process) bool { return p.record.Name == record.Name })
		known := record.Outcome == host.RunSucceeded || record.Outcome == host.RunFailed
		if known && (p == nil || p.outcome != record.Outcome || p.lost) {
			w.broken(13, "run %s of %s is recorded as %s, and its process is %+v", record.ID, record.Of, record.Outcome, p)
		}
	case *state.History:
		old, _ := c.Old.(*state.History)
		for _, rev := range record.Revisions {
			if old == nil || rev.Release != nil || cmp.Or(revision.WithHash(old, rev.Hash), &rev).Release == nil || w.dropsRelease(record) {
				continue
			}
			if !slices.ContainsFunc(w.once.processes, func(p *process) bool { return p.record.Revision == rev.Hash && p.outcome == host.RunSucceeded }) {
				w.broken(13, "revision %d of %s counts as released, and its command has not succeeded", rev.Number, record.Name)
			}
		}
	}
}

func (w *world) dropsRelease(h *state.History) bool {
	return slices.ContainsFunc(state.Fleets(w.view()), func(o v1.Owner) bool { return v1.RefOf(o).String() == h.Name && v1.ReleaseOf(o) == nil })
}

// checkReleased judges a machine that begins to serve its revision.
func (w *world) checkReleased(in *instance) {
	m := state.MachineByUID(w.view(), in.uid)
	pending, released := false, false
	for _, rev := range state.HistoryOf(w.view(), state.FleetOf(m)).Revisions {
		if hashes := revision.In(&rev, m.Spec.FailureDomain).Hashes; hashes.Instance == m.Status.Revision.Instance && hashes.InPlace == m.Status.Revision.InPlace {
			pending, released = pending || rev.Release != nil, released || rev.Release == nil
		}
	}
	if pending && !released && !m.Status.Instance.Adopted {
		w.broken(13, "%s serves a revision whose release command has not succeeded", m.Name)
	}
}

// commandRuns runs the scenario commands about jobs and releases, and reports whether it knew the verb.
func (s *scenario) commandRuns(verb string, args []string) bool {
	job := v1.Ref{Kind: v1.KindJob, Name: s.manifest.Name}
	switch verb {
	case "run-job":
		s.act(job, v1.ActionRun)
	case "registry-down":
		s.registryDownUntil = s.now.Add(duration(args[0]))
	case "other":
		other := newManifest()
		for _, setting := range args {
			other.set(setting)
		}
		s.apply(other)
	case "runs":
		for _, run := range slices.Concat(state.RunsOf(s.view(), s.manifest.ref()), state.RunsOf(s.view(), job)) {
			s.decisions = append(s.decisions, strings.Join(strings.Fields(fmt.Sprintln(run.ID, run.Machine, run.Outcome, run.Message)), " "))
		}
		for _, w := range cmp.Or(state.Jobs.Get(s.view(), job.Name), &v1.Job{}).Status.Waiting {
			s.decisions = append(s.decisions, fmt.Sprintf("the job's %s: %s: %s", map[bool]string{true: "trouble", false: "wait"}[w.Trouble], w.Reason, w.Message))
		}
	default:
		return false
	}
	return true
}
