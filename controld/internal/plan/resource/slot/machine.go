package slot

import (
	"cmp"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Holding gives a new instance its slot's name and address. The slot's own
// planner attaches its volumes, and the agent unmounts them as part of a drain.
var Holding = plan.Attachment{Prepare: prepare}

// prepare waits until no other instance has anything of the slot's.
func prepare(p *plan.Step, spec *cloud.CreateSpec) bool {
	slot := state.SlotOf(p.State, p.M)
	if slot == nil {
		return true
	}
	free := everyVolume(slot, func(v v1.VolumeStatus) bool { return v.InstanceID == 0 && v.State == cloud.VolumeActive })
	if a := cmp.Or(slot.Status.Address, &v1.AddressStatus{}); slot.Spec.ReservedIP {
		spec.ReservedIP, free = a.IPv4, free && a.IPv4 != "" && !a.Assigned && !a.Missing
	}
	if spec.Hostname = slot.Name; !free && len(slot.Status.Waiting) == 0 {
		p.Wait(reason.AwaitingSlot, "Skein is checking that no other instance has the volumes or the address of slot "+slot.Name+"", "Linode has answered")
	}
	return free
}

// everyVolume reports whether each declared volume exists at its size, and matches.
func everyVolume(slot *v1.Slot, matches func(v1.VolumeStatus) bool) bool {
	return !slices.ContainsFunc(slot.Spec.Volumes, func(want v1.Volume) bool {
		v := slot.Status.Volume(want.Name)
		return v.ID == 0 || v.Missing || v.Detaching || v.SizeGB < want.SizeGB || !matches(v)
	})
}

// formatted reports whether a machine's agent has found a filesystem on a volume that is on record as new.
func formatted(w *plan.World, m *v1.Machine, v *v1.VolumeStatus) bool {
	if m == nil || v.Used || v.ID == 0 {
		return false
	}
	report := w.SeenOf(m).Report
	return report != nil && report.Slot != nil && slices.Contains(report.Slot.Formatted, v.ID)
}

// moved reports whether a machine has booted since its volume was renamed.
func moved(w *plan.World, m *v1.Machine, v *v1.VolumeStatus) bool {
	if m == nil || v.NextDevice == "" {
		return false
	}
	report := w.SeenOf(m).Report
	return report != nil && report.Slot != nil && slices.Contains(report.Slot.Moved, v.NextDevice)
}

// freed reports whether a machine's volumes may be detached. The record alone is
// not enough: after a restore it can be older than the mounts.
func freed(w *plan.World, m *v1.Machine) bool {
	s, report := &m.Status, w.SeenOf(m).Report
	return s.Update != nil && s.Update.Remount && s.Drain != nil && s.Drain.AcknowledgedAt != nil &&
		report != nil && report.Drain != nil && report.Drain.ID == s.Drain.ID && report.Slot != nil && report.Slot.Free
}

// Observe says how a machine stands with its slot, and ends the part of its turn that needs its volumes unmounted.
func Observe(p *plan.Step) {
	s, slot := &p.M.Status, state.SlotOf(p.State, p.M)
	if slot == nil || s.Removal != nil {
		return
	}
	for _, w := range slot.Status.Waiting {
		if !reason.Frozen.Is(w.Reason) && !reason.Has(p.Waits, reason.Reason(w.Reason)) {
			p.Repeat(slot, w)
		}
	}
	if freed(p.World, p.M) || slices.ContainsFunc(slot.Status.Volumes, func(v v1.VolumeStatus) bool { return formatted(p.World, p.M, &v) || moved(p.World, p.M, &v) }) {
		p.Wake = append(p.Wake, subject(slot.Name))
	}
	attached := everyVolume(slot, func(v v1.VolumeStatus) bool { return v.Usable && v.InstanceID == s.Instance.ID })
	if s.Update != nil && s.Update.Remount {
		if attached && s.Drain != nil && s.Drain.AcknowledgedAt != nil && p.Cluster.Frozen == "" {
			s.Update = new(*s.Update)
			// Linode's delays do not count against the machine's time to return.
			s.Update.Remount, s.Update.Since = false, *plan.Stamp(p.Now)
		} else {
			p.Wait(reason.ChangingVolumes, "its volumes are being changed", "the machine is drained, and Linode has changed the volumes and attached them again")
		}
	}
	observeMounts(p, attached)
}

func observeMounts(p *plan.Step, attached bool) {
	report := p.Seen.Report
	if report == nil && p.M.Status.Agent != nil {
		return // A new leader keeps the last one's verdict until it hears the agent.
	}
	var mounts agentproto.SlotReport
	if report != nil && report.Slot != nil {
		mounts = *report.Slot
	}
	switch {
	case mounts.Failing && !mounts.Mounted:
		p.Set(v1.ConditionSlotReady, false, reason.VolumeFailing, mounts.Message)
	case !attached:
		p.Set(v1.ConditionSlotReady, false, reason.AwaitingVolume, "its volumes are not attached")
	case mounts.Unseen:
		p.Set(v1.ConditionSlotReady, false, reason.AwaitingVolume, "its agent has yet to see the devices of its volumes")
	case !mounts.Mounted:
		p.Set(v1.ConditionSlotReady, false, reason.AwaitingVolume, cmp.Or(mounts.Message, "its agent has yet to mount the volumes"))
	default:
		p.Set(v1.ConditionSlotReady, true, "Ready", "")
	}
	if mounts.Failing && (report.Drain == nil || !report.Drain.Failing) {
		p.Trouble(reason.VolumeFailing, mounts.Message, "you correct that on the machine; the agent keeps trying")
	}
}
