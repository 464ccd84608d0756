package balancer

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var front = v1.NodeBalancer{ID: 1, ConfigID: 2, Port: 80}

func newWorld() *plan.World {
	return plan.NewWorld(plan.Settings{Inventory: time.Minute}, time.Unix(1e6, 0), nil)
}

func member(name string) *v1.Machine {
	m := &v1.Machine{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{v1.LabelSet: "web"}}}
	m.Status.Instance.Label, m.Status.Nodes = name, []v1.NodeStatus{{NodeBalancer: front}}
	return m
}

func TestARemovedMachinesPortIsWatchedForADay(t *testing.T) {
	for age, want := range map[time.Duration]int{orphanWatch - time.Second: 1, orphanWatch: 0} {
		d, w := state.NewStore().Draft(), newWorld()
		state.Tombstones.Put(d, &state.Tombstone{Key: state.Key{Name: "gone"}, At: w.Now.Add(-age), Balancers: []v1.NodeBalancer{front}})
		if got := Planner().Plan(d, w, "").Wake; len(got) != want {
			t.Errorf("after %s it lists %v", age, got)
		}
	}
}

func TestAListingWakesTheMachinesWhoseNodesChanged(t *testing.T) {
	d, w, p := state.NewStore().Draft(), newWorld(), Planner()
	for _, name := range []string{"a", "b"} {
		m := member(name)
		m.Status.ReadySince = plan.Stamp(w.Now)
		state.Machines.Put(d, m)
	}
	list := func(statusOfB string) []plan.Subject {
		r := p.Plan(d, w, plan.PortSubject(lifecycle.PortOf(front)).Name).Requests[0]
		nodes := []cloud.Node{{Label: names.NodeLabel("a"), Status: cloud.NodeUp}, {Label: names.NodeLabel("b"), Status: statusOfB}}
		return r.Answered(d, w, plan.Answer{Request: &r, Result: cloud.Result{Nodes: nodes}, AskedAt: w.Now}).Wake
	}
	if got := fmt.Sprint(list(cloud.NodeUp), list(cloud.NodeUp), list(cloud.NodeDown)); got != "[{machine a} {machine b}] [] [{machine b}]" {
		t.Errorf("woke %s", got)
	}
}

func TestAChangedDrainDelayReachesANode(t *testing.T) {
	m, longer := member("a"), front
	longer.DrainDelay = new(v1.Duration(time.Hour))
	m.Spec.ProviderSpec.Value = &v1.Linode{LinodeSettings: v1.LinodeSettings{NodeBalancers: []v1.NodeBalancer{longer}}}
	p := &plan.Step{World: newWorld(), Seen: &plan.Seen{}, M: m}
	if Nodes.Attach(p); len(m.Status.Nodes) != 1 || m.Status.Nodes[0].DrainDelay != longer.DrainDelay {
		t.Errorf("got %+v", m.Status.Nodes)
	}
}

func TestListingsKeepToTwoASecondAfterABurst(t *testing.T) {
	d, w, p := state.NewStore().Draft(), newWorld(), Planner()
	r, made := p.Plan(d, w, "1/2").Requests[0], 0
	for ; made < 100; made++ {
		if goes, at := r.Paced(w, &r, 0); !goes {
			if made != listingBurst+1 || at.Sub(w.Now) != time.Second/2 {
				t.Errorf("after %d listings, the next waits %s", made, at.Sub(w.Now))
			}
			return
		}
		r.Answered(d, w, plan.Answer{Request: &r, AskedAt: w.Now})
	}
	t.Error("no listing had to wait")
}

func TestOldWritesAndUnusedPortsAreForgotten(t *testing.T) {
	d, w, p := state.NewStore().Draft(), newWorld(), Planner()
	r := p.Plan(d, w, "1/2").Requests[0]
	writes := map[string]plan.Writes{"recent": {At: w.Now.Add(-plan.WriteMemory)}, "old": {At: w.Now.Add(-plan.WriteMemory - 1)}}
	w.Ports[lifecycle.PortOf(front)].Writes = writes
	if r.Answered(d, w, plan.Answer{Request: &r, AskedAt: w.Now}); len(writes) != 1 || writes["recent"].At.IsZero() {
		t.Errorf("kept %v", writes)
	}
	w.Now = w.Now.Add(time.Hour)
	if p.Plan(d, w, ""); len(w.Ports) > 0 {
		t.Errorf("kept %v", w.Ports)
	}
}
