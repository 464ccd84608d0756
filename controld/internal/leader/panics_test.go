package leader

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestAPanicStopsOnlyItsOwnFleet(t *testing.T) {
	now, d := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), state.NewStore().Draft()
	state.Clusters.Put(d, &state.Cluster{ID: "0123456789ab", Level: level.Second})
	for _, name := range []string{"cursed", "sound"} {
		set := &v1.MachineSet{TypeMeta: v1.TypeOf(v1.KindMachineSet), ObjectMeta: metav1.ObjectMeta{Name: name}}
		set.Spec.Replicas = new(int32(2))
		set.Spec.Template.Spec.ProviderSpec.Value = &v1.Linode{Region: "east", LinodeSettings: v1.LinodeSettings{Type: "small", Image: "first"}}
		kinds.Default(set)
		if err := revision.Save(d, set, &state.History{}, "", now); err != nil {
			t.Fatal(err)
		}
	}
	core, cursed := NewCore(plan.Settings{Heartbeat: 10 * time.Second, Inventory: time.Minute, MaxMachines: 10}, rand.New(rand.NewPCG(1, 2))), true
	for i, p := range core.planners {
		core.planners[i].Plan = func(d *state.Draft, w *plan.World, name string) plan.Next {
			next := p.Plan(d, w, name)
			if cursed && name == "cursed" {
				panic("a bug, after some writes")
			}
			return next
		}
	}
	size := func(name string) int {
		return len(state.Machines.InFleet(d, v1.Ref{Kind: v1.KindMachineSet, Name: name}))
	}
	halted := func() bool { return reason.PlannerFailed.Is(state.Sets.Get(d, "cursed").Status.Waiting[0].Reason) }

	core.Step(d, now, nil)
	if panics := core.TakePanics(); len(panics) != 1 || size("cursed") != 0 || size("sound") != 2 || !halted() {
		t.Fatalf("%d panics; the fleets have %d and %d machines; halted: %t", len(panics), size("cursed"), size("sound"), halted())
	}
	now, d = now.Add(panicRetry), d.Fork()
	if core.Step(d, now, nil); len(core.TakePanics()) != 0 || !halted() || len(warnings(d)) != 1 {
		t.Fatalf("the same panic was told of again, or forgotten: %v", state.Events.List(d))
	}
	cursed, d = false, d.Fork()
	core.Step(d, now.Add(panicRetry), nil)
	if size("cursed") != 2 || halted() {
		t.Errorf("once the fault is gone, the fleet has %d machines; halted: %t", size("cursed"), halted())
	}
}

func warnings(r state.Reader) []*v1.Event {
	return slices.DeleteFunc(state.Events.List(r), func(e *v1.Event) bool { return e.Type != v1.EventWarning })
}
