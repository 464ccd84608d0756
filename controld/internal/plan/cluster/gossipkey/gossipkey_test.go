package gossipkey

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/gossip"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestARotationWaitsAtEachStageForTheAgentsInTouch(t *testing.T) {
	old, next := []byte("old"), []byte("next")
	d, w, p := state.NewStore().Draft(), plan.NewWorld(plan.Settings{Heartbeat: time.Second}, time.Unix(1000, 0), nil), Planner()
	state.Clusters.Put(d, &state.Cluster{GossipKeys: [][]byte{old, next}, NextGossipKey: next})
	if len(p.Concerns(d.Changes()[0])) != 1 {
		t.Error("a change to the cluster does not start the planner")
	}
	silent := []metav1.Condition{{Type: v1.ConditionAgentConnected, Reason: string(reason.Silent)}}
	for name, status := range map[string]v1.MachineStatus{
		"gossips": {Agent: &v1.AgentStatus{}}, "quiet": {Agent: &v1.AgentStatus{}}, "booting": {}, "away": {Agent: &v1.AgentStatus{}, Conditions: silent},
	} {
		state.Machines.Put(d, &v1.Machine{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{v1.LabelSet: "web"}}, Status: status})
	}
	w.Seen["quiet"] = &plan.Seen{Report: &agentproto.Report{}}
	takeUp := func() {
		w.Seen["gossips"] = &plan.Seen{Report: &agentproto.Report{GossipKeys: gossip.KeyringID(state.ClusterOf(d).GossipKeys)}}
	}
	after := func(wait time.Duration, want string) {
		t.Helper()
		w.Now = w.Now.Add(wait)
		p.Plan(d, w, "")
		if got := fmt.Sprintf("%s%s", state.ClusterOf(d).GossipKeys, state.ClusterOf(d).NextGossipKey); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	after(0, "[old next]next")
	after(time.Minute, "[old next]next")
	takeUp()
	after(0, "[next old]next")
	after(0, "[next old]next")
	after(time.Minute, "[next old]next")
	takeUp()
	after(0, "[next]")
	after(time.Minute, "[next]")
	if len(state.Events.List(d)) != 1 {
		t.Error("no Event tells of it")
	}
}
