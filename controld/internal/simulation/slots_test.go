package simulation

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/members"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestSlotsKeepTheirDataUnderFaults(t *testing.T) { overSeeds(t, *seeds/2, slotStorm) }

func (m manifest) slots(owner v1.Owner) {
	if m.Watches != "" {
		owner.SetSpec().Template.Spec.Discovery = []v1.Discovery{{Fleet: m.Watches, Path: "/etc/peers"}}
	}
	if m.Slots == "" {
		return
	}
	spec := owner.RolloutSpec()
	spec.Slots, spec.Strategy.RollingUpdate.MaxSurge = &v1.Slots{}, nil
	if m.Unavailable == intstr.FromInt32(0) {
		spec.Strategy.RollingUpdate.MaxUnavailable = nil
	}
	if m.Slots != "names" {
		spec.Slots.Volumes = []v1.Volume{{Name: "data", SizeGB: int(max(m.GB, 10)), MountPath: "/data"}}
	}
	if spec.Slots.ReservedIP = m.Slots == "all"; m.Slots != "volume" {
		spec.Slots.DNS = &v1.DNS{DomainID: domainID}
	}
}

// slotStorm is storm for one fleet with slots. It ends by deleting all, which must leave nothing.
func slotStorm(w *world) {
	const length = 8 * time.Minute
	w.linode.linger, w.harmDelay = pick(w, 0, time.Second, 20*time.Second), pick(w, 0, 2*time.Second, 40*time.Second)
	m := w.randomManifest(4)
	m.Name, m.Kind, m.Slots, m.GB = "db", pick(w, v1.KindMachineDeployment, v1.KindMachinePool), pick(w, "names", "volume", "all", "all"), 10
	m.Canary, m.AutoRollback, m.Watches = pick[int32](w, 0, 0, 1), w.chance(0.3), pick(w, "", "db")
	m.OnTimeout = pick(w, v1.OnTimeoutDeleteIfLost, v1.OnTimeoutDeleteIfLost, v1.OnTimeoutHold, v1.OnTimeoutDelete)
	domains := m.Domains
	if w.chance(0.2) {
		w.linode.records, w.linode.theirs = []cloud.Record{{DomainID: domainID, ID: 1, Type: "A", Name: "db-1", Target: "192.0.2.1"}}, []int{1}
	}
	w.apply(m)
	w.run(pick(w, time.Millisecond, 2*time.Minute))

	w.stormy = true
	for range 1 + w.rand.IntN(8) {
		w.after(w.upTo(length), func() {
			switch n := w.rand.IntN(10); {
			case n < 3:
				m.GB += 10
				w.apply(m)
			case n < 4:
				w.delete(v1.Ref{Kind: v1.KindSlot, Name: v1.SlotName("db", w.rand.IntN(4))}, false)
			case n < 5 && w.chance(0.5):
				w.loseVolume()
			case n < 5:
				w.delete(m.ref(), false)
			default:
				w.operate(&m, []*manifest{&m})
				m.Domains, m.Replicas = domains, min(m.Replicas, 6)
			}
		})
	}
	for range 1 + w.rand.IntN(7) {
		w.after(w.upTo(length), w.strike)
	}
	w.run(length)
	w.stormy = false
	w.logf("the storm is over")

	m.repair(pick(w, "v1", "v2"))
	if slices.ContainsFunc(state.Slots.List(w.view()), func(s *v1.Slot) bool {
		return !slices.Contains(domains, s.Spec.Region) || s.Spec.Region != domains[0] && m.Kind != v1.KindMachinePool
	}) {
		w.keepRegions(&m)
	}
	w.settle(&m)
	w.deleteAll([]*manifest{&m})
	w.deleteSlots()
}

// keepRegions follows an edit of the regions that was accepted, as while there were no slots.
func (w *world) keepRegions(m *manifest) {
	if m.Kind == v1.KindMachinePool {
		m.Domains = regions
	} else {
		m.Domains = []string{state.Slots.List(w.view())[0].Spec.Region}
	}
}

func (w *world) loseVolume() {
	if v := pick(w, w.linode.volumes...); v != nil {
		w.logf("volume %d is deleted by hand", v.ID)
		delete(w.linode.rows, v.slot())
		for _, in := range w.linode.instances {
			if in.slot == v.slot() && in.agent != nil {
				in.agent.failed = true
			}
		}
		w.linode.volumes = slices.DeleteFunc(w.linode.volumes, func(other *volume) bool { return other == v })
	}
}

func (w *world) deleteSlots() {
	l := &w.linode
	for _, s := range state.Slots.List(w.view()) {
		w.delete(v1.RefOf(s), false)
	}
	w.run(5 * time.Minute)
	left := len(state.Slots.List(w.view()))
	// What was made for a slot after the backup is a stray.
	left += count(l.volumes, func(v *volume) bool { return !w.forgotten[v.slot()] })
	left += count(l.records, func(r cloud.Record) bool { return !slices.Contains(l.theirs, r.ID) && !w.forgotten[r.Name] })
	left += count(l.addresses, func(a *cloud.Address) bool {
		return !slices.ContainsFunc(slices.Collect(maps.Keys(w.forgotten)), func(slot string) bool { return cloud.HasTag(a.Tags, names.SlotTag(clusterID, slot)) })
	})
	if left > 0 {
		w.broken(10, "after the slots' delete there are %d slots, %d volumes, %d addresses and the records %v", len(state.Slots.List(w.view())), len(l.volumes), len(l.addresses), l.records)
	}
}

// takeSlot is the first half of promise 10. An instance that lands after its
// machine is gone holds nothing: it cannot enrol, and is given no volume.
func (w *world) takeSlot(in *instance, spec *cloud.CreateSpec) {
	m := state.MachineByUID(w.view(), in.uid)
	if in.PublicIPv4 = spec.ReservedIP; m == nil || m.Ordinal() < 0 {
		return
	}
	if in.slot = spec.Hostname; in.PublicIPv4 == "" {
		in.PublicIPv4 = fmt.Sprint("198.51.100.", in.ID)
	}
	for _, other := range w.linode.instances {
		if other.slot == in.slot && w.checks.hadInstance[other.uid] == other.ID && !w.forgotten[other.uid] {
			w.broken(10, "instances %d and %d both hold %s", other.ID, in.ID, in.slot)
		}
	}
}

func (w *world) checkVolumeCall(v *volume, call cloud.Call) {
	switch in := w.linode.find(call.Volume.InstanceID); {
	case call.Op == cloud.OpDeleteVolume && !w.linode.doomed[v.slot()]:
		w.broken(10, "volume %d is deleted, and no operator deleted its slot", v.ID)
	case call.Op == cloud.OpDetachVolume && v.mountedOn != nil && !v.mountedOn.deleting && !w.forgotten[v.mountedOn.uid]:
		w.broken(10, "volume %d is detached while instance %d has it mounted", v.ID, v.mountedOn.ID)
	case call.Op == cloud.OpAttachVolume && in != nil && in.slot != v.slot():
		w.broken(10, "volume %s is attached to an instance of the slot %q", v.Label, in.slot)
	}
}

// checkSlots notes operators' deletes, and checks promise 11: a list loses a member only with its instance.
func (w *world) checkSlots(changes []state.Change) {
	l := &w.linode
	if l.doomed == nil {
		l.doomed, l.rows = map[string]bool{}, map[string]int{}
	}
	for _, c := range changes {
		switch record := c.Record().(type) {
		case *v1.Slot:
			if record.DeletionTimestamp != nil {
				l.doomed[record.Name] = true
				delete(l.rows, record.Name)
			}
		case *v1.Machine:
			old, _ := c.Old.(*v1.Machine)
			if old == nil || old.Status.Removal != nil {
				continue
			}
			_, was := members.Of(old, false)
			if _, is := members.Of(record, false); was && (!is || c.New == nil) && l.find(old.Status.Instance.ID) != nil {
				w.broken(11, "%s left its fleet's list, and its instance exists", old.Name)
			}
		}
	}
}

func (w *world) pushSlot(c state.Change) {
	if s, ok := c.New.(*v1.Slot); ok {
		for _, in := range w.linode.instances {
			if in.slot == s.Name && in.agent != nil && in.agent.enrolled {
				w.after(time.Millisecond, func() { w.speak(in) })
			}
		}
	}
}

func (w *world) mounted(in *instance) bool {
	slot := in.agent.orders.Slot
	return slot == nil || len(slot.Volumes) == 0 || slices.ContainsFunc(w.linode.volumes, func(v *volume) bool { return v.mountedOn == in })
}

// tendSlot is the agent's part. Its probe is sometimes fooled, as by a device
// that is not ready, so only the orders keep it from formatting data.
func (w *world) tendSlot(in *instance, report *agentproto.Report) {
	a := in.agent
	if len(a.orders.Discovery) > 0 {
		report.Discovery = &agentproto.DiscoveryReport{Written: true}
	}
	slot := a.orders.Slot
	if slot == nil {
		return
	}
	unmount := slot.Unmount && a.orders.Drain != nil && a.drained == a.orders.Drain.ID
	report.Slot = &agentproto.SlotReport{Free: unmount && slot.Detach}
	for _, order := range slot.Volumes {
		switch v := w.linode.volume(order.ID); {
		case v == nil || v.InstanceID != in.ID || !v.IOReady:
		case unmount:
			v.mountedOn = nil
		case order.New && (order.Attached || v.mountedOn == in):
			if fooled := w.fault(0.5) && !w.forgotten[in.slot]; v.rows > 0 && fooled {
				w.broken(10, "volume %d is formatted, and held %d rows", v.ID, v.rows)
			}
			if order.Untouched && v.rows > 0 {
				w.broken(10, "the cluster vouches for volume %d, which holds %d rows", v.ID, v.rows)
			}
			v.formatted, report.Slot.Formatted = true, []int{v.ID}
		case !v.formatted:
			report.Slot.Failing, report.Slot.Message = true, "no filesystem"
		case order.Attached || v.mountedOn == in:
			if v.rows < w.linode.rows[in.slot] {
				w.broken(10, "%s had %d rows, and instance %d finds %d", in.slot, w.linode.rows[in.slot], in.ID, v.rows)
			}
			v.mountedOn = in
			v.rows++
			w.linode.rows[in.slot] = v.rows
		}
	}
	if report.Slot.Mounted = w.mounted(in); !report.Slot.Mounted && !unmount {
		report.Ready, a.failed = false, a.failed || a.toldReady
	}
}

func (w *world) followSlotAdvice(m manifest) {
	l := &w.linode
	for _, s := range state.SlotsNamed(w.view(), m.Name) {
		holder := state.Machines.Get(w.view(), s.Status.Machine)
		switch waits := s.Status.Waiting; {
		case reason.Has(waits, reason.VolumeMissing) && holder != nil && holder.Status.Instance.ID != 0:
			w.delete(v1.RefOf(holder), false)
		case reason.Has(waits, reason.VolumeMissing):
			w.act(v1.RefOf(s), v1.ActionReplace)
		case reason.Has(waits, reason.RecordTaken):
			w.logf("operator: delete the other records of %s", s.Name)
			l.records = slices.DeleteFunc(l.records, func(r cloud.Record) bool {
				return r.Name == s.Name && (s.Status.Record == nil || r.ID != s.Status.Record.ID)
			})
		case reason.Has(waits, reason.VolumeAmbiguous) && w.forgotten[s.Name]:
			v := l.volumes[slices.IndexFunc(l.volumes, func(v *volume) bool { return v.slot() == s.Name && v.rows < max(1, l.rows[s.Name]) })]
			l.volumes = slices.DeleteFunc(l.volumes, func(other *volume) bool { return other == v })
		}
		if v := l.volume(s.Status.Volume("data").ID); v != nil && !v.formatted && s.Status.Volumes[0].Used && w.forgotten[s.Name] {
			w.logf("operator: run mkfs on volume %d, which was made after the backup", v.ID)
			v.formatted = true
		}
	}
}

func (w *world) slotMismatch(m manifest) string {
	l := &w.linode
	for _, in := range l.of(m) {
		named := slices.DeleteFunc(slices.Clone(l.records), func(r cloud.Record) bool { return r.Name != in.slot })
		machine := state.MachineByUID(w.view(), in.uid)
		switch {
		case m.Slots == "":
		case machine == nil || machine.Ordinal() >= int(m.Replicas) || !lifecycle.IsTrue(machine.Status.Conditions, v1.ConditionSlotReady):
			return fmt.Sprintf("instance %d holds %s", in.ID, in.slot)
		case m.Slots != "names" && !slices.ContainsFunc(l.volumes, func(v *volume) bool { return v.mountedOn == in && v.SizeGB == int(max(m.GB, 10)) }):
			return fmt.Sprintf("instance %d lacks its volume of %d GB", in.ID, m.GB)
		case m.Slots != "volume" && (len(named) != 1 || named[0].Target != in.PublicIPv4):
			return fmt.Sprintf("%s has the records %v", in.slot, named)
		}
	}
	return ""
}
