package lifecycle

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// BeginRemount returns a copy of m that is ordered to drain, and to let go of its volumes until they have changed.
func BeginRemount(m *v1.Machine, run Run, catchUp bool, now time.Time) *v1.Machine {
	m = Rerun(m, run, catchUp, now)
	// An earlier drain did not unmount.
	m.Status.Update.Remount, m.Status.Update.DrainFirst, m.Status.Drain = true, true, nil
	return m
}

// AwaitsSetup returns the condition that a machine has yet to meet before its
// first config run: its volumes, or its discovery files.
func AwaitsSetup(m *v1.Machine) (lacking metav1.Condition, lacks bool) {
	for _, kind := range []string{v1.ConditionSlotReady, v1.ConditionDiscovery} {
		applies := kind == v1.ConditionSlotReady && m.Labels[v1.LabelSlot] != "" || kind == v1.ConditionDiscovery && len(m.Spec.Discovery) > 0
		if c := Condition(m.Status.Conditions, kind); applies && c.Status != metav1.ConditionTrue {
			c.Reason = cmp.Or(c.Reason, string(reason.Starting))
			return c, true
		}
	}
	return lacking, false
}

// MixedUp returns another volume of the slot with which this one would trade devices at a boot, because of a new label.
func MixedUp(slot *v1.Slot, v v1.VolumeStatus) (other v1.VolumeStatus, mixed bool) {
	return each.Find(slot.Status.Volumes, func(other v1.VolumeStatus) bool {
		return other.NextDevice != "" && other.NextDevice == v.Device || v.NextDevice != "" && v.NextDevice == other.Device
	})
}
