package job

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/runs"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	// lateHeartbeats is how long a run may wait for a machine before that is trouble.
	lateHeartbeats = 6
	// maxRetryHeartbeats bounds the wait before a retry, which starts at one heartbeat and doubles.
	maxRetryHeartbeats = 30
)

// machines returns the fleet's, and those of them that can take a run now.
func (p *pass) machines() (all, ready []*v1.Machine) {
	if p.fleet == nil {
		return nil, nil
	}
	all = state.Machines.InFleet(p.d, p.status.Fleet)
	p.Size = len(all)
	return all, each.Where(all, p.takes)
}

func (p *pass) takes(m *v1.Machine) bool {
	return serves(m) && runs.Able(p.World, m) && p.SeenOf(m).Report.Ready
}

// serves is true of a machine that is on record as Ready, and is in no turn.
func serves(m *v1.Machine) bool {
	s := &m.Status
	return s.ReadySince != nil && s.Update == nil && s.Drain == nil && s.Upkeep.Turn == nil && !m.Spec.Standby
}

// obstacle says why no run can start now, or is empty.
func (p *pass) obstacle(all, ready []*v1.Machine) string {
	unheard := func(m *v1.Machine) bool { return serves(m) && p.SeenOf(m).Report == nil }
	switch busy := runs.Unrecorded(p.World, all, v1.RefOf(p.job)); {
	case p.cluster.Frozen != "":
		return "the cluster is frozen"
	case p.fleet == nil:
		return "its fleet does not exist"
	case slices.ContainsFunc(all, unheard) && (p.job.Spec.Machines == v1.JobOnAll || len(ready) == 0):
		return "the leader has yet to hear from the machines"
	case len(ready) == 0 && slices.ContainsFunc(all, func(m *v1.Machine) bool { return serves(m) && p.SeenOf(m).Report.Level() < level.Third }):
		return "the agents are too old for jobs; run `skein agents upgrade " + p.status.Fleet.String() + "`"
	case len(ready) == 0:
		return p.status.Fleet.String() + " has no ready machine"
	case busy != nil && p.status.Current.Outcome == "":
		return "an earlier run is still going on " + busy.Name
	}
	return ""
}

// begin starts the round that is waiting.
func (p *pass) begin() {
	round := p.status.Current
	if round == nil || round.Outcome != "" {
		return
	}
	all, ready := p.machines()
	if why := p.obstacle(all, ready); why != "" {
		p.explainWait(round, why)
		return
	}
	first := p.record(round)
	if first.Attempt = 1; p.job.Spec.Machines == v1.JobOnOne {
		all, ready = nil, []*v1.Machine{p.choose(ready)}
	}
	for _, m := range all {
		if m.Status.StartedAt != nil && lifecycle.Active(m) && !m.Spec.Standby && !p.takes(m) {
			left := p.record(round)
			left.Machine = m.Name
			runs.Omit(p.d, p.World, left, host.RunSkipped, "the machine was not ready")
		}
	}
	for _, m := range ready {
		runs.Start(p.d, p.World, first, m)
	}
	p.status.Current = new(*round)
	p.status.Current.Outcome = host.RunRunning
	p.follow()
}

func (p *pass) explainWait(round *v1.JobRound, why string) {
	p.WakeBy(p.Now.Add(p.Heartbeat / 10))
	switch message := "run " + round.ID + " has not started, because " + why; {
	case p.cluster.Frozen != "":
		p.Frozen(p.cluster.Frozen)
	case p.Passed(p.Now, plan.Latest(round.Due.Time, p.HearingSince()).Add(lateHeartbeats*p.Heartbeat)) && !p.fleetIsNew():
		p.Trouble(reason.JobWaiting, message, "that ends; it then starts late, unless the next is due by then")
	default:
		p.Wait(reason.JobWaiting, message, "that ends")
	}
}

// choose prefers a machine with code that has proved itself to a canary.
func (p *pass) choose(ready []*v1.Machine) *v1.Machine {
	good := revision.LastGood(state.HistoryOf(p.d, p.status.Fleet))
	proven := ""
	if good != nil {
		proven = revision.In(good, "").Hashes.InPlace
	}
	return runs.Choose(p.d, ready, func(m *v1.Machine) bool { return m.Status.Revision.InPlace == proven })
}

// tries returns the latest try of the current round: one, or one for each machine.
func (p *pass) tries() (latest []*state.Run) {
	at := map[string]int{}
	for _, run := range state.RunsOf(p.d, v1.RefOf(p.job)) {
		if run.ID != p.status.Current.ID || run.MachineUID == "" {
			continue
		}
		// A retry follows the try on its own machine, or else the only one.
		if i, again := at[run.MachineUID]; again || run.Attempt > 1 {
			latest[i] = run
		} else {
			at[run.MachineUID], latest = len(latest), append(latest, run)
		}
	}
	return latest
}

// follow retries what has failed in the round under way, and ends it.
func (p *pass) follow() {
	round := p.status.Current
	switch {
	case round == nil:
		return
	case round.Outcome == "":
		if p.restored(round.Epoch) {
			p.lose(round)
		}
		return
	}
	tries := p.tries()
	running := each.Where(tries, func(run *state.Run) bool { return run.Outcome == host.RunRunning })
	if p.Size = len(tries); len(running) > 0 {
		p.Wait(reason.JobRunning, "run "+round.ID+" is under way on "+reason.Names(each.Map(running, func(run *state.Run) string { return run.Machine })),
			"it ends, or its timeout does at "+reason.Clock(runs.Deadline(running[len(running)-1])))
	}
	if retrying := p.retry(tries); len(running) > 0 || retrying {
		return
	}
	bad := each.Where(tries, func(run *state.Run) bool { return run.Outcome != host.RunSucceeded })
	if len(bad) == 0 {
		p.conclude(round, host.RunSucceeded, "")
		return
	}
	worst, failed := each.Find(bad, func(run *state.Run) bool { return run.Outcome == host.RunFailed })
	verb := "run %s failed: %s"
	if !failed {
		worst, verb = bad[0], "the outcome of run %s is unknown: %s"
	}
	message := fmt.Sprintf(verb, round.ID, runs.How(worst))
	if len(tries) > 1 {
		message += fmt.Sprintf(" (%d of %d machines did not succeed)", len(bad), len(tries))
	}
	p.conclude(round, worst.Outcome, message+"; see `skein logs "+v1.RefOf(p.job).String()+"`")
}

// retry starts again each try that has failed and may, and reports whether any is to come. One that finds no machine within the timeout lapses.
func (p *pass) retry(tries []*state.Run) (retrying bool) {
	failed := each.Where(tries, func(run *state.Run) bool { return run.Outcome == host.RunFailed && run.Attempt <= p.job.Spec.Retries })
	if len(failed) == 0 || p.restored(p.status.Current.Epoch) {
		return false
	}
	_, ready := p.machines()
	for _, run := range failed {
		at := run.Ended.Add(min(p.Heartbeat<<(run.Attempt-1), maxRetryHeartbeats*p.Heartbeat))
		able, own := ready, p.job.Spec.Machines == v1.JobOnAll || len(tries) > 1
		if own {
			able = each.Where(ready, func(m *v1.Machine) bool { return string(m.UID) == run.MachineUID })
		}
		switch {
		case own && state.MachineByUID(p.d, run.MachineUID) == nil, p.Now.After(plan.Latest(at, p.TermStart).Add(p.job.Spec.Timeout.Std())):
			continue
		case p.Passed(p.Now, at) && len(able) > 0 && p.cluster.Frozen == "":
			again := p.record(p.status.Current)
			again.Attempt = run.Attempt + 1
			runs.Start(p.d, p.World, again, p.choose(able))
		case !retrying:
			p.Wait(reason.JobWaiting, fmt.Sprintf("try %d of run %s failed: %s", run.Attempt, run.ID, runs.How(run)), "it is tried again, from "+reason.Clock(at))
		}
		retrying = true
	}
	return retrying
}

// conclude makes a round the last one.
func (p *pass) conclude(round *v1.JobRound, outcome host.RunOutcome, message string) {
	s, ended := p.status, new(*round)
	if ended.Outcome, ended.Message = outcome, message; s.Current == round {
		s.Current = nil
	}
	recovers := s.Last == nil || s.Last.Outcome != host.RunSucceeded
	if s.Last = ended; outcome != host.RunSucceeded {
		p.Warn(p.job, whyOf(ended), "%s", message)
		return
	}
	// A frequent job would push every other Event out.
	if round.Ordered || recovers || s.LastSuccess == nil || s.Next == nil || s.Next.Sub(round.Due.Time) >= time.Hour {
		p.Note(p.job, reason.JobSucceeded, "run %s succeeded", round.ID)
	}
	if s.LastSuccess = stamp(p.Now); s.Missed != nil && round.Due.After(s.Missed.At.Time) {
		s.Missed = nil
	}
}
