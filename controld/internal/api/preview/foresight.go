package preview

import (
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Foresight is a projection that was made outside the leader's loop, so that the
// loop need only see that nothing has changed which it was made from.
type Foresight struct {
	write    Write
	outlooks map[v1.Ref]*Outlook
}

// Foresee is Project, kept for later.
func (w Write) Foresee(named ...v1.Ref) *Foresight {
	f := &Foresight{w, map[v1.Ref]*Outlook{}}
	for _, o := range w.Project(named...) {
		f.outlooks[o.Ref] = o
	}
	return f
}

// recall fills in the outlooks that still hold, and returns the others.
func (w Write) recall(outlooks []*Outlook) []*Outlook {
	stale := each.Where(outlooks, func(o *Outlook) bool {
		moved, alike := w.moved(o.Ref)
		return !alike || moved > 0 || !w.sameProgress(o.Ref)
	})
	// A fleet that is to be pruned is projected together with those that it waits for.
	if len(stale) > 0 && slices.ContainsFunc(outlooks, func(o *Outlook) bool { return len(w.successors(o.Ref)) > 0 }) {
		return slices.Clone(outlooks)
	}
	rest := stale
	for _, o := range outlooks {
		if len(rest) > 0 && rest[0] == o {
			rest = rest[1:]
			continue
		}
		touched := o.touched
		*o = *w.Earlier.outlooks[o.Ref]
		o.touched = touched
	}
	return stale
}

// moved counts a fleet's machines that have come, gone or changed since the foresight.
// They are alike if the fleet was then asked for the same.
func (w Write) moved(ref v1.Ref) (machines int, alike bool) {
	if w.Earlier == nil || w.Earlier.outlooks[ref] == nil || reason.Has(w.Earlier.outlooks[ref].Whole.Waits, reason.MaxMachines) {
		return 0, false
	}
	then := w.Earlier.write
	if askedOf(then.Before, ref) != askedOf(w.Before, ref) || askedOf(then.After, ref) != askedOf(w.After, ref) {
		return 0, false
	}
	was, is := state.Machines.InFleet(then.Before, ref), state.Machines.InFleet(w.Before, ref)
	if slices.Equal(was, is) {
		return 0, true
	}
	stood := make(map[string]lifecycle.Standing, len(was))
	for _, m := range was {
		stood[m.Name] = lifecycle.StandingOf(m)
	}
	for _, m := range is {
		if standing, known := stood[m.Name]; !known || standing != lifecycle.StandingOf(m) {
			machines++
		}
		delete(stood, m.Name)
	}
	return machines + len(stood), true
}

// asked identifies what a fleet is asked to be. Any edit of it, or of what it uses, is a new generation.
type asked struct {
	uid, revision string
	generation    int64
	frozen        bool
}

func askedOf(r state.Reader, ref v1.Ref) asked {
	a := asked{frozen: state.ClusterOf(r).Frozen != ""}
	if owner := state.OwnerOf(r, ref); owner != nil {
		a.revision, a.generation = state.HistoryOf(r, ref).Current().Hash, owner.GetGeneration()
		if a.generation > 1 { // Each try of a write gives a new fleet another.
			a.uid = string(owner.GetUID())
		}
	}
	return a
}

// sameProgress reports whether a fleet's own records, and its slots, are as they were.
func (w Write) sameProgress(ref v1.Ref) bool {
	then := w.Earlier.write.Before
	return state.OwnerOf(then, ref) == state.OwnerOf(w.Before, ref) && state.HistoryOf(then, ref) == state.HistoryOf(w.Before, ref) &&
		slices.Equal(state.Slots.InFleet(then, ref), state.Slots.InFleet(w.Before, ref))
}

// mostDeletes bounds the write's deletes without projecting, for fleets that never hold
// still. Each machine that has changed since the foresight can cost at most one more.
func (w Write) mostDeletes(named []v1.Ref) (most int, known bool) {
	for _, o := range w.outlooks(named) {
		moved, alike := w.moved(o.Ref)
		if !alike {
			return 0, false
		}
		earlier := w.Earlier.outlooks[o.Ref]
		// One that did not get to its end may get further now.
		if len(earlier.Whole.Waits) > 0 && (moved > 0 || !w.sameProgress(o.Ref)) {
			moved = earlier.Before + moved - earlier.Whole.losses()
		}
		most += earlier.Whole.losses() + moved
	}
	return most, true
}

func (c *Course) losses() int { return len(c.Delete) + len(c.Replace) }
