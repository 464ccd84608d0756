package leader

import (
	"slices"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/cluster/inventory"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/autoscale"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// watched is a Core over one stored machine, whose planners only note that they ran, and return what they are given.
type watched struct {
	*bench
	machine, fleet plan.Subject
	planned        []plan.Subject
	next           map[plan.Subject]plan.Next
}

func newWatched(t *testing.T) *watched {
	w := &watched{bench: newBench(t, 1), fleet: plan.FleetSubject(web), next: map[plan.Subject]plan.Next{}}
	for _, job := range w.step(0) {
		w.done(Done{ID: job.ID, Result: cloud.Result{Instance: cloud.Instance{ID: 1}}})
	}
	w.step(0)
	w.machine, w.timers = plan.MachineSubject(state.Machines.List(w.d)[0]), timers{}
	for i, p := range w.planners {
		w.planners[i].Plan = func(_ *state.Draft, _ *plan.World, name string) plan.Next {
			s := plan.Subject{Kind: p.Kind, Name: name}
			next := w.next[s]
			delete(w.next, s)
			w.planned = append(w.planned, s)
			return next
		}
	}
	return w
}

func (w *watched) seen() *plan.Seen { return w.world.Seen[w.machine.Name] }

// plans takes a step, and reports whether that planned the subject.
func (w *watched) plans(s plan.Subject, after time.Duration, events ...Event) bool {
	w.planned = nil
	w.step(after, events...)
	return slices.Contains(w.planned, s)
}

// asks has a subject planned now, with this result.
func (w *watched) asks(s plan.Subject, next plan.Next) []Job {
	w.next[s] = next
	w.others.push(s)
	return w.step(0)
}

// write takes a step that begins with an operator's write.
func (w *watched) write(edit func(*state.Draft)) {
	w.planned, w.d = nil, w.d.Fork()
	edit(w.d)
	w.Step(w.d, w.now, nil)
}

func (w *watched) editMachine(edit func(*v1.Machine)) {
	w.write(func(d *state.Draft) {
		m := new(*state.Machines.List(d)[0])
		edit(m)
		state.Machines.Put(d, m)
	})
}

func (w *watched) says(after time.Duration, report agentproto.Report) bool {
	return w.plans(w.machine, after, Heard{UID: w.machine.Name, At: w.now.Add(after), Report: &report})
}

func TestAHeartbeatIsNewsOnlyIfItDiffersOrEndsASilence(t *testing.T) {
	w := newWatched(t)
	w.world.Heartbeat = 20 * time.Second
	for i, c := range []struct {
		after  time.Duration
		report agentproto.Report
		news   bool
		// These are ages.
		notReady, revision time.Duration
	}{
		{0, agentproto.Report{Revision: "1", Ready: true}, true, 0, 0},
		{time.Second, agentproto.Report{Revision: "1", Ready: true}, false, time.Second, time.Second},
		{time.Second, agentproto.Report{Revision: "1"}, true, 0, 2 * time.Second},
		{time.Second, agentproto.Report{Revision: "1", NotReady: "other words"}, true, time.Second, 3 * time.Second},
		{time.Second, agentproto.Report{Revision: "2"}, true, 2 * time.Second, 0},
		{time.Minute - 1, agentproto.Report{Revision: "2"}, false, time.Minute + 2*time.Second - 1, time.Minute - 1},
		{time.Minute, agentproto.Report{Revision: "2"}, true, 0, 0},
	} {
		w.step(c.after / 2) // The leader itself is not paused.
		news := w.says(c.after-c.after/2, c.report)
		if notReady, revision := w.now.Sub(w.seen().NotReadySince), w.now.Sub(w.seen().RevisionAt); news != c.news || notReady != c.notReady || revision != c.revision {
			t.Errorf("report %d: news %t, unready for %s, on its revision for %s", i, news, notReady, revision)
		}
	}
	w.says(time.Second, agentproto.Report{Revision: "2"})
	news := w.says(time.Hour, agentproto.Report{Revision: "2"})
	if notReady, revision := w.now.Sub(w.seen().NotReadySince), w.now.Sub(w.seen().RevisionAt); !news || notReady != time.Second+w.world.Silence() || revision != notReady {
		t.Errorf("after the leader's own pause: news %t, unready for %s, on its revision for %s", news, notReady, revision)
	}
}

func TestNewsOfAMachineThatShouldServeReachesItsFleet(t *testing.T) {
	w := newWatched(t)
	vouch := func(alive bool) bool {
		return w.plans(w.fleet, 0, Vouched{UID: w.machine.Name, Alive: alive}, Vouched{UID: "gone"})
	}
	if !vouch(true) || !w.seen().PeersReach || vouch(true) {
		t.Error("for a machine that is starting, only a change is news")
	}
	w.editMachine(func(m *v1.Machine) { m.Status.StartedAt, m.Status.ReadySince = plan.Stamp(w.now), plan.Stamp(w.now) })
	if vouch(false) || !slices.Contains(w.planned, w.machine) {
		t.Errorf("for a Ready machine it planned %v", w.planned)
	}
	if w.editMachine(func(m *v1.Machine) { m.Status.ReadySince = nil }); !vouch(true) {
		t.Error("the fleet did not hear of an unhealthy machine")
	}
}

func TestALargeFleetHearsLateOnlyOfWhatChangesItsSummary(t *testing.T) {
	const rest = largeFleet * restPerMachine
	ill := func(m *v1.Machine) { m.Status.StartedAt = plan.Stamp(start) }
	vouch := func(w *watched) { w.step(0, Vouched{UID: w.machine.Name, Alive: true}) }
	for name, c := range map[string]struct {
		before func(*v1.Machine)
		news   func(*watched)
		wait   time.Duration
	}{
		"a new address":       {ill, func(w *watched) { w.editMachine(func(m *v1.Machine) { m.Status.Instance.IPv6 = "::1" }) }, summaryRests * rest},
		"an order to replace": {ill, func(w *watched) { w.editMachine(func(m *v1.Machine) { m.Status.Replace = true }) }, rest},
		"a machine's end": {ill, func(w *watched) {
			w.write(func(d *state.Draft) { state.Machines.Delete(d, state.Machines.Names(d)[0]) })
		}, rest},
		"word of an ill one":      {ill, vouch, rest},
		"word of one that starts": {func(*v1.Machine) {}, vouch, summaryRests * rest},
		"word of one that leaves": {func(m *v1.Machine) { ill(m); m.Status.Removal = &v1.Removal{} }, vouch, summaryRests * rest},
	} {
		w := newWatched(t)
		w.editMachine(c.before)
		w.asks(w.fleet, plan.Next{Size: largeFleet})
		if c.news(w); w.plans(w.fleet, c.wait-1) || !w.plans(w.fleet, 1) {
			t.Errorf("%s: the fleet did not rest for %s", name, c.wait)
		}
	}
}

func TestAnOperatorsEditWaitsForNoRestAndNoBackoff(t *testing.T) {
	w := newWatched(t)
	w.asks(w.fleet, plan.Next{Size: largeFleet})
	failed := plan.Trouble{Err: &cloud.Error{Fault: cloud.Invalid}, RetryAt: w.now.Add(time.Minute)}
	w.world.Refusals[web.Name] = failed
	w.write(func(d *state.Draft) {
		set := new(*state.Sets.Get(d, web.Name))
		set.Generation++
		state.Sets.Put(d, set)
	})
	if got := w.world.Refusals[web.Name]; !slices.Contains(w.planned, w.fleet) || !slices.Contains(w.planned, w.machine) || got != (plan.Trouble{Err: failed.Err}) {
		t.Errorf("it planned %v, and the refusal is %+v", w.planned, got)
	}
	for _, c := range []struct {
		op     cloud.Op
		edits  int64
		forget bool
	}{{cloud.OpAddNode, 0, false}, {cloud.OpDelete, 1, false}, {cloud.OpAddNode, 1, true}} {
		w.seen().Trouble, w.seen().FailedOp = failed, c.op
		if w.editMachine(func(m *v1.Machine) { m.Generation += c.edits }); (w.seen().Err == nil) != c.forget {
			t.Errorf("after %d edits, the trouble with %s is %+v", c.edits, c.op, w.seen().Trouble)
		}
	}
}

func TestTheWatchfulHearOfTheClustersCountsAndOfDryRuns(t *testing.T) {
	w := newWatched(t)
	run := plan.Subject{Kind: plan.OfRun, Name: "check"}
	w.asks(run, plan.Next{Watchful: true})
	if w.says(0, agentproto.Report{}); slices.Contains(w.planned, run) {
		t.Error("an ordinary report woke it")
	}
	if w.says(0, agentproto.Report{DryRuns: map[string]host.Result{"check": {}}}); !slices.Contains(w.planned, run) {
		t.Error("a dry run's result did not wake it")
	}
	w.asks(run, plan.Next{Watchful: true})
	if w.editMachine(func(m *v1.Machine) { m.Status.Replace = true }); slices.Contains(w.planned, run) {
		t.Error("a write that changes no count woke it")
	}
	if w.editMachine(func(m *v1.Machine) { m.Status.Agent = &v1.AgentStatus{} }); !slices.Contains(w.planned, run) {
		t.Error("an enrolment did not wake it")
	}
}

func TestEnrollingIsAnAgentsFirstWord(t *testing.T) {
	w := newWatched(t)
	if w.editMachine(func(m *v1.Machine) { m.Status.Replace = true }); !w.seen().HeardAt.IsZero() {
		t.Error("another write counted as one")
	}
	if w.editMachine(func(m *v1.Machine) { m.Status.Agent = &v1.AgentStatus{} }); !w.seen().HeardAt.Equal(w.now) {
		t.Errorf("it was heard at %s", w.seen().HeardAt)
	}
}

func TestOnlyTheNewestMeasurementsAreKept(t *testing.T) {
	w := newWatched(t)
	sample := func(uid string, ago time.Duration, value float64) Event {
		return Sampled{UID: uid, At: w.now.Add(-ago), Samples: []agentproto.Sample{{Value: value}}}
	}
	if w.step(0, sample(w.machine.Name, 0, 1), sample(w.machine.Name, time.Second, 2), sample("gone", 0, 3)); w.seen().Samples[0].Value != 1 {
		t.Errorf("the samples are %v", w.seen().Samples)
	}
	query := func(name string) plan.Subject { return plan.Subject{Kind: plan.OfQuery, Name: name} }
	reading := func(name string, ago time.Duration) Event {
		return Measured{query(name), autoscale.Reading{At: w.now.Add(-ago)}}
	}
	w.asks(w.fleet, plan.Next{Awaits: []plan.Subject{query("new")}})
	if !w.plans(w.fleet, 0, reading("old", time.Hour+1), reading("an hour old", time.Hour), reading("new", 0)) || len(w.world.Totals) != 2 {
		t.Errorf("it planned %v, and keeps %v", w.planned, w.world.Totals)
	}
	if w.plans(w.fleet, 0, reading("new", 0)) {
		t.Error("one wait was answered twice")
	}
}

func TestNothingIsRememberedOfWhatIsGone(t *testing.T) {
	w := newWatched(t)
	w.editMachine(func(m *v1.Machine) { m.Status.Instance.ID = 0 })
	w.world.Refusals[web.Name], w.world.SoldOut[web.Name], w.world.BrakeLifted[web] = plan.Trouble{}, plan.SoldOut{}, w.now
	w.editMachine(func(m *v1.Machine) { m.Status.Instance.ID = 1 })
	w.asks(w.machine, plan.Next{Awaits: []plan.Subject{{Kind: plan.OfAgent, Name: w.machine.Name}}})
	w.write(func(d *state.Draft) {
		state.Machines.Delete(d, state.Machines.Names(d)[0])
		state.Sets.Delete(d, web.Name)
	})
	k := w.world
	if len(k.Seen)+len(k.ByID)+len(k.ByLabel)+len(k.Refusals)+len(k.SoldOut)+len(k.BrakeLifted)+len(w.waiters)+len(w.index.silent)+len(w.index.pending) > 0 || k.Census != (plan.Census{}) {
		t.Errorf("left: %+v, %+v, %v", *k, w.index, w.waiters)
	}
}

func TestTimersStartOverAfterAStallOrAResume(t *testing.T) {
	w := newWatched(t)
	if w.step(2 * w.world.Heartbeat); w.world.HearingSince().Equal(w.now) {
		t.Error("two heartbeats counted as a stall")
	}
	if w.step(2*w.world.Heartbeat + 1); !w.world.HearingSince().Equal(w.now) {
		t.Error("a stall went unnoticed")
	}
	for _, c := range []struct {
		cluster           state.Cluster
		replans, restarts bool
	}{{state.Cluster{Level: 2, Account: 7}, false, false}, {state.Cluster{Level: 3}, true, false}, {state.Cluster{Level: 3, Frozen: "x"}, true, false}, {state.Cluster{Level: 3}, true, true}} {
		w.step(time.Second)
		w.write(func(d *state.Draft) { state.Clusters.Put(d, &c.cluster) })
		if slices.Contains(w.planned, w.fleet) != c.replans || slices.Contains(w.planned, w.machine) != c.replans || w.world.TermStart.Equal(w.now) != c.restarts {
			t.Errorf("%+v: it planned %v, and has watched since %s", c.cluster, w.planned, w.world.TermStart)
		}
	}
}

func TestAStepSaysWhenTheNextIsDue(t *testing.T) {
	w := newWatched(t)
	due := func() time.Duration {
		_, at := w.Step(w.d.Fork(), w.now, nil)
		return at.Sub(w.now)
	}
	if got := due(); got != w.world.Heartbeat {
		t.Errorf("with nothing to do, in %s", got)
	}
	for _, after := range []time.Duration{5, 3, 4} {
		w.asks(w.fleet, plan.Next{WakeAt: w.now.Add(after * time.Second)})
	}
	if got := due(); got != 3*time.Second || !w.plans(w.fleet, got) || w.plans(w.fleet, 2*time.Second) {
		t.Errorf("with timers, in %s, and it planned %v", got, w.planned)
	}
	for i := range roundsPerStep*machinesPerRound + 1 {
		w.wake(plan.Subject{Kind: plan.OfMachine, Name: time.Duration(i).String()})
	}
	if got := due(); got != 0 {
		t.Errorf("with work left over, in %s", got)
	}
}

func TestACallThatMeetsTheRateLimitIsNotAnswered(t *testing.T) {
	limited := cloud.Result{Err: &cloud.Error{Fault: cloud.RateLimited}}
	w, answers := newWatched(t), 0
	request := plan.Next{Requests: []plan.Request{{Call: cloud.Call{Op: cloud.OpGet}, Answered: func(*state.Draft, *plan.World, plan.Answer) plan.Next {
		answers++
		return plan.Next{}
	}}}}
	if !w.plans(w.machine, 0, Done{w.asks(w.machine, request)[0].ID, limited}) || len(w.step(time.Second)) > 0 {
		t.Error("a machine's call is for its planner to ask for again")
	}
	if w.step(0, Done{w.step(0, Ask{Ticket: 1, Call: cloud.Call{Op: cloud.OpGet}})[0].ID, limited}); len(w.step(time.Second)) > 0 {
		t.Error("an operator's call was repeated")
	}
	w.step(0, Done{w.asks(w.fleet, request)[0].ID, limited})
	again := w.step(time.Second)
	if len(again) != 1 || answers > 0 {
		t.Fatalf("%d calls were repeated, and %d answered", len(again), answers)
	}
	if w.step(0, Done{ID: again[0].ID}); answers != 1 {
		t.Errorf("the repeat had %d answers", answers)
	}
}

func TestAFleetTellsOfALongRateLimitWhileItLasts(t *testing.T) {
	b, rateLimited := newBench(t, 1), reason.Reason(cloud.RateLimited)
	jobs := b.step(0)
	create := jobs[slices.IndexFunc(jobs, func(j Job) bool { return j.Call.Op == cloud.OpCreate })]
	b.step(0, Done{create.ID, cloud.Result{Err: &cloud.Error{Fault: cloud.RateLimited}, Rate: cloud.Rate{Reset: b.now.Add(longRefusal)}}})
	if b.step(0); !b.waits(rateLimited) {
		t.Error("it does not say why it waits")
	}
	b.step(longRefusal)
	if b.step(0); b.waits(rateLimited) {
		t.Error("it still says so")
	}
}

func TestEveryCallButAListingNamesTheAccount(t *testing.T) {
	w := newWatched(t)
	w.write(func(d *state.Draft) { state.Clusters.Put(d, &state.Cluster{Level: 2, Account: 7}) })
	jobs := w.step(0, Ask{Ticket: 1, Call: cloud.Call{Op: cloud.OpList}}, Ask{Ticket: 2, Call: cloud.Call{Op: cloud.OpGet}})
	if len(jobs) != 2 || jobs[0].Call.Account != 0 || jobs[1].Call.Account != 7 {
		t.Fatalf("got %+v", jobs)
	}
	if w.plans(inventory.Soon, 0, Done{ID: jobs[0].ID}) {
		t.Errorf("an ordinary answer planned %v", w.planned)
	}
	if !w.plans(inventory.Soon, 0, Done{jobs[1].ID, cloud.Result{Err: &cloud.Error{Fault: cloud.WrongAccount}}}) {
		t.Errorf("another account's token planned %v", w.planned)
	}
}
