package slot

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/resource"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// volume is one volume during one pass.
type volume struct {
	*pass
	resource.Thing[cloud.Volume]
	status *v1.VolumeStatus
	// want is nil if the slot is not to have it.
	want *v1.Volume
	// gone is set once there is nothing to keep a record of.
	gone bool
}

// keepVolume brings a volume a step toward the slot's spec, and reports whether the slot still has it.
func (p *pass) keepVolume(s *v1.VolumeStatus) bool {
	if p.volumes[s.Name] == nil {
		p.volumes[s.Name] = resource.NewMemory[cloud.Volume](s.Asked || s.Detaching, p.Now)
	}
	v := &volume{status: s, pass: p, Thing: resource.Thing[cloud.Volume]{
		In: &p.Pass, Memory: p.volumes[s.Name], What: "volume " + s.Name, Scope: cloud.ScopeVolumes, Items: volumesIn,
		Look: cloud.Call{Op: cloud.OpGetVolume, Volume: cloud.Volume{ID: s.ID}},
	}}
	if !p.deleting {
		v.want = p.slot.Spec.Volume(s.Name)
	}
	if formatted(p.World, p.machine, s) {
		s.Used = true
	}
	if moved(p.World, p.machine, s) {
		s.Device, s.NextDevice = s.NextDevice, ""
	}
	switch listed := &p.term.volumes; {
	case s.ID == 0 && !s.Asked && (v.want == nil || p.idle()):
		v.gone = v.want == nil
	case s.ID == 0:
		v.Look = cloud.Call{Op: cloud.OpListVolumes, Label: s.Label}
		v.Keep(v.obtain)
	case v.Learn(listed.Listed, listed.Items[s.ID], listed.Items[s.ID] != nil):
		v.Keep(v.maintain)
	}
	if s.Missing && !p.deleting {
		p.Trouble(reason.VolumeMissing, fmt.Sprintf("slot %s: volume %s (id %d) no longer exists at Linode, so no new machine can start in the slot", p.slot.Name, s.Name, s.ID),
			"it returns, or you accept an empty one: delete the slot's machine, then run `skein replace "+v1.RefOf(p.slot).String()+"`")
	}
	if other, mixed := lifecycle.MixedUp(p.slot, *s); mixed {
		p.Trouble(reason.VolumeAmbiguous, fmt.Sprintf("slot %s: one of the volumes %s and %s has been given the label that the other had, so a boot would mix up their devices; Skein neither reboots the machine nor mounts them", p.slot.Name, other.Name, s.Name),
			"you give it another label")
	}
	if s.Used {
		s.MadeInEpoch = 0
	}
	if v.gone {
		delete(p.volumes, s.Name)
	}
	return !v.gone
}

func (v *volume) await(doing, until string) {
	v.Wait(reason.AwaitingVolume, fmt.Sprintf("slot %s: %s %s", v.slot.Name, v.What, doing), until)
}

// obtain finds the volume by its label, or makes it.
func (v *volume) obtain() {
	s, found := v.status, v.Found
	if attached := slices.DeleteFunc(slices.Clone(found), func(f cloud.Volume) bool { return f.InstanceID == 0 }); len(attached) == 1 {
		found = attached
	}
	switch {
	case len(found) == 1 && cloud.HasTag(found[0].Tags, v.Cluster.Tag()) && found[0].Region == v.slot.Spec.Region:
		// One that this record never asked for was made after a backup, and may hold anything.
		if !v.mayBeOwnWork(found[0]) {
			s.MadeInEpoch = 0
		}
		s.ID, s.Used, s.Asked, s.AskedAt = found[0].ID, !s.Asked, false, nil
		v.Landed()
		v.Note(v.slot, reason.VolumeCreated, "%s exists as %s (id %d)", v.What, s.Label, s.ID)
		v.maintain()
	case len(found) > 0 && v.want == nil:
		v.gone = true
		v.Warn(v.slot, reason.VolumeAmbiguous, "the volumes labelled %s are left alone, and are billed", s.Label)
	case len(found) > 0:
		s.MadeInEpoch = 0 // The one that the operator leaves may be any of them.
		v.AwaitOperator()
		v.Trouble(reason.VolumeAmbiguous, fmt.Sprintf("slot %s: the label %s is on more than one volume, or on one that lacks the tag %s or is not in %s", v.slot.Name, s.Label, v.Cluster.Tag(), v.slot.Spec.Region),
			"you rename or delete those that are not the slot's")
	case v.want == nil || v.idle():
		if v.Settled() {
			s.Asked, s.AskedAt, s.MadeInEpoch, v.gone = false, nil, 0, v.want == nil
		}
	case v.Quiet():
		v.await("is being created", "Linode has made it")
		spec := cloud.Volume{Label: s.Label, Region: v.slot.Spec.Region, SizeGB: v.want.SizeGB, Tags: []string{v.Cluster.Tag()}}
		if v.Write("creating", cloud.Call{Op: cloud.OpCreateVolume, Volume: spec}, disownIfRefused) {
			s.Asked, s.AskedAt, s.MadeInEpoch = true, cmp.Or(s.AskedAt, plan.Stamp(v.Now)), int64(v.Cluster.Epoch)
		}
	}
}

// clockSlack allows for Linode's times, which are in whole seconds.
const clockSlack = 5 * time.Second

// mayBeOwnWork is false of a volume that an operator gave the label while the creates failed.
func (v *volume) mayBeOwnWork(found cloud.Volume) bool {
	asked := v.status.AskedAt
	return asked != nil && v.want != nil && found.SizeGB == v.want.SizeGB && (found.Created.IsZero() || found.Created.After(asked.Add(-clockSlack)))
}

// disownIfRefused keeps a volume that an operator then makes by hand from passing for a new one.
func disownIfRefused(d *state.Draft, a plan.Answer) {
	slot := state.Slots.Get(d, a.For.Name)
	if slot == nil || a.Err == nil || a.Is(cloud.Outage) {
		return
	}
	if i := slices.IndexFunc(slot.Status.Volumes, func(v v1.VolumeStatus) bool { return v.Label == a.Call.Volume.Label && v.MadeInEpoch != 0 }); i >= 0 {
		slot = new(*slot)
		slot.Status.Volumes = slices.Clone(slot.Status.Volumes)
		slot.Status.Volumes[i].MadeInEpoch = 0
		state.Slots.Put(d, slot)
	}
}

func (v *volume) maintain() {
	s := v.status
	found, exists := each.Find(v.Found, func(f cloud.Volume) bool { return f.ID == s.ID })
	if !exists {
		if v.gone = v.deleting; v.gone {
			v.Note(v.slot, reason.VolumeDeleted, "%s (id %d) is deleted", v.What, s.ID)
		} else if !s.Missing {
			v.Warn(v.slot, reason.VolumeMissing, "Linode answers 404 for %s (id %d); it is not made anew", v.What, s.ID)
		}
		s.Missing, s.Usable = true, false
		return
	}
	v.observe(found)
	switch {
	case v.idle() && cloud.VolumeBroken(s.State):
		v.awaitActive()
	case !v.deleting && (v.want == nil || v.idle()):
	case s.InstanceID == 0:
		v.whileFree()
	case v.machine != nil && s.InstanceID == v.machine.Status.Instance.ID:
		v.whileAttached()
	default:
		message := fmt.Sprintf("slot %s: %s (id %d) is attached to instance %d, which is not its machine's", v.slot.Name, v.What, s.ID, s.InstanceID)
		if v.Poll() {
			v.Trouble(reason.VolumeBusy, message, "you unmount and detach it there, or delete that instance")
		} else {
			v.Wait(reason.VolumeBusy, message, "Linode has detached it")
		}
	}
	if s.Detaching && s.InstanceID == 0 && v.Settled() {
		s.Detaching = false
	}
}

// observe brings the record up to what Linode says.
func (v *volume) observe(found cloud.Volume) {
	s := v.status
	if found.InstanceID != 0 && found.InstanceID != s.InstanceID && (v.machine == nil || found.InstanceID != v.machine.Status.Instance.ID) {
		s.MadeInEpoch = 0 // No agent guards it there.
	}
	if found.InstanceID != 0 && v.want != nil && v.want.MountPath == "" {
		s.Used = true // Whoever attached it, and even if the record is older than that.
	}
	if s.Device == "" || found.InstanceID == 0 { // A new label shows in the guest only after an attach or a boot.
		s.Device = found.Device
	}
	if s.NextDevice = ""; found.Device != s.Device {
		s.NextDevice = found.Device
	}
	if found.Label != s.Label && found.Label != "" {
		v.Warn(v.slot, reason.VolumeRenamed, "%s was renamed from %s to %s; its device is %s from its next attach or boot", v.What, s.Label, found.Label, found.Device)
	}
	s.Label, s.SizeGB, s.State, s.InstanceID = cmp.Or(found.Label, s.Label), found.SizeGB, found.Status, found.InstanceID
	s.Missing, s.Usable = false, found.IOReady && found.InstanceID != 0
}

// awaitActive waits for a status that allows changes.
func (v *volume) awaitActive() {
	s := v.status
	if !cloud.VolumeBroken(s.State) {
		v.Poll()
		v.await("is "+s.State, "Linode reports it active")
		return
	}
	v.AwaitOperator()
	v.Trouble(reason.VolumeUnavailable, fmt.Sprintf("slot %s: Linode gives %s (id %d) the status %s, so no machine is changed or started in the slot", v.slot.Name, v.What, s.ID, s.State),
		"Linode reports it active; ask Linode support")
}

func (v *volume) whileFree() {
	s, instance := v.status, v.instance()
	call := func(op cloud.Op, args cloud.Volume) cloud.Call {
		args.ID = s.ID
		return cloud.Call{Op: op, Volume: args}
	}
	switch {
	case s.State != cloud.VolumeActive:
		v.awaitActive()
	case v.deleting:
		v.Write("deleting", call(cloud.OpDeleteVolume, cloud.Volume{}), nil)
	case s.SizeGB < v.want.SizeGB:
		v.await(fmt.Sprintf("is growing to %d GB", v.want.SizeGB), "Linode has resized it")
		v.Write("resizing", call(cloud.OpResizeVolume, cloud.Volume{SizeGB: v.want.SizeGB}), nil)
	case s.Detaching: // One that lands late would pull it from under a workload.
	case instance.ID != 0 && !cloud.InTransition(instance.State) && lifecycle.Active(v.machine):
		v.await("is being attached", "Linode has attached it")
		if v.Write("attaching", call(cloud.OpAttachVolume, cloud.Volume{InstanceID: instance.ID}), nil) && v.want.MountPath == "" {
			s.Used = true
		}
	}
}

func (v *volume) whileAttached() {
	switch s := v.status; {
	case !lifecycle.Active(v.machine):
	case cloud.VolumeHeld(s.State):
		v.awaitActive()
	case s.SizeGB >= v.want.SizeGB && !s.Detaching:
		if !s.Usable {
			v.Poll()
			v.await("is being attached", "Linode reports it ready")
		} else if ready := lifecycle.Condition(v.machine.Status.Conditions, v1.ConditionReady); lifecycle.Unhealthy(v.machine) && v.FoundAt.Before(ready.LastTransitionTime.Time) {
			v.Ask() // If its volume has vanished, healing must not take the machine too.
		}
	case freed(v.World, v.machine):
		// The guest may not see a new size until the volume is attached again.
		v.await("is being detached, to grow", "Linode has detached it")
		s.Detaching = v.Write("detaching", cloud.Call{Op: cloud.OpDetachVolume, Volume: cloud.Volume{ID: s.ID}}, nil) || s.Detaching
	}
}
