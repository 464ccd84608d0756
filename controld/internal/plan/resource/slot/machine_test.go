package slot

import (
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestOnlyAWholeVolumeCounts(t *testing.T) {
	for v, want := range map[*v1.VolumeStatus]bool{
		{ID: 1, SizeGB: 20}: true, {SizeGB: 20}: false, {ID: 1, SizeGB: 10}: false,
		{ID: 1, SizeGB: 20, Missing: true}: false, {ID: 1, SizeGB: 20, Detaching: true}: false,
	} {
		slot := &v1.Slot{}
		v.Name = "data"
		slot.Spec.Volumes, slot.Status.Volumes = []v1.Volume{{Name: "data", SizeGB: 20}}, []v1.VolumeStatus{*v}
		if got := everyVolume(slot, func(v1.VolumeStatus) bool { return true }); got != want {
			t.Errorf("%+v: got %t", *v, got)
		}
	}
}
