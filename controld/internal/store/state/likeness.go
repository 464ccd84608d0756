package state

import (
	"reflect"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// likeness lets the machines of a set share one copy of what they have in
// common. Decoding gives each its own, which would be most of a fleet's state.
// Stored records never change, so sharing is safe.
type likeness struct{ last *v1.Machine }

// share takes a record that is about to be stored. Machines are made and saved
// set by set, so the last new one is a good model for the next.
func (l *likeness) share(r Reader, record Record) {
	m, ok := record.(*v1.Machine)
	if !ok {
		return
	}
	model := Machines.Get(r, m.Name)
	if model == nil {
		model, l.last = l.last, m
	}
	if model != nil {
		shareIfEqual(&m.Spec, &model.Spec)
		shareIfEqual(&m.Labels, &model.Labels)
		shareIfEqual(&m.Annotations, &model.Annotations)
		shareIfEqual(&m.OwnerReferences, &model.OwnerReferences)
		shareIfEqual(&m.Status.Revision, &model.Status.Revision)
	}
}

func shareIfEqual[T any](part, model *T) {
	if reflect.DeepEqual(part, model) {
		*part = *model
	}
}
