package slot

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Assignment is a fleet's slots, as its spec asks for them.
type Assignment struct {
	roster.Decision
	// Puts are the slots that are new or changed.
	Puts []*v1.Slot
	// Want counts each domain's wanted slots. Vacant has those that can take a machine now, lowest first.
	Want   map[*roster.Domain]int
	Vacant map[*roster.Domain][]*v1.Slot
	// Mismatched machines hold a slot beyond replicas, or one whose volumes are to change.
	Mismatched roster.Members
}

// Assign makes the slots that a fleet lacks, and brings the others up to its
// spec as far as that disturbs no machine. It reads each domain's Share.
func Assign(r *roster.Roster, slots []*v1.Slot) Assignment {
	a := Assignment{Want: map[*roster.Domain]int{}, Vacant: map[*roster.Domain][]*v1.Slot{}}
	wanted := r.Replicas
	if r.Owner.GetDeletionTimestamp() != nil {
		wanted = 0
	}
	holders, byOrdinal := map[int]*roster.Member{}, map[int]*v1.Slot{}
	for _, m := range r.Members {
		holders[m.Ordinal()] = m
	}
	for _, slot := range slots {
		byOrdinal[slot.Spec.Ordinal] = slot
		if d := home(r, slot); d != nil && slot.Spec.Ordinal < wanted {
			a.Want[d]++
		}
	}
	for ordinal := range wanted {
		if byOrdinal[ordinal] == nil {
			byOrdinal[ordinal] = a.add(r, ordinal)
		}
	}
	for _, ordinal := range slices.Sorted(maps.Keys(byOrdinal)) {
		a.keep(r, byOrdinal[ordinal], holders[ordinal], ordinal < wanted)
	}
	return a
}

// home returns the domain that makes machines in a slot's region, or nil.
func home(r *roster.Roster, slot *v1.Slot) *roster.Domain {
	d, _ := each.Find(r.Domains, func(d *roster.Domain) bool { return d.Listed && d.Target.Value().Region == slot.Spec.Region })
	return d
}

// add puts a new slot in the region that is furthest below its share.
func (a *Assignment) add(r *roster.Roster, ordinal int) *v1.Slot {
	d := slices.MaxFunc(r.Listed(), func(x, y *roster.Domain) int { return (x.Share - a.Want[x]) - (y.Share - a.Want[y]) })
	a.Want[d]++
	return &v1.Slot{
		TypeMeta:   v1.TypeOf(v1.KindSlot),
		ObjectMeta: metav1.ObjectMeta{Name: v1.SlotName(r.Ref.Name, ordinal), UID: names.NewUID(r.Rand), CreationTimestamp: metav1.NewTime(r.Now)},
		Spec:       v1.SlotSpec{Ordinal: ordinal, Region: d.Target.Value().Region},
	}
}

func (a *Assignment) keep(r *roster.Roster, stored *v1.Slot, m *roster.Member, wanted bool) {
	if stored.DeletionTimestamp != nil {
		if wanted {
			a.Wait(reason.AwaitingSlot, "slot "+stored.Name+" is being deleted", "it is gone; Skein then makes an empty one")
		}
		return
	}
	slot, spec := new(*stored), v1.SlotsOf(r.Owner)
	slot.Labels, slot.Spec.Retained, slot.Spec.DNS = names.Lineage(r.Owner), !wanted, spec.DNS
	if wanted || !spec.ReservedIP {
		slot.Spec.ReservedIP = spec.ReservedIP
	}
	if wanted && (m == nil || m.Status.Instance.ID == 0 || m.Status.Update != nil && m.Status.Update.Remount) {
		slot.Spec.Volumes = spec.Volumes
	}
	if !reflect.DeepEqual(slot.Spec, stored.Spec) || !maps.Equal(slot.Labels, stored.Labels) {
		slot.Generation++
		a.Puts = append(a.Puts, slot)
	}

	d := home(r, slot)
	if d == nil && wanted {
		a.Trouble(reason.SlotRegion, fmt.Sprintf("slot %s is in %s, where this revision makes no machines", slot.Name, slot.Spec.Region), "you apply a spec that has that region")
	}
	stranded := d == nil || slices.ContainsFunc(slot.Status.Volumes, func(v v1.VolumeStatus) bool { return v.Missing && spec.Volume(v.Name) != nil })
	switch {
	case m != nil:
		// Its successor, or its volume once detached, would only wait.
		stranded = stranded || slices.ContainsFunc(slot.Status.Volumes, func(v v1.VolumeStatus) bool { return cloud.VolumeHeld(v.State) && spec.Volume(v.Name) != nil })
		if m.Status.Stranded != stranded {
			marked := new(*m.Machine)
			marked.Status.Stranded = stranded
			a.Put(m, marked)
		}
		if !wanted || changes(r, slot) {
			a.Mismatched = append(a.Mismatched, m)
		}
	case wanted && stranded:
		for _, w := range slot.Status.Waiting {
			if reason.VolumeMissing.Is(w.Reason) {
				a.Repeat(slot, w)
			}
		}
	case wanted:
		a.Vacant[d] = append(a.Vacant[d], slot)
	}
}

// changes reports whether a slot's volumes are not yet what its fleet declares.
func changes(r *roster.Roster, slot *v1.Slot) bool {
	declared := v1.SlotsOf(r.Owner)
	return len(slot.Spec.Volumes) != len(declared.Volumes) || slices.ContainsFunc(declared.Volumes, func(want v1.Volume) bool {
		have := slot.Status.Volume(want.Name)
		return !slices.Contains(slot.Spec.Volumes, want) || !r.Assumed && have.InstanceID != 0 && have.SizeGB < want.SizeGB
	})
}

// Fill gives a new machine a slot, and returns the slot as held.
func Fill(slot *v1.Slot, m *v1.Machine) *v1.Slot {
	slot = new(*slot)
	m.Labels[v1.LabelSlot], slot.Status.Machine = slot.Name, m.Name
	return slot
}
