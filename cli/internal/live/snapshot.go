package live

import (
	"cmp"
	"slices"

	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Snapshot is the cluster at one moment.
type Snapshot struct {
	Polled
	// Version grows with each change, and with each poll.
	Version uint64
	// Loaded is false until every kind has been listed. LoadErr may say why.
	Loaded  bool
	LoadErr error
	// WatchErr is why changes to some kind are not arriving.
	WatchErr error
	// Status is what `skein status` would show.
	Status view.Fleet

	lists map[string][]v1.Object
}

func (s *Snapshot) summarize() {
	var objects []v1.Object
	for _, kind := range mirrored {
		if view.KindOf(kind).Waits {
			objects = append(objects, s.lists[kind]...)
		}
	}
	s.Status = view.Summarize(s.Cluster, objects, s.costs, s.priced)
	for i, o := range s.Status.Owners {
		if j := slices.IndexFunc(s.autoscale, func(f v1.FleetAutoscale) bool { return f.Ref == o.Ref }); j >= 0 {
			s.Status.Owners[i].Autoscale = &s.autoscale[j].AutoscaleStatus
		}
	}
}

// Get returns an object, or nil.
func (s *Snapshot) Get(ref v1.Ref) v1.Object {
	list := s.lists[ref.Kind]
	if i, ok := slices.BinarySearchFunc(list, ref.Name, func(o v1.Object, name string) int { return cmp.Compare(o.GetName(), name) }); ok {
		return list[i]
	}
	return nil
}

// All returns the objects of a kind that keep accepts, by name.
func All[T v1.Object](s *Snapshot, kind string, keep func(T) bool) (list []T) {
	for _, o := range s.lists[kind] {
		if o := o.(T); keep(o) {
			list = append(list, o)
		}
	}
	return list
}

// FleetOf returns the top-level owner above an object, or the object itself.
func (s *Snapshot) FleetOf(ref v1.Ref) v1.Ref {
	for o := s.Get(ref); o != nil; o = s.Get(ref) {
		parent, owned := view.Parent(o)
		if !owned {
			break
		}
		ref = parent
	}
	return ref
}

// Summary returns a top-level owner's line of the status.
func (s *Snapshot) Summary(fleet v1.Ref) view.OwnerSummary {
	if i := slices.IndexFunc(s.Status.Owners, func(o view.OwnerSummary) bool { return o.Ref == fleet }); i >= 0 {
		return s.Status.Owners[i]
	}
	return view.OwnerSummary{Ref: fleet}
}

// Machines returns a top-level owner's machines.
func (s *Snapshot) Machines(fleet v1.Ref) []*v1.Machine {
	label := kinds.Of(fleet.Kind).Label
	return All(s, v1.KindMachine, func(m *v1.Machine) bool { return m.Labels[label] == fleet.Name })
}

// Events returns those that keep accepts, newest first.
func (s *Snapshot) Events(keep func(*v1.Event) bool) []*v1.Event {
	events := All(s, v1.KindEvent, keep)
	slices.Reverse(events)
	slices.SortStableFunc(events, func(a, b *v1.Event) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return events
}
