// Package slot decides about slots: which a fleet has and who fills them, and
// the volumes, address and DNS record that each owns.
//
// Here a mistake destroys data, so doubt means waiting. A volume is
// deleted only with a slot that an operator deleted, and is detached only from
// the slot's own machine, on its agent's word that nothing uses it. No answer
// here ever says anything about an instance.
package slot

import (
	"reflect"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/resource"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const ofSlot, ofListing = "slot", "slot listing"

func subject(name string) plan.Subject { return plan.Subject{Kind: ofSlot, Name: name} }

// Planners returns the planner of each slot, and that of the listings which they share.
func Planners() []plan.Planner {
	t := &term{slots: map[string]*memory{}, records: map[int]*resource.Listing[string, cloud.Record]{}}
	return []plan.Planner{
		{Kind: ofListing, Plan: t.list},
		{Kind: ofSlot, Plan: t.plan, All: state.Slots.Names, Concerns: concerns},
	}
}

func concerns(c state.Change) []plan.Subject {
	switch record := c.Record().(type) {
	case *v1.Slot:
		return []plan.Subject{subject(record.Name), plan.FleetSubject(state.FleetOf(record))}
	case *v1.Machine:
		if name := record.Labels[v1.LabelSlot]; name != "" {
			return []plan.Subject{subject(name)}
		}
	}
	return nil
}

// memory is what one leader has learnt of one slot.
type memory struct {
	volumes map[string]*resource.Memory[cloud.Volume]
	address *resource.Memory[cloud.Address]
	record  *resource.Memory[cloud.Record]
	// told is the version of the slot that its machine was last planned with.
	told string
}

// pass is one pass over one slot.
type pass struct {
	resource.Pass
	*memory
	term *term
	// slot is a copy whose status this pass writes. machine is nil for an empty slot.
	slot     *v1.Slot
	machine  *v1.Machine
	deleting bool
}

func (t *term) plan(d *state.Draft, w *plan.World, name string) plan.Next {
	stored := state.Slots.Get(d, name)
	if stored == nil {
		delete(t.slots, name)
		return plan.Next{}
	}
	if t.slots[name] == nil {
		t.slots[name] = &memory{volumes: map[string]*resource.Memory[cloud.Volume]{}}
	}
	p := &pass{
		Pass:   resource.Pass{World: w, Cluster: state.ClusterOf(d), Owner: "slot " + name, Unsettled: reason.AwaitingSlot},
		memory: t.slots[name], term: t, slot: new(*stored), machine: Holder(d, stored), deleting: stored.DeletionTimestamp != nil,
	}
	p.run()
	p.Emit(d, w.Now)
	s := &p.slot.Status
	if p.deleting && len(s.Volumes) == 0 && s.Address == nil && s.Record == nil {
		state.Slots.Delete(d, name)
		d.Emit(w.Now, v1.Event{Type: v1.EventNormal, InvolvedObject: v1.RefOf(stored), Reason: string(reason.Deleted), Message: "everything that the slot owned is deleted"})
		return plan.Next{}
	}
	s.Waiting = w.Date(stored, p.Waits, stored.Status.Waiting, p.Cluster.Frozen != "")
	if p.slot = state.Fit(d, p.slot); !reflect.DeepEqual(p.slot.Status, stored.Status) {
		state.Slots.Put(d, p.slot)
	}
	if p.told != p.slot.ResourceVersion && p.machine != nil {
		p.told, p.Wake = p.slot.ResourceVersion, append(p.Wake, plan.MachineSubject(p.machine))
	}
	return p.Next
}

// Holder returns the machine in a slot, or nil.
func Holder(r state.Reader, slot *v1.Slot) *v1.Machine {
	if m := state.Machines.Get(r, slot.Status.Machine); m != nil && m.Labels[v1.LabelSlot] == slot.Name {
		return m
	}
	return nil
}

func (p *pass) run() {
	s := &p.slot.Status
	if p.machine == nil {
		s.Machine = ""
	}
	volumes := slices.Clone(s.Volumes)
	for _, v := range p.slot.Spec.Volumes {
		if s.Volume(v.Name).Label == "" && !p.deleting {
			volumes = append(volumes, v1.VolumeStatus{Name: v.Name, Label: names.VolumeLabel(p.Cluster.ID, p.slot.Name, v.Name)})
		}
	}
	s.Volumes = nil
	for _, v := range volumes {
		if kept := p.keepVolume(&v); kept {
			s.Volumes = append(s.Volumes, v)
		}
	}
	p.keepAddress()
	p.keepRecord()
	p.price()
	if p.deleting && len(p.Waits) == 0 {
		p.Wait(reason.Deleting, "the slot's volumes, address and record are being deleted", "Linode no longer has them")
	}
}

// idle slots are left as they are: nothing is made or grown for them.
func (p *pass) idle() bool { return p.slot.Spec.Retained && p.machine == nil }

// instance is that of the slot's machine, and is empty if there is none.
func (p *pass) instance() v1.InstanceStatus {
	if p.machine == nil || p.machine.Status.Instance.Gone {
		return v1.InstanceStatus{}
	}
	return p.machine.Status.Instance
}

func (p *pass) price() {
	gigabytes, addresses := Owns(p.slot)
	if cost := p.term.prices.Monthly(p.slot.Spec.Region, gigabytes, addresses); cost != nil {
		p.slot.Status.MonthlyCost = cost
	} else if old := p.slot.Status.MonthlyCost; old != nil && *old == 0 {
		p.slot.Status.MonthlyCost = nil
	}
	if gigabytes+addresses > 0 && !p.Now.Before(p.term.pricesDue) {
		p.Wake = append(p.Wake, prices)
	}
}

// Owns counts what Linode bills a slot for.
func Owns(slot *v1.Slot) (gigabytes, addresses int) {
	for _, v := range slot.Status.Volumes {
		if !v.Missing {
			gigabytes += v.SizeGB
		}
	}
	if a := slot.Status.Address; a != nil && a.IPv4 != "" && !a.Missing {
		addresses = 1
	}
	return gigabytes, addresses
}
