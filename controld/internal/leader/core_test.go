package leader

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// bench runs a Core on one draft, with no Linode to answer it.
type bench struct {
	*Core
	d   *state.Draft
	now time.Time
	// passes counts those over the fleet.
	passes int
}

var web = v1.Ref{Kind: v1.KindMachineSet, Name: "web"}

func newBench(t *testing.T, replicas int32) *bench {
	b := &bench{d: state.NewStore().Draft(), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	state.Clusters.Put(b.d, &state.Cluster{ID: "0123456789ab", Level: level.Second})
	set := &v1.MachineSet{TypeMeta: v1.TypeOf(web.Kind), ObjectMeta: metav1.ObjectMeta{Name: web.Name}}
	set.Spec.Replicas = &replicas
	set.Spec.Template.Spec.ProviderSpec.Value = &v1.Linode{Region: "east", LinodeSettings: v1.LinodeSettings{Type: "small", Image: "first", UserData: "#!/bin/sh"}}
	kinds.Default(set)
	if err := revision.Save(b.d, set, &state.History{}, "", b.now); err != nil {
		t.Fatal(err)
	}
	b.Core = NewCore(plan.Settings{Heartbeat: 10 * time.Second, Inventory: time.Minute, MaxMachines: 450}, rand.New(rand.NewPCG(1, 2)))
	b.wrap(web.Kind, func(string) { b.passes++ })
	return b
}

func (b *bench) wrap(kind string, before func(name string)) {
	i := slices.IndexFunc(b.planners, func(p plan.Planner) bool { return p.Kind == kind })
	inner := b.planners[i].Plan
	b.planners[i].Plan = func(d *state.Draft, w *plan.World, name string) plan.Next {
		before(name)
		return inner(d, w, name)
	}
}

func (b *bench) step(after time.Duration, events ...Event) []Job {
	b.now, b.d = b.now.Add(after), b.d.Fork()
	jobs, _ := b.Step(b.d, b.now, events)
	return jobs
}

func (b *bench) waits(why reason.Reason) bool {
	return reason.Has(state.OwnerOf(b.d, web).OwnerStatus().Waiting, why)
}

func TestALargeFleetGrowsInSmallEntriesAndRestsBetweenPasses(t *testing.T) {
	b := newBench(t, 500)
	for i, c := range []struct {
		after            time.Duration
		machines, passes int
	}{{0, 200, 1}, {200*restPerMachine - 1, 200, 1}, {1, 400, 2}, {400 * restPerMachine, 450, 3}} {
		if b.step(c.after); len(state.Machines.List(b.d)) != c.machines || b.passes != c.passes {
			t.Fatalf("step %d: %d machines after %d passes", i, len(state.Machines.List(b.d)), b.passes)
		}
	}
	if !b.waits(reason.MaxMachines) {
		t.Error("it does not say why it stops short")
	}
	if lifecycle.Provider(state.Machines.List(b.d)[0]).UserData != "" {
		t.Error("each machine stores its own copy of the user data")
	}
}

func TestRestsLengthenOnlyWhileNewsKeepsComing(t *testing.T) {
	b := newBench(t, 400)
	passesIn := func(d time.Duration) int {
		before := b.passes
		for range d / time.Millisecond {
			b.wake(plan.FleetSubject(web))
			b.step(time.Millisecond)
		}
		return b.passes - before
	}
	const rest = 400 * restPerMachine
	passesIn(200 * rest)
	if passes := passesIn(5 * summaryRests * rest); passes != 5 {
		t.Errorf("%d passes in five of the longest rests", passes)
	}
	b.step(time.Second)
	b.step(time.Second)
	if passes := passesIn(2 * rest); passes != 2 {
		t.Errorf("%d passes in two rests after a calm", passes)
	}
}

func TestAStarvedLeaderStartsEverySilenceOver(t *testing.T) {
	b := newBench(t, 1)
	b.step(0)
	if b.step(time.Second); b.world.HearingSince().Equal(b.world.Now) {
		t.Fatal("an ordinary step started them over")
	}
	if b.step(time.Second, Starved{}); !b.world.HearingSince().Equal(b.world.Now) || b.world.TermStart.Equal(b.world.Now) {
		t.Error("the time still counts, or the term started over")
	}
}

func TestWhileFrozenOnlyAnOperatorsWriteGoesOut(t *testing.T) {
	b := newBench(t, 3)
	first := b.step(0)
	state.Clusters.Put(b.d, &state.Cluster{ID: "0123456789ab", Level: level.Second, Frozen: "by hand"})
	events := []Event{Ask{Ticket: 5, Call: cloud.Call{Op: cloud.OpDelete}}, Done{ID: 999}}
	for _, job := range first {
		events = append(events, Done{ID: job.ID, Result: cloud.Result{Instance: cloud.Instance{ID: 1}}})
	}
	if jobs := b.step(time.Second, events...); len(jobs) != 1 || jobs[0].Ticket != 5 {
		t.Errorf("got %+v", jobs)
	}
}

func TestTheFirstAnswerNamesTheAccount(t *testing.T) {
	b := newBench(t, 1)
	jobs := b.step(0)
	create := jobs[slices.IndexFunc(jobs, func(j Job) bool { return j.Call.Op == cloud.OpCreate })]
	if b.step(0, Done{ID: create.ID, Result: cloud.Result{Account: 7, Instance: cloud.Instance{ID: 1}}}); state.ClusterOf(b.d).Account != 7 {
		t.Errorf("the account is %d", state.ClusterOf(b.d).Account)
	}
	asked := b.step(0, Ask{Ticket: 1, Call: cloud.Call{Op: cloud.OpGet}})
	if b.step(0, Done{ID: asked[0].ID, Result: cloud.Result{Account: 8}}); state.ClusterOf(b.d).Account != 7 {
		t.Error("a later answer changed the account")
	}
}

func TestAnOldLinksNewsIsIgnored(t *testing.T) {
	b := newBench(t, 1)
	b.step(0)
	uid := string(state.Machines.List(b.d)[0].UID)
	said := func(ago time.Duration, version string) Heard {
		return Heard{UID: uid, At: b.now.Add(-ago), Report: &agentproto.Report{Version: version}}
	}
	b.step(0, said(0, "first"), said(time.Second, "overtaken"), said(5*time.Second, "stale"), Heard{UID: "gone"})
	if got := b.world.Seen[uid].Report.Version; got != "overtaken" {
		t.Errorf("the report is the %s one", got)
	}
}

func TestAPanicOverAMachineStopsItsFleetAndAnyOtherIsToldOnce(t *testing.T) {
	b, cursed := newBench(t, 1), true
	for _, kind := range []string{plan.OfMachine, plan.OfGossip} {
		b.wrap(kind, func(string) {
			if cursed {
				panic("a bug")
			}
		})
	}
	b.step(0)
	b.step(panicRetry)
	if events := warnings(b.d); !b.waits(reason.PlannerFailed) || len(events) != 2 {
		t.Fatalf("halted: %t; events: %v", b.waits(reason.PlannerFailed), events)
	}
	cursed = false
	if b.step(panicRetry); b.waits(reason.PlannerFailed) {
		t.Error("the fleet is still stopped")
	}
}

func TestNothingIsPlannedUntilTheLevelOfAnOldStateHasRisen(t *testing.T) {
	b := newBench(t, 1)
	b.d = state.NewStore().Draft()
	state.Clusters.Put(b.d, &state.Cluster{ID: "0123456789ab"})
	for range 5 {
		if jobs := b.step(10 * time.Second); len(jobs) > 0 {
			t.Fatalf("it calls %s", jobs[0].Call.Op)
		}
	}
	if events := state.Events.List(b.d); len(events) != 1 || !reason.ServersTooOld.Is(events[0].Reason) {
		t.Errorf("it says %+v", events)
	}
	b.d = b.d.Fork()
	state.Clusters.Put(b.d, &state.Cluster{ID: "0123456789ab", Level: level.Newest})
	if jobs, _ := b.Step(b.d, b.now, nil); len(jobs) == 0 {
		t.Error("it stays idle")
	}
}
