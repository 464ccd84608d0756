package machine

import (
	"math/rand/v2"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/names"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/revision"
	"github.com/skein-fleet/skein/controld/internal/state"
	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const uid = "01234567-uid"

// enrolledEarly is a machine whose agent enrolled before its create was answered.
func enrolledEarly(t *testing.T) (*state.Draft, *plan.World, *v1.Machine) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	d, w := state.NewStore().Draft(), plan.NewWorld(plan.Settings{Heartbeat: 10 * time.Second, Inventory: time.Minute}, now, rand.New(rand.NewPCG(1, 2)))
	state.Clusters.Put(d, &state.Cluster{ID: "0123456789ab"})
	set := &v1.MachineSet{TypeMeta: v1.TypeOf(v1.KindMachineSet), ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	set.Spec.Template.Spec.ProviderSpec.Value = &v1.Linode{Region: "east", LinodeSettings: v1.LinodeSettings{Type: "small", Image: "first"}}
	validation.Default(set)
	history := &state.History{}
	if err := revision.Save(d, set, history, "", now); err != nil {
		t.Fatal(err)
	}
	m := &v1.Machine{TypeMeta: v1.TypeOf(v1.KindMachine), ObjectMeta: metav1.ObjectMeta{Name: "web-a", UID: uid, Labels: names.Lineage(set)}}
	target := revision.In(history.Current(), "")
	m.Spec.TemplateSpec, m.Status.Revision, m.Status.Agent = target.Template.Spec, target.Hashes, &v1.AgentStatus{}
	m.Status.Instance.Label = names.InstanceLabel(m.Name, m.UID)
	state.Machines.Put(d, m)
	w.Listed, w.Seen[uid] = true, &plan.Seen{HeardAt: now, UnsettledAt: now}
	return d, w, m
}

func TestAMachineWhoseSecretIsSpentIsNeverCreatedAgain(t *testing.T) {
	d, w, m := enrolledEarly(t)
	for ; m != nil; m = state.Machines.Get(d, m.Name) {
		for _, r := range Planner().Plan(d, w, uid).Requests {
			if r.Call.Op != cloud.OpFind {
				t.Fatalf("asked for %s", r.Call.Op)
			}
			w.Seen[uid].SoughtAt = w.Now
		}
		if w.Now = w.Now.Add(time.Second); w.Now.Sub(w.Since) > 2*w.Silence() {
			t.Fatalf("the machine is still there: %+v", m.Status.Waiting)
		}
	}
	if w.Now.Sub(w.Since) < w.Silence() {
		t.Error("the machine was removed before its agent fell silent")
	}
	if len(state.Tombstones.List(d)) != 1 {
		t.Error("it left no tombstone")
	}
}

func TestDeletingAMachineWhoseInstanceIsNoLongerOursLeavesTheInstance(t *testing.T) {
	d, w, m := enrolledEarly(t)
	state.Machines.Put(d, lifecycle.MarkForRemoval(m, v1.Removal{Reason: "Deleted"}, w.Now))
	w.Seen[uid].SoughtAt, w.Seen[uid].Foreign = w.Now, 12

	for _, r := range Planner().Plan(d, w, uid).Requests {
		t.Errorf("asked for %s", r.Call.Op)
	}
	if left := state.Machines.Get(d, m.Name); left != nil {
		t.Errorf("the machine waits for an agent that will never fall silent: %+v", left.Status.Waiting)
	}
	if len(state.Tombstones.List(d)) != 0 {
		t.Error("it left a tombstone for a working instance")
	}
}
