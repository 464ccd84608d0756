package admit

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/members"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/slot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var slotsPath = specPath.Child("slots")

// slotChange is an owner's new spec, beside all that it must not lose.
type slotChange struct {
	ref       v1.Ref
	was, want *v1.Slots
	slots     []*v1.Slot
	// running is true if a machine of the fleet has an instance.
	running bool
	errs    []*field.Error
}

func (c *slotChange) refuse(at *field.Path, format string, args ...any) {
	c.errs = append(c.errs, field.Forbidden(at, fmt.Sprintf(format, args...)))
}

// checkSlots judges an owner that has just been saved. Old is nil for a new one.
func checkSlots(r state.Reader, old, o v1.Owner) []*field.Error {
	c := &slotChange{ref: v1.RefOf(o), want: v1.SlotsOf(o)}
	if old != nil {
		c.was = v1.SlotsOf(old)
	}
	if c.was == nil && c.want == nil {
		return nil
	}
	machines := state.Machines.InFleet(r, c.ref)
	c.running = slices.ContainsFunc(machines, func(m *v1.Machine) bool { return m.Status.Instance.ID != 0 })
	switch {
	case c.was == nil && len(machines) > 0:
		c.refuse(slotsPath, "%s already has %s without slots, and a machine cannot be moved into a slot; make a new fleet with slots, or scale this one to 0 first", c.ref, reason.Count(len(machines), "machine"))
	case c.want == nil && (len(machines) > 0 || *old.SetSpec().Replicas > 0):
		c.refuse(slotsPath, "%s has machines in slots, which would lose their volumes, addresses and names; keep slots, or scale it to 0 first", c.ref)
	}
	if c.want == nil {
		return c.errs
	}
	for _, other := range members.Named(r, c.ref.Name) {
		if v1.RefOf(other) != c.ref && v1.SlotsOf(other) != nil {
			c.refuse(namePath, "%s has slots of the same names; delete it first, or choose another name", v1.RefOf(other))
		}
	}
	c.slots = slices.DeleteFunc(state.SlotsNamed(r, c.ref.Name), func(s *v1.Slot) bool { return s.DeletionTimestamp != nil })
	c.checkRegions(Targets(r, c.ref), int(*o.SetSpec().Replicas))
	c.checkAddresses()
	c.checkDropped()
	for i, v := range c.want.Volumes {
		c.checkVolume(slotsPath.Child("volumes").Index(i), v)
	}
	return c.errs
}

func (c *slotChange) checkRegions(targets []revision.Target, replicas int) {
	if s, ok := each.Find(c.slots, func(s *v1.Slot) bool {
		return s.Spec.Ordinal < replicas && !slices.ContainsFunc(targets, func(t revision.Target) bool { return t.Value().Region == s.Spec.Region })
	}); ok {
		c.refuse(slotsPath, "%s is in %s, and a slot cannot move; keep that region, or scale to %d and run `skein delete %[1]s`, which deletes its data", v1.RefOf(s), s.Spec.Region, s.Spec.Ordinal)
	}
}

func (c *slotChange) checkAddresses() {
	at, had := slotsPath.Child("reservedIP"), c.was != nil && c.was.ReservedIP
	holder, held := each.Find(c.slots, func(s *v1.Slot) bool { return s.Status.Address != nil && s.Status.Address.IPv4 != "" })
	switch {
	case c.running && c.was != nil && had != c.want.ReservedIP:
		c.refuse(at, "an instance gets its address when it is created; scale %s to 0 first, which keeps its volumes", c.ref)
	case held && c.was == nil && !c.want.ReservedIP:
		c.refuse(at, "%s has the address %s, which this would release permanently; set reservedIP to true, or delete the slot first", v1.RefOf(holder), holder.Status.Address.IPv4)
	}
}

// checkDropped refuses to leave a volume out, since a new name on the same path would start empty.
func (c *slotChange) checkDropped() {
	for _, s := range c.slots {
		for _, v := range s.Status.Volumes {
			if v.ID != 0 && !v.Missing && c.want.Volume(v.Name) == nil && (c.was == nil || c.was.Volume(v.Name) != nil) {
				c.refuse(slotsPath.Child("volumes"), "%s has the volume %s, and a volume can be deleted only with its slot; keep it in the list, or delete the slots first", v1.RefOf(s), v.Name)
				return
			}
		}
	}
}

func (c *slotChange) checkVolume(at *field.Path, want v1.Volume) {
	var was v1.Volume
	if c.was != nil && c.was.Volume(want.Name) != nil {
		was = *c.was.Volume(want.Name)
	}
	granted := slices.ContainsFunc(c.slots, func(s *v1.Slot) bool { return s.Status.Volume(want.Name).SizeGB >= want.SizeGB })
	if err := validation.NewVolume(at, want); err != nil && want.SizeGB != was.SizeGB && !granted {
		c.refuse(at.Child("sizeGB"), "%s", err.Detail)
	}
	// A size that Linode refuses may be taken back.
	troubled := slices.ContainsFunc(c.slots, func(s *v1.Slot) bool {
		return slices.ContainsFunc(s.Status.Waiting, func(w v1.Wait) bool { return w.Trouble })
	})
	if s, ok := each.Find(c.slots, func(s *v1.Slot) bool { return s.Status.Volume(want.Name).SizeGB > want.SizeGB }); ok && want.SizeGB != was.SizeGB {
		c.refuse(at.Child("sizeGB"), "the volume of %s has %d GB, and a volume cannot shrink; give at least that", v1.RefOf(s), s.Status.Volume(want.Name).SizeGB)
	} else if want.SizeGB < was.SizeGB && len(c.slots) > 0 && !troubled {
		c.refuse(at.Child("sizeGB"), "the volume has %d GB, and a volume cannot shrink; give at least that", was.SizeGB)
	}
	if s, ok := each.Find(c.slots, func(s *v1.Slot) bool {
		has := s.Spec.Volume(want.Name)
		return has != nil && has.Filesystem != "" && want.Filesystem != "" && has.Filesystem != want.Filesystem
	}); ok {
		c.refuse(at.Child("filesystem"), "the volume of %s is %s, and changing that would erase it; keep it, or add another volume and copy the data", v1.RefOf(s), s.Spec.Volume(want.Name).Filesystem)
	}
	if c.running && was.Name != "" && was.MountPath != want.MountPath {
		c.refuse(at.Child("mountPath"), "the mount path cannot change while machines are running; scale %s to 0 first, which keeps its volumes", c.ref)
	}
}

// maxWatched is the most replicas that a watched fleet may have.
const maxWatched = 1000

// checkWatched keeps each watched fleet within what its watchers are sent.
func (a *application) checkWatched(i int, o v1.Owner) {
	if most, path := greatestSize(o); most > maxWatched {
		if watcher := members.Watcher(a.d, o.GetName()); watcher != nil {
			const watched = "%s lists this fleet under discovery, which limits it to %d machines; split it"
			a.errs.AddShared(i, field.Forbidden(path, fmt.Sprintf(watched, v1.RefOf(watcher), maxWatched)), fmt.Sprintf(watched, refuse.Unnamed, maxWatched))
		}
	}
	for j, d := range o.SetSpec().Template.Spec.Discovery {
		for _, watched := range members.Named(a.d, d.Fleet) {
			if replicas, _ := greatestSize(watched); replicas > maxWatched && d.Fleet != o.GetName() {
				a.errs.Add(i, field.Forbidden(templatePath.Child("discovery").Index(j).Child("fleet"),
					fmt.Sprintf("%s may have %d replicas, and a fleet that is listed under discovery may have at most %d; split it", v1.RefOf(watched), replicas, maxWatched)))
			}
		}
	}
}

// deleteSlot is the one order that deletes a volume.
func deleteSlot(d *state.Draft, env Env, o v1.Object, _ bool) error {
	stored := o.(*v1.Slot)
	if m := slot.Holder(d, stored); m != nil {
		return refuse.Conflict("%s is occupied by %s; scale %s to %d or delete it, and wait until the machine is gone", v1.RefOf(stored), v1.RefOf(m), state.FleetOf(stored), stored.Spec.Ordinal)
	}
	if stored.DeletionTimestamp == nil {
		doomed := new(*stored)
		doomed.DeletionTimestamp = new(metav1.NewTime(env.Now))
		state.Slots.Put(d, doomed)
	}
	return nil
}

// replaceMissing has a slot forget the volumes that have vanished, so that empty ones are made.
func replaceMissing(d *state.Draft, _ Env, o v1.Object, action v1.Action, _ v1.ActionRequest) (v1.ActionResult, error) {
	stored := o.(*v1.Slot)
	ref, renewed := v1.RefOf(stored), new(*stored)
	renewed.Status.Volumes = slices.DeleteFunc(slices.Clone(stored.Status.Volumes), func(v v1.VolumeStatus) bool { return v.Missing })
	lost := len(stored.Status.Volumes) - len(renewed.Status.Volumes)
	switch m := slot.Holder(d, stored); {
	case action != v1.ActionReplace:
		return v1.ActionResult{}, refuse.Conflict("%s does not apply to a slot; see `skein get slots` for its machine", action)
	case lost == 0:
		return v1.ActionResult{}, refuse.Conflict("%s has no missing volume to replace; to replace its machine, name that", ref)
	case m != nil && m.Status.Instance.ID != 0:
		return v1.ActionResult{}, refuse.Conflict("%s is occupied; run `skein delete %s --wait` first", ref, v1.RefOf(m))
	}
	state.Slots.Put(d, renewed)
	return v1.ActionResult{Message: fmt.Sprintf("%s gets %s to replace what is missing", ref, reason.Count(lost, "empty volume"))}, nil
}

// refuseRelease keeps an instance from leaving with a slot's name, address and volumes.
func refuseRelease(r state.Reader, target v1.Object) error {
	if owner := state.OwnerOf(r, state.FleetOf(target)); owner != nil && v1.SlotsOf(owner) != nil {
		return refuse.Conflict("%s has slots, and a released instance would take its slot's volumes and address with it; delete %s instead, which keeps the volumes", v1.RefOf(owner), v1.RefOf(target))
	}
	return nil
}
