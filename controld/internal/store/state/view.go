package state

import (
	"iter"
	"reflect"
	"slices"

	memdb "github.com/hashicorp/go-memdb"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Reader is a View or a Draft.
type Reader interface {
	reader() *memdb.Txn
	filter() Filter
}

// View is the state at one moment. It never changes.
type View struct {
	txn  *memdb.Txn
	only Filter
}

func (v View) reader() *memdb.Txn { return v.txn }

// Index is the last Raft entry that the view reflects.
func (v View) Index() uint64 { return positions.Get(v, singleton).Index }

// Version is the resourceVersion of the last write that the view reflects.
func (v View) Version() uint64 { return positions.Get(v, singleton).Version }

// ClusterOf returns nil on a server that has yet to receive the state.
func ClusterOf(r Reader) *Cluster { return Clusters.Get(r, singleton) }

// MachineByUID returns nil if there is no such machine.
func MachineByUID(r Reader, uid string) *v1.Machine { return Machines.first(r, byUID, uid) }

// OwnerOf returns the pool, deployment or set that ref names, or nil.
func OwnerOf(r Reader, ref v1.Ref) v1.Owner {
	owner, _ := Objects(ref.Kind).Get(r, ref.Name).(v1.Owner)
	return owner
}

// FleetOf names the top-level owner above an object, which may be itself.
func FleetOf(o v1.Object) v1.Ref {
	labels := o.GetLabels()
	switch {
	case labels[v1.LabelPool] != "":
		return v1.Ref{Kind: v1.KindMachinePool, Name: labels[v1.LabelPool]}
	case labels[v1.LabelDeployment] != "":
		return v1.Ref{Kind: v1.KindMachineDeployment, Name: labels[v1.LabelDeployment]}
	case labels[v1.LabelSet] != "":
		return v1.Ref{Kind: v1.KindMachineSet, Name: labels[v1.LabelSet]}
	}
	return v1.RefOf(o)
}

// Fleets returns every top-level owner.
func Fleets(r Reader) []v1.Owner {
	var owners []v1.Owner
	for _, kind := range ownerKinds {
		for _, o := range Objects(kind).List(r) {
			if len(o.GetOwnerReferences()) == 0 {
				owners = append(owners, o.(v1.Owner))
			}
		}
	}
	return owners
}

// HistoryOf returns nil for a fleet that does not exist.
func HistoryOf(r Reader, fleet v1.Ref) *History { return Histories.Get(r, fleet.String()) }

// Copy returns a shallow copy, for a writer to change.
func Copy(o v1.Object) v1.Object {
	copied := reflect.New(reflect.TypeOf(o).Elem())
	copied.Elem().Set(reflect.ValueOf(o).Elem())
	return copied.Interface().(v1.Object)
}

// CopyOwner is Copy for a pool, deployment or set.
func CopyOwner(o v1.Owner) v1.Owner { return Copy(o).(v1.Owner) }

// PutObject stores an API object in the table of its kind.
func PutObject(d *Draft, o v1.Object) { Objects(v1.RefOf(o).Kind).Put(d, o) }

// SlotOf returns the slot that a machine holds, or nil.
func SlotOf(r Reader, m *v1.Machine) *v1.Slot {
	if name := m.Labels[v1.LabelSlot]; name != "" {
		return Slots.Get(r, name)
	}
	return nil
}

// SlotsNamed returns the slots that a fleet of this name takes up, whichever kind made them.
func SlotsNamed(r Reader, fleet string) []*v1.Slot {
	return append(Slots.InFleet(r, v1.Ref{Kind: v1.KindMachinePool, Name: fleet}), Slots.InFleet(r, v1.Ref{Kind: v1.KindMachineDeployment, Name: fleet})...)
}

// Ownable reports whether an object of a kind can belong to a fleet of another name.
func Ownable(kind string) bool { return ownedKinds[kind] }

// FleetBehind names the fleet that an object of an Ownable kind belongs to. It
// is empty if the object does not exist, or is a dry run whose target has gone.
func FleetBehind(r Reader, ref v1.Ref) v1.Ref {
	if !Ownable(ref.Kind) && !slices.Contains(ownerKinds, ref.Kind) {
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

// Waiters yields every object that waits for something. A draft must not be written to meanwhile.
func Waiters(r Reader) iter.Seq[v1.Object] {
	return func(yield func(v1.Object) bool) {
		for _, resource := range v1.Resources() {
			for o := range Objects(resource.Kind).All(r) {
				if len(v1.WaitsOf(o)) > 0 && !yield(o) {
					return
				}
			}
		}
	}
}
