package admit

import (
	"cmp"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
)

// Sign puts a user and their message on each revision that a request's writes have made current.
// A return to an earlier revision keeps that one's message, unless it has its own.
func Sign(d *state.Draft, user, message string) {
	if state.LevelOf(d) == level.First {
		return
	}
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
