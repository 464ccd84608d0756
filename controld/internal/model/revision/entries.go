package revision

import (
	"slices"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Listed is how many entries a fleet's history lists. Only the newest Kept templates can be returned to.
const Listed = 500

// retire takes the revision at a position out of those that hold a template, and keeps its entry.
func retire(d *state.Draft, h *state.History, i int) {
	if rev := h.Revisions[i]; state.LevelOf(d) >= state.Pasts.Level() && rev.Number > h.Current().Number-Listed {
		rev.Template = v1.Template{}
		state.Pasts.Put(d, &state.Past{Key: state.Key{Name: state.PastName(h, rev.Number)}, Revision: rev})
	}
	h.Revisions = slices.Delete(h.Revisions, i, i+1)
}

// Entries returns a fleet's whole history, oldest first.
func Entries(r state.Reader, h *state.History) []state.Revision {
	entries := slices.Clone(h.Revisions)
	for number := h.Current().Number; number > max(0, h.Current().Number-Listed); number-- {
		if past := state.Pasts.Get(r, state.PastName(h, number)); past != nil {
			entries = append(entries, past.Revision)
		}
	}
	slices.SortFunc(entries, func(a, b state.Revision) int { return int(a.Number - b.Number) })
	return entries
}

// Forget deletes a fleet's history.
func Forget(d *state.Draft, h *state.History) {
	for _, entry := range Entries(d, h) {
		state.Pasts.Delete(d, state.PastName(h, entry.Number))
	}
	state.Histories.Delete(d, h.Name)
}

// WithHash returns the revision that holds a template, or nil.
func WithHash(h *state.History, hash string) *state.Revision {
	if i := slices.IndexFunc(h.Revisions, func(r state.Revision) bool { return r.Hash == hash }); i >= 0 {
		return &h.Revisions[i]
	}
	return nil
}

// Pinned reports whether an undo or a rollback keeps a fleet from a class, a bundle or a Secret as it is now.
func Pinned(h *state.History) bool {
	return h.PinnedClass != nil || h.PinnedBundle != nil || h.PinnedProgram != nil || len(Pins(h)) > 0
}
