package preview

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/slot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// slotsOf returns a fleet's slots in their order. One that declares slots takes over all that have its name.
func slotsOf(r state.Reader, ref v1.Ref) []*v1.Slot {
	slots := state.Slots.InFleet(r, ref)
	if owner := state.OwnerOf(r, ref); owner != nil && v1.SlotsOf(owner) != nil {
		slots = state.SlotsNamed(r, ref.Name)
	}
	slices.SortFunc(slots, func(a, b *v1.Slot) int { return a.Spec.Ordinal - b.Spec.Ordinal })
	return slots
}

// slotsBefore returns the slots that a fleet has after the write, as they were before it.
func (w Write) slotsBefore(ref v1.Ref) []*v1.Slot {
	return each.Map(slotsOf(w.After, ref), func(s *v1.Slot) *v1.Slot { return state.Slots.Get(w.Before, s.Name) })
}

func (w Write) slotsMade(o *Outlook) []string {
	made := each.Where(slotsOf(o.Whole.end, o.Ref), func(s *v1.Slot) bool { return state.Slots.Get(w.Before, s.Name) == nil })
	return each.Map(made, (*v1.Slot).GetName)
}

func (o *Outlook) slotsRetained() []string {
	return each.Map(each.Where(slotsOf(o.Whole.end, o.Ref), func(s *v1.Slot) bool { return s.Spec.Retained }), (*v1.Slot).GetName)
}

func (w Write) slotsDeleted(o *Outlook) []*v1.Slot {
	return each.Where(w.slotsBefore(o.Ref), func(s *v1.Slot) bool {
		return s.DeletionTimestamp == nil && state.Slots.Get(w.After, s.Name).DeletionTimestamp != nil
	})
}

// slotsKept says in a note what a plan has a field for.
func (o *Outlook) slotsKept() []string {
	if names := o.slotsRetained(); len(names) > 0 {
		return []string{"these slots have no machine afterwards, but keep their data and are billed until you delete them: " + reason.Names(names)}
	}
	return nil
}

func (w Write) slotNotes(o *Outlook) (notes []string) {
	for _, s := range w.slotsDeleted(o) {
		notes = append(notes, fmt.Sprintf("%s is deleted, with all the data on its %s", v1.RefOf(s), reason.Count(len(s.Status.Volumes), "volume")))
	}
	grows := false
	for _, was := range w.slotsBefore(o.Ref) {
		is := state.Slots.Get(o.Whole.end, was.Name)
		if _, addresses := slot.Owns(was); addresses > 0 && (is == nil || is.Status.Address == nil) {
			notes = append(notes, fmt.Sprintf("%s loses its address %s permanently", v1.RefOf(was), was.Status.Address.IPv4))
		}
		grows = grows || is != nil && !slices.Equal(was.Spec.Volumes, is.Spec.Volumes) && slices.Contains(o.Whole.InPlace, is.Status.Machine)
	}
	if grows {
		notes = append(notes, "each machine is drained in turn, and its volumes are unmounted while they change")
	}
	return notes
}
