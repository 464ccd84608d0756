package trouble

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// A trouble that keeps coming back must stay away for longer each time, up to
// longestQuiet, before it has ended. Its record is clean after forgetAfter.
const (
	longestQuiet = 10 * time.Minute
	forgetAfter  = time.Hour
)

// episode is one object's trouble with one reason, through any short breaks.
type episode struct {
	state.Episode
	// findings is empty during a break.
	findings     map[source]Finding
	words, until string

	// said is true if a planner has recorded the beginning in its own words.
	said, recorded bool
	// inherited is true until the first look at trouble that came before this term.
	inherited bool
	// hidden is true if a freeze has kept it out of sight.
	hidden bool

	// seenAt is when the present spell began, and lasted how long the earlier ones took.
	seenAt time.Time
	lasted time.Duration
	goneAt time.Time
	// breaks counts those since its record was last clean.
	breaks int
}

func (l *Ledger) plan(d *state.Draft, w *plan.World, name string) (next plan.Next) {
	e := l.episodes[name]
	if e == nil {
		return next
	}
	mute := e.words == ""
	if len(e.findings) > 0 {
		e.goOn(d, w, &next)
	} else if e.subside(d, w, &next) {
		delete(l.episodes, name)
	}
	if l.index(e) || e.Told && mute && e.words != "" {
		next.Wake = append(next.Wake, l.listener)
	}
	if stored := state.Episodes.Get(d, name); !e.recorded {
		state.Episodes.Delete(d, name)
	} else if storable(d) && (stored == nil || stored.Told != e.Told) {
		state.Episodes.Put(d, new(e.Episode))
	}
	return next
}

// goOn follows trouble that holds now.
func (e *episode) goOn(d *state.Draft, w *plan.World, next *plan.Next) {
	first := e.describe()
	if e.seenAt.IsZero() {
		e.seenAt = w.Now
		if e.inherited && !first.Since.IsZero() && first.Since.Time.Before(w.Now) {
			e.seenAt = first.Since.Time
		}
	}
	e.Since, e.goneAt, e.inherited, e.hidden = cmp.Or(e.Since, e.seenAt), time.Time{}, false, false
	rule := RuleOf(e.Reason)
	e.Told = e.Told || rule.Pace >= Prompt || next.Passed(w.Now, e.seenAt.Add(w.Silence()-e.lasted))
	// Below the level of Wait.Of, a fleet's wait may only repeat a machine's, which has its own Events.
	if e.recorded || !storable(d) && e.ofFleet() {
		return
	}
	if e.recorded = e.said || e.Told || rule.Pace == Noted; e.recorded && !e.said {
		e.emit(d, w.Now, v1.Event{Type: v1.EventWarning, Reason: cmp.Or(string(rule.began), e.Reason), Message: e.words})
	}
	e.said = false
}

// subside follows trouble that is absent, and reports whether it can be forgotten.
func (e *episode) subside(d *state.Draft, w *plan.World, next *plan.Next) bool {
	if !e.seenAt.IsZero() {
		if e.lasted, e.seenAt = e.lasted+w.Now.Sub(e.seenAt), (time.Time{}); e.recorded {
			e.breaks++
		}
	}
	if outOfSight := e.recorded && e.outOfSight(d); outOfSight || e.hidden || e.goneAt.IsZero() {
		if e.goneAt, e.hidden = w.Now, outOfSight; outOfSight {
			return false // The end of the freeze wakes it.
		}
	}
	if !next.Passed(w.Now, e.endsAt(w)) {
		return false
	}
	if e.recorded {
		e.end(d, w.Now)
	} else {
		e.words = ""
	}
	e.Since, e.Told, e.said, e.recorded, e.inherited, e.lasted = time.Time{}, false, false, false, false, 0
	return e.breaks == 0 || next.Passed(w.Now, e.goneAt.Add(forgetAfter))
}

// outOfSight reports whether the trouble may be absent only because a freeze has stopped its planner from looking.
func (e *episode) outOfSight(r state.Reader) bool {
	rule := RuleOf(e.Reason)
	if state.ClusterOf(r).Frozen == "" || e.Fleet.Name == "" || rule.Pace == Decided {
		return false
	}
	o := state.Objects(e.Object.Kind).Get(r, e.Object.Name)
	return o != nil && (!rule.watched || reason.Has(v1.WaitsOf(o), reason.Frozen))
}

// endsAt is when trouble that is absent counts as over.
func (e *episode) endsAt(w *plan.World) time.Time {
	if e.recorded && RuleOf(e.Reason).Pace == Decided {
		return e.goneAt
	}
	quiet := w.Silence()
	if e.recorded {
		quiet = min(quiet<<min(max(e.breaks-2, 0), 16), max(quiet, longestQuiet))
	}
	return plan.Latest(e.goneAt.Add(quiet), w.TermStart.Add(w.Relearning()))
}

func (e *episode) end(d *state.Draft, now time.Time) {
	rule := RuleOf(e.Reason)
	lasted := max(e.goneAt.Sub(e.Since).Round(time.Second), time.Second)
	e.words = fmt.Sprintf("%s ended at %s, after %s", e.Reason, reason.Clock(e.goneAt), v1.Duration(lasted))
	if sequel := cmp.Or(e.fate(d), rule.sequel); sequel != "" {
		e.words += "; " + sequel
	}
	e.emit(d, now, v1.Event{Type: v1.EventNormal, Reason: string(cmp.Or(rule.ended, reason.Resolved)), Ends: e.Reason, Message: e.words})
}

// fate keeps the removal of an object from reading as its recovery.
func (e *episode) fate(r state.Reader) string {
	if _, served := v1.FindResource(e.Object.Kind); !served {
		return ""
	}
	switch o := state.Objects(e.Object.Kind).Get(r, e.Object.Name); {
	case o == nil:
		return "the " + strings.ToLower(e.Object.Kind) + " is gone"
	case o.GetDeletionTimestamp() != nil:
		return "the " + strings.ToLower(e.Object.Kind) + " is being removed"
	}
	return ""
}

func (e *episode) emit(d *state.Draft, now time.Time, event v1.Event) {
	event.InvolvedObject, event.Fleet = cmp.Or(e.Object, state.ClusterOf(d).Ref()), e.Fleet
	d.Emit(now, event)
}

// describe takes its words from one finding, which it returns. Of those that share
// the cluster's trouble a fleet comes first, since it speaks of no one machine.
func (e *episode) describe() (f Finding) {
	if len(e.findings) == 0 {
		return f
	}
	order := func(f Finding) string { return fmt.Sprint(f.Object != f.Fleet, f.Object, f.Message) }
	f = slices.MinFunc(slices.Collect(maps.Values(e.findings)), func(a, b Finding) int { return cmp.Compare(order(a), order(b)) })
	if e.words, e.until = f.words(), f.Until; f.Object != e.Object && f.Object != f.Fleet {
		e.words = f.Object.String() + ": " + e.words
	}
	return f
}

func (e *episode) ofFleet() bool { return e.Object == e.Fleet && e.Fleet.Name != "" }

// news is its words for a notifier, whose message names only the fleet.
func (e *episode) news() string {
	if e.Object == e.Fleet {
		return e.words
	}
	return e.Object.String() + ": " + e.words
}
