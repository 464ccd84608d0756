package rewind

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var now = time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)

// started is a cluster at epoch 2 and index 50, that has reported instance 700 as a stray, and has no Event left of that.
func started(t *testing.T) (*state.Draft, *plan.World, Watch) {
	store := state.NewStore()
	d := store.Draft()
	state.Clusters.Put(d, &state.Cluster{ID: "c", Epoch: 2, Level: level.Newest})
	state.Tombstones.Put(d, &state.Tombstone{Key: state.Key{Name: names.NodeLabel("web-bbbbb-0000dead")}})
	state.Strays.Put(d, &state.Stray{Key: state.StrayKey(700)})
	if err := store.Apply(50, d.Entry()); err != nil {
		t.Fatal(err)
	}
	d, w := store.Draft(), plan.NewWorld(plan.Settings{Heartbeat: 10 * time.Second}, now, nil)
	w.ByLabel["web-bbbbb-00001111"] = "pending"
	return d, w, Doubt(d, w)
}

func TestOnlyAnInstanceThatTheClusterMadeAndForgotFreezesIt(t *testing.T) {
	random, ours := rand.New(rand.NewPCG(1, 2)), []string{"skein-c"}
	label := func(name string) string {
		return names.InstanceLabel(name+"-"+names.Suffix(random), names.NewUID(random))
	}
	for name, c := range map[string]struct {
		instance cloud.Instance
		freezes  bool
	}{
		"forgotten":         {cloud.Instance{ID: 70, Label: label("web"), Tags: ours, Created: now}, true},
		"with a long name":  {cloud.Instance{ID: 1, Label: label(strings.Repeat("x", 52)), Tags: ours, Created: now}, true},
		"another cluster's": {cloud.Instance{ID: 1, Label: label("web"), Tags: []string{"skein-c2"}, Created: now}, false},
		"tagged by hand":    {cloud.Instance{ID: 1, Label: "backup-20260501", Tags: ours, Created: now}, false},
		"a late create":     {cloud.Instance{ID: 1, Label: "web-bbbbb-0000dead", Tags: ours, Created: now}, false},
		"a create in doubt": {cloud.Instance{ID: 1, Label: "web-bbbbb-00001111", Tags: ours, Created: now}, false},
		"reported before":   {cloud.Instance{ID: 700, Label: "web-bbbbb-00000700", Tags: ours, Created: now}, false},
	} {
		d, w, watch := started(t)
		watch.Listed(d, w, cloud.Call{Page: 1}, cloud.Result{Instances: []cloud.Instance{c.instance}, Pages: 1})
		if frozen := state.ClusterOf(d).Frozen; (frozen != "") != c.freezes {
			t.Errorf("%s: frozen is %q", name, frozen)
		}
	}
}

func TestItTakesTwoAgentsThatAreAhead(t *testing.T) {
	d, w, watch := started(t)
	hear := func(uid string, epoch, index uint64) {
		watch.Heard(d, w, uid, &agentproto.Report{Orders: agentproto.Position{Epoch: epoch, Index: index}})
	}
	hear("level", 2, 50)
	hear("earlier epoch", 1, 9000)
	hear("without orders", 0, 0)
	hear("liar", 2, 51)
	hear("liar", 9, 9000)
	if c := state.ClusterOf(d); c.Frozen != "" {
		t.Fatal(c.Frozen)
	}
	hear("second", 3, 1)
	if c := state.ClusterOf(d); c.Frozen == "" || c.Epoch <= 3 {
		t.Errorf("got %+v", c)
	}
}

func TestCallsWaitForAWholeListingAndPlansOnlyForATry(t *testing.T) {
	d, w, watch := started(t)
	expect := func(when string, at time.Time, plans, calls bool) {
		t.Helper()
		if got, _ := watch.HoldsPlans(at); got != plans || watch.HoldsCalls(at) != calls {
			t.Errorf("%s: holds plans %v, and calls %v", when, got, watch.HoldsCalls(at))
		}
	}
	watch.Listed(d, w, cloud.Call{Page: 1}, cloud.Result{Pages: 2})
	expect("after a page", now, true, true)
	watch.Listed(d, w, cloud.Call{Page: 2}, cloud.Result{Err: &cloud.Error{Fault: cloud.Outage}})
	expect("in an outage", now, false, true)
	watch.unheard["away"] = true
	watch.Listed(d, w, cloud.Call{Page: 1}, cloud.Result{Pages: 1})
	expect("with an agent away", now, true, true)
	expect("after its time", now.Add(2*w.Heartbeat), false, false)
}

func TestAStateWithoutRecordsOfStraysKnowsThoseThatAnEarlierListingFound(t *testing.T) {
	stray, audit := v1.Event{Reason: string(reason.StrayInstance)}, v1.Event{Reason: "Audit", User: "admin"}
	for name, c := range map[string]struct {
		older, newer v1.Event
		age          time.Duration
		forgotten    bool
	}{
		"made before a stray was reported":       {v1.Event{}, stray, 2 * time.Hour, false},
		"made since":                             {v1.Event{}, stray, time.Minute, true},
		"never reported":                         {v1.Event{}, v1.Event{}, 2 * time.Hour, true},
		"older than all but the trail of audits": {audit, v1.Event{}, 2 * time.Hour, false},
	} {
		d := state.NewStore().Draft()
		state.Clusters.Put(d, &state.Cluster{ID: "c", Level: level.Second})
		d.Emit(now.Add(-24*time.Hour), c.older)
		d.Emit(now.Add(-time.Hour), c.newer)
		w := plan.NewWorld(plan.Settings{}, now, nil)
		if watch := Doubt(d, w); watch.forgotten(d, w, cloud.Instance{ID: 5, Label: "web-bbbbb-00000005", Tags: []string{"skein-c"}, Created: now.Add(-c.age)}) != c.forgotten {
			t.Errorf("%s: forgotten is %t", name, !c.forgotten)
		}
	}
}

func TestAClusterWithNoEventsHasForgottenAnyInstance(t *testing.T) {
	d := state.NewStore().Draft()
	state.Clusters.Put(d, &state.Cluster{ID: "c"})
	if !new(Watch).forgotten(d, &plan.World{}, cloud.Instance{ID: 5, Label: "web-bbbbb-00000005", Tags: []string{"skein-c"}}) {
		t.Error("it took the instance for an old one")
	}
}

func TestALoneAgentThatIsAheadIsToldOfOnce(t *testing.T) {
	for agents, want := range map[string]string{"a": "AgentAhead", "ab": "Frozen", "abc": "Frozen"} {
		d, w, watch := started(t)
		state.Machines.Put(d, &v1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "web-a", UID: "a"}})
		for _, uid := range agents {
			watch.Heard(d, w, string(uid), &agentproto.Report{Orders: agentproto.Position{Epoch: 1 << 62}})
		}
		watch.Conclude(d, w)
		watch.Conclude(d, w)
		if events := state.Events.List(d); len(events) != 1 || events[0].Reason != want {
			t.Errorf("agents %s: got %+v", agents, events)
		}
	}
}

func TestOnlyAgentsThatCanAnswerAreAwaited(t *testing.T) {
	for status, awaited := range map[*v1.MachineStatus]bool{
		{}: false, {Agent: &v1.AgentStatus{}}: true, {Agent: &v1.AgentStatus{}, Instance: v1.InstanceStatus{Gone: true}}: false,
	} {
		d, w, _ := started(t)
		state.Machines.Put(d, &v1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "web-a", UID: "a"}, Status: *status})
		watch := Doubt(d, w)
		watch.Listed(d, w, cloud.Call{Page: 1}, cloud.Result{Pages: 1})
		before := watch.HoldsCalls(now)
		if watch.Heard(d, w, "a", &agentproto.Report{}); before != awaited || watch.HoldsCalls(now) {
			t.Errorf("%+v: calls are held: %t, and once it is heard: %t", *status, before, watch.HoldsCalls(now))
		}
	}
}
