package orders

import (
	"testing"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestTheClusterVouchesOnlyForAnUnusedVolumeOfThisEpoch(t *testing.T) {
	for status, want := range map[v1.VolumeStatus]bool{
		{MadeInEpoch: 7}:             true,
		{MadeInEpoch: 6}:             false,
		{MadeInEpoch: 7, Used: true}: false,
		{}:                           false,
	} {
		store, m, slot := state.NewStore(), &v1.Machine{}, &v1.Slot{}
		m.Name, m.Labels = "m", map[string]string{v1.LabelSlot: "db-0"}
		slot.Name, slot.Spec.Volumes, slot.Status = "db-0", []v1.Volume{{}}, v1.SlotStatus{Machine: "m", Volumes: []v1.VolumeStatus{status}}
		d := store.Draft()
		state.Clusters.Put(d, &state.Cluster{Epoch: 7, Level: level.Newest})
		state.Slots.Put(d, slot)
		if err := store.Apply(1, d.Entry()); err != nil {
			t.Fatal(err)
		}
		if got := slotOf(store.View(), m).Volumes[0].Untouched; got != want {
			t.Errorf("%+v: got %t", status, got)
		}
	}
}
