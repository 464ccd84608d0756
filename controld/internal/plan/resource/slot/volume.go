package slot

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// volume is one volume during one pass.
type volume struct {
	thing[cloud.Volume]
	status *v1.VolumeStatus
	// want is nil if the slot is not to have it.
	want *v1.Volume
	// gone is set once there is nothing to keep a record of.
	gone bool
}

// keepVolume brings a volume a step toward the slot's spec, and reports whether the slot still has it.
func (p *pass) keepVolume(s *v1.VolumeStatus) bool {
	if p.volumes[s.Name] == nil {
		p.volumes[s.Name] = newSight[cloud.Volume](s.Asked || s.Detaching, p.Now)
	}
	v := &volume{status: s, thing: thing[cloud.Volume]{
		pass: p, sight: p.volumes[s.Name], what: "volume " + s.Name, scope: cloud.ScopeVolumes, items: volumesIn,
		look: cloud.Call{Op: cloud.OpGetVolume, Volume: cloud.Volume{ID: s.ID}},
	}}
	if !p.deleting {
		v.want = p.slot.Spec.Volume(s.Name)
	}
	if formatted(p.World, p.machine, s) {
		s.Used = true
	}
	switch listed := &p.term.volumes; {
	case s.ID == 0 && !s.Asked && (v.want == nil || p.idle()):
		v.gone = v.want == nil
	case s.ID == 0:
		v.look = cloud.Call{Op: cloud.OpListVolumes, Label: s.Label}
		v.tend(v.obtain)
	case v.learn(listed.tried, listed.at, listed.items[s.ID], listed.items[s.ID] != nil):
		v.tend(v.maintain)
	}
	if s.Missing && !p.deleting {
		p.Trouble(reason.VolumeMissing, fmt.Sprintf("slot %s: volume %s (id %d) no longer exists at Linode, so no new machine can start in the slot", p.slot.Name, s.Name, s.ID),
			"it returns, or you accept an empty one: delete the slot's machine, then run `skein replace "+v1.RefOf(p.slot).String()+"`")
	}
	if v.gone {
		delete(p.volumes, s.Name)
	}
	return !v.gone
}

func (v *volume) await(doing, until string) {
	v.Wait(reason.AwaitingVolume, fmt.Sprintf("slot %s: %s %s", v.slot.Name, v.what, doing), until)
}

// obtain finds the volume by its label, or makes it.
func (v *volume) obtain() {
	s, found := v.status, v.found
	if attached := slices.DeleteFunc(slices.Clone(found), func(f cloud.Volume) bool { return f.InstanceID == 0 }); len(attached) == 1 {
		found = attached
	}
	switch {
	case len(found) == 1 && cloud.HasTag(found[0].Tags, v.cluster.Tag()) && found[0].Region == v.slot.Spec.Region:
		// One that this record never asked for was made after a backup, and may hold anything.
		s.ID, s.Used, s.Asked, v.unsettledAt = found[0].ID, !s.Asked, false, time.Time{}
		v.Note(v.slot, reason.VolumeCreated, "%s exists as %s (id %d)", v.what, s.Label, s.ID)
		v.maintain()
	case len(found) > 0 && v.want == nil:
		v.gone = true
		v.Warn(v.slot, reason.VolumeAmbiguous, "the volumes labelled %s are left alone, and are billed", s.Label)
	case len(found) > 0:
		v.awaitOperator()
		v.Trouble(reason.VolumeAmbiguous, fmt.Sprintf("slot %s: the label %s is on more than one volume, or on one that lacks the tag %s or is not in %s", v.slot.Name, s.Label, v.cluster.Tag(), v.slot.Spec.Region),
			"you rename or delete those that are not the slot's")
	case v.want == nil || v.idle():
		if v.settled() {
			s.Asked, v.gone = false, v.want == nil
		}
	case v.quiet():
		v.await("is being created", "Linode has made it")
		spec := cloud.Volume{Label: s.Label, Region: v.slot.Spec.Region, SizeGB: v.want.SizeGB, Tags: []string{v.cluster.Tag()}}
		s.Asked = v.write("creating", cloud.Call{Op: cloud.OpCreateVolume, Volume: spec}, nil) || s.Asked
	}
}

func (v *volume) maintain() {
	s := v.status
	found, exists := find(v.found, func(f cloud.Volume) bool { return f.ID == s.ID })
	if !exists {
		if v.gone = v.deleting; v.gone {
			v.Note(v.slot, reason.VolumeDeleted, "%s (id %d) is deleted", v.what, s.ID)
		} else if !s.Missing {
			v.Warn(v.slot, reason.VolumeMissing, "Linode answers 404 for %s (id %d); it is not made anew", v.what, s.ID)
		}
		s.Missing, s.Usable = true, false
		return
	}
	if s.Device == "" || found.InstanceID == 0 { // A new label shows in the guest only after an attach.
		s.Device = found.Device
	}
	s.Missing, s.SizeGB, s.State, s.InstanceID, s.Usable = false, found.SizeGB, found.Status, found.InstanceID, found.IOReady && found.InstanceID != 0
	switch {
	case !v.deleting && (v.want == nil || v.idle()):
	case s.InstanceID == 0:
		v.whileFree()
	case v.machine != nil && s.InstanceID == v.machine.Status.Instance.ID:
		v.whileAttached()
	default:
		message := fmt.Sprintf("slot %s: %s (id %d) is attached to instance %d, which is not its machine's", v.slot.Name, v.what, s.ID, s.InstanceID)
		if v.poll() {
			v.Trouble(reason.VolumeBusy, message, "you unmount and detach it there, or delete that instance")
		} else {
			v.Wait(reason.VolumeBusy, message, "Linode has detached it")
		}
	}
	if s.Detaching && s.InstanceID == 0 && v.settled() {
		s.Detaching = false
	}
}

func (v *volume) whileFree() {
	s, instance := v.status, v.instance()
	call := func(op cloud.Op, args cloud.Volume) cloud.Call {
		args.ID = s.ID
		return cloud.Call{Op: op, Volume: args}
	}
	switch {
	case s.State != cloud.VolumeActive:
		v.poll()
		v.await("is "+s.State, "Linode reports it active")
	case v.deleting:
		v.write("deleting", call(cloud.OpDeleteVolume, cloud.Volume{}), nil)
	case s.SizeGB < v.want.SizeGB:
		v.await(fmt.Sprintf("is growing to %d GB", v.want.SizeGB), "Linode has resized it")
		v.write("resizing", call(cloud.OpResizeVolume, cloud.Volume{SizeGB: v.want.SizeGB}), nil)
	case s.Detaching: // One that lands late would pull it from under a workload.
	case instance.ID != 0 && !cloud.InTransition(instance.State) && lifecycle.Active(v.machine):
		v.await("is being attached", "Linode has attached it")
		if v.write("attaching", call(cloud.OpAttachVolume, cloud.Volume{InstanceID: instance.ID}), nil) && v.want.MountPath == "" {
			s.Used = true
		}
	}
}

func (v *volume) whileAttached() {
	switch s := v.status; {
	case !lifecycle.Active(v.machine):
	case s.SizeGB >= v.want.SizeGB && !s.Detaching:
		if !s.Usable {
			v.poll()
			v.await("is being attached", "Linode reports it ready")
		} else if ready := lifecycle.Condition(v.machine.Status.Conditions, v1.ConditionReady); lifecycle.Unhealthy(v.machine) && v.at.Before(ready.LastTransitionTime.Time) {
			v.ask() // If its volume has vanished, healing must not take the machine too.
		}
	case freed(v.World, v.machine):
		// The guest may not see a new size until the volume is attached again.
		v.await("is being detached, to grow", "Linode has detached it")
		s.Detaching = v.write("detaching", cloud.Call{Op: cloud.OpDetachVolume, Volume: cloud.Volume{ID: s.ID}}, nil) || s.Detaching
	}
}
