package orders

import (
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func slotOf(view state.View, m *v1.Machine) *agentproto.Slot {
	slot, s := state.SlotOf(view, m), &m.Status
	if slot == nil {
		return nil
	}
	remount := s.Update != nil && s.Update.Remount && s.Removal == nil
	o := &agentproto.Slot{Name: slot.Name, Ordinal: slot.Spec.Ordinal, Unmount: remount || s.Removal != nil, Detach: remount}
	for _, want := range slot.Spec.Volumes {
		v := slot.Status.Volume(want.Name)
		_, mixed := lifecycle.MixedUp(slot, v)
		o.Volumes = append(o.Volumes, agentproto.Volume{
			Name: v.Name, ID: v.ID, Device: v.Device, SizeGB: v.SizeGB, MountPath: want.MountPath, Filesystem: want.Filesystem,
			Attached: v.Usable && !v.Detaching && v.InstanceID == s.Instance.ID && !mixed, New: !v.Used,
			NextDevice: v.NextDevice, Untouched: !v.Used && v.MadeInEpoch != 0 && uint64(v.MadeInEpoch) == state.ClusterOf(view).Epoch,
		})
	}
	return o
}

// unprepared reports whether a run must wait for volumes or discovery files. An
// agent waits by itself too, unless it is too old to know of them.
func unprepared(m *v1.Machine) bool {
	s := &m.Status
	_, lacks := lifecycle.AwaitsSetup(m)
	return lacks && s.StartedAt == nil || s.Update != nil && s.Update.Remount
}
