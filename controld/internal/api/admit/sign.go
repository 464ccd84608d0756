package admit

import (
	"cmp"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// Sign puts a user and their message on each revision that a request's writes have made current.
// A return to an earlier revision keeps that one's message, unless it has its own.
func Sign(d *state.Draft, user, message string) {
	for _, c := range d.Changes() {
		old, _ := c.Old.(*state.History)
		written, _ := c.New.(*state.History)
		if written == nil || old != nil && old.Current().Number == written.Current().Number {
			continue
		}
		h := new(*state.Histories.Get(d, written.Name))
		h.Revisions = slices.Clone(h.Revisions)
		h.Current().User, h.Current().Message = user, cmp.Or(message, h.Current().Message)
		state.Histories.Put(d, h)
	}
}
