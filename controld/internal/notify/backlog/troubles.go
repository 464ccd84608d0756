package backlog

import (
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// A trouble that keeps coming back must stay away for longer each time, up to
// longestQuiet, before its end is told. Its record is clean after forgetAfter.
const (
	longestQuiet = 10 * time.Minute
	forgetAfter  = time.Hour
)

// standing is a trouble that holds now.
type standing struct {
	state.Trouble
	message string
}

// troubles lists all that needs an operator now, once for each fleet and reason.
func troubles(r state.Reader) (found []standing) {
	listed := map[state.Trouble]bool{}
	add := func(fleet v1.Ref, waits []v1.Wait) {
		for _, w := range waits {
			t := state.Trouble{Fleet: fleet, Reason: w.Reason}
			if w.Trouble && !listed[t] && (fleet.Name == "" || !reason.Frozen.Is(w.Reason)) {
				listed[t], found = true, append(found, standing{t, w.Message + "; until " + w.Until})
			}
		}
	}
	if cause := state.ClusterOf(r).Frozen; cause != "" {
		var waits reason.Waits
		waits.Frozen(cause)
		add(v1.Ref{}, waits)
	}
	for _, o := range state.Fleets(r) {
		add(v1.RefOf(o), o.OwnerStatus().Waiting)
	}
	for _, s := range state.Slots.List(r) {
		add(state.FleetOf(s), s.Status.Waiting)
	}
	return found
}

// troubleReasons is all of a record that troubles depends on. The record may be nil.
func troubleReasons(record state.Record) (reasons []string) {
	var waits []v1.Wait
	switch o := record.(type) {
	case *state.Cluster:
		return []string{o.Frozen}
	case v1.Owner:
		waits = o.OwnerStatus().Waiting
	case *v1.Slot:
		waits = o.Status.Waiting
	}
	for _, w := range waits {
		if w.Trouble {
			reasons = append(reasons, w.Reason)
		}
	}
	return reasons
}

// episodes remembers, for one term, when each trouble went away and how often it has.
type episodes map[state.Trouble]*episode

type episode struct {
	goneAt time.Time
	times  int
}

func (es episodes) observe(now time.Time, present []standing) {
	for _, t := range present {
		if e := es[t.Trouble]; e == nil || !e.goneAt.IsZero() && now.Sub(e.goneAt) > forgetAfter {
			es[t.Trouble] = &episode{}
		} else {
			e.goneAt = time.Time{}
		}
	}
	for t, e := range es {
		if e.goneAt.IsZero() && !holds(present, t) {
			e.goneAt, e.times = now, e.times+1
		} else if !e.goneAt.IsZero() && now.Sub(e.goneAt) > forgetAfter {
			delete(es, t)
		}
	}
}

func holds(present []standing, t state.Trouble) bool {
	return slices.ContainsFunc(present, func(s standing) bool { return s.Trouble == t })
}

// endsAt is when a trouble that is absent counts as over. A new leader needs a
// while to meet again what the last one knew.
func (es episodes) endsAt(w *plan.World, t state.Trouble) time.Time {
	quiet, from := w.Silence(), w.TermStart
	if e := es[t]; e != nil {
		quiet, from = min(quiet<<min(max(e.times-2, 0), 16), max(quiet, longestQuiet)), plan.Latest(from, e.goneAt)
	}
	return from.Add(quiet)
}
