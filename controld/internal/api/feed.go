package api

import (
	"slices"
	"sort"
	"sync"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// feedLength is how far behind a watch may be before it must list again.
const feedLength = 4096

// feed keeps recent changes for watches to pull from. Nothing is pushed, so a
// stalled watcher holds up nobody and costs no memory.
type feed struct {
	mu      sync.Mutex
	changes []state.Change
	// It holds every change to an object after the version from, up to the version to.
	from, to uint64
}

func newFeed(store *state.Store) *feed {
	f := &feed{}
	f.mu.Lock()
	defer f.mu.Unlock()
	store.Listen(f.add)
	f.from = store.View().Version()
	f.to = f.from
	return f
}

func (f *feed) add(view state.View, changes []state.Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.to = view.Version(); changes == nil {
		f.changes, f.from = nil, f.to
	}
	if extra := len(f.changes) - feedLength; extra > feedLength/4 {
		f.from, f.changes = f.changes[extra-1].Version, slices.Clone(f.changes[extra:])
	}
	for _, c := range changes {
		if _, ok := c.Record().(v1.Object); ok {
			f.changes = append(f.changes, c)
		}
	}
}

// since returns the changes after a version and the version that they lead to,
// or false if some have been dropped.
func (f *feed) since(version uint64) ([]state.Change, uint64, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	first := sort.Search(len(f.changes), func(i int) bool { return f.changes[i].Version > version })
	return f.changes[first:], max(version, f.to), version >= f.from
}
