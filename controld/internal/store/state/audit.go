package state

import (
	"slices"

	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// MaxAudit is how many audit entries are kept once they are no longer among the newest MaxEvents.
const MaxAudit = 20000

// auditTrail counts the audit entries that have outlasted the other Events of
// their time. They are therefore the first in their table.
type auditTrail struct {
	Kept int `json:"kept"`
}

func (*auditTrail) GetName() string { return singleton }

var auditTrails = table[auditTrail]("auditTrail").since(2)

// expire drops an Event that newer ones have pushed out. An audit entry gives way only to another.
func (d *Draft) expire(name string) {
	if e := Events.Get(d, name); e == nil || e.User == "" || LevelOf(d) == level.First {
		Events.Delete(d, name)
		return
	}
	var kept int
	if trail := auditTrails.Get(d, singleton); trail != nil {
		kept = trail.Kept
	}
	if kept < MaxAudit {
		auditTrails.Put(d, &auditTrail{kept + 1})
	} else {
		Events.Delete(d, must(d.txn.First(Events.name, byName.Name)).(Record).GetName())
	}
}

// Ownable reports whether an object of a kind can belong to a fleet of another name.
func Ownable(kind string) bool {
	return slices.Contains([]string{v1.KindMachine, v1.KindMachineSet, v1.KindMachineDeployment, v1.KindSlot, v1.KindConfigRun}, kind)
}

// FleetBehind names the fleet that an object of an Ownable kind belongs to. It
// is empty if the object does not exist, or is a dry run whose target has gone.
func FleetBehind(r Reader, ref v1.Ref) v1.Ref {
	if !Ownable(ref.Kind) && ref.Kind != v1.KindMachinePool {
		return v1.Ref{}
	}
	switch o := Objects(ref.Kind).Get(r, ref.Name).(type) {
	case nil:
		return v1.Ref{}
	case *v1.ConfigRun:
		return FleetBehind(r, o.Spec.Target)
	default:
		return FleetOf(o)
	}
}

// fleetOfEvent also knows an object that this draft has deleted.
func (d *Draft) fleetOfEvent(about v1.Ref) v1.Ref {
	if LevelOf(d) == level.First || !Ownable(about.Kind) {
		return v1.Ref{}
	}
	if fleet := FleetBehind(d, about); fleet.Name != "" || about.Kind == v1.KindConfigRun {
		return fleet
	}
	for _, c := range slices.Backward(d.changes) {
		if c.Table == about.Kind && c.Record().GetName() == about.Name {
			return FleetOf(c.Record().(v1.Object))
		}
	}
	return v1.Ref{}
}
