package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/notify/trouble"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// history is what has been said of trouble, for the second half of promise 12.
type history struct {
	// heard is true for each trouble that the receiver has been told of, and not of its end.
	heard   map[state.Trouble]bool
	narrate func(format string, args ...any)
	// warned has each object and reason with a Warning since its last end.
	warned map[string]bool
	// due is the part of that which the servers have stored, and so must end.
	due       map[string]bool
	sightings map[string]sighting
	// upgraded is true if the run began at a level that stores no trouble.
	upgraded bool
}

// sighting is an unbroken run of looks, in one term, that found a trouble.
type sighting struct {
	term, look int
	from       time.Time
}

func topic(object v1.Ref, why string) string {
	if object.Kind == state.KindCluster {
		object = v1.Ref{}
	}
	if reason.AgentSilent.Is(why) {
		why = string(reason.Silent)
	}
	return object.String() + " " + why
}

// rewind follows a restore, which takes the Events back with it.
func (h *history) rewind(to state.View) {
	h.warned, h.due, h.sightings = map[string]bool{}, map[string]bool{}, map[string]sighting{}
	for e := range state.Events.All(to) {
		h.note(e)
	}
	for e := range state.Episodes.All(to) {
		h.due[topic(e.Object, e.Reason)] = true
	}
}

func (h *history) note(e *v1.Event) {
	if e.Type == v1.EventWarning {
		h.warned[topic(e.InvolvedObject, e.Reason)] = true
	} else if e.Ends != "" {
		delete(h.due, topic(e.InvolvedObject, e.Ends))
		delete(h.warned, topic(e.InvolvedObject, e.Ends))
	}
}

// checkHistory holds the Events of one commit against the statuses that came before it.
func (w *world) checkHistory(before state.View, changes []state.Change) {
	h := &w.history
	if h.warned == nil {
		h.rewind(before)
	}
	h.upgraded = h.upgraded || state.ClusterOf(before) != nil && state.LevelOf(before) < state.Episodes.Level()
	for _, c := range changes {
		switch record := c.New.(type) {
		case *state.Episode:
			name := topic(record.Object, record.Reason)
			if h.due[name] = true; !h.warned[name] && !h.upgraded {
				w.broken(12, "%s is on record with no Event", name)
			}
		case *v1.Event:
			if name := topic(record.InvolvedObject, record.Ends); record.Ends != "" {
				w.checkEnd(record, name, changes)
			}
			h.note(record)
		}
	}
}

func (w *world) checkEnd(e *v1.Event, name string, changes []state.Change) {
	if !w.history.due[name] && !w.history.upgraded {
		w.broken(12, "%s ends, and had not begun or has ended before", name)
	}
	if state.Ownable(e.InvolvedObject.Kind) && e.Fleet.Name == "" {
		w.broken(12, "the end of %s belongs to no fleet", name)
	}
	if _, served := v1.FindResource(e.InvolvedObject.Kind); !served {
		return
	}
	o := state.Objects(e.InvolvedObject.Kind).Get(w.view(), e.InvolvedObject.Name)
	rewritten := slices.ContainsFunc(changes, func(c state.Change) bool { return c.New == state.Record(o) })
	if o != nil && !rewritten && slices.ContainsFunc(ownTrouble(o), func(wait v1.Wait) bool { return wait.Reason == e.Ends }) {
		w.broken(12, "%s is said to have ended, and has not", name)
	}
}

func ownTrouble(o v1.Object) []v1.Wait {
	return slices.DeleteFunc(slices.Clone(v1.WaitsOf(o)), func(wait v1.Wait) bool { return !wait.Trouble || wait.Of != v1.Ref{} })
}

// checkWaitsAreOwn compares what each fleet says of its machines with what they say themselves.
func (w *world) checkWaitsAreOwn() {
	if state.LevelOf(w.view()) < state.Episodes.Level() {
		return
	}
	for _, owner := range state.Fleets(w.view()) {
		machines := w.fleet(v1.RefOf(owner))
		for _, summary := range owner.OwnerStatus().Waiting {
			if summary.Of.Kind == v1.KindMachine {
				w.checkSummary(summary, machines)
			}
		}
		for _, m := range machines {
			w.checkRecorded(m)
		}
		w.checkRecorded(owner)
	}
}

func (w *world) checkSummary(summary v1.Wait, machines []*v1.Machine) {
	who, message, _ := strings.Cut(summary.Message, ": ")
	var equal []string
	for _, m := range machines {
		i := slices.IndexFunc(m.Status.Waiting, func(own v1.Wait) bool { return own.Reason == summary.Reason && own.Trouble == summary.Trouble })
		if i < 0 {
			continue
		}
		switch own := m.Status.Waiting[i]; {
		case own.Since.Unix() < summary.Since.Unix():
			w.broken(12, "%s has waited for longer than its fleet says: %+v", m.Name, summary)
		case own.Message == message && own.Until == summary.Until && own.Since.Unix() == summary.Since.Unix():
			equal = append(equal, m.Name)
		}
	}
	miscounted := strings.HasSuffix(who, " more") && who != fmt.Sprintf("%s and %d more", summary.Of.Name, len(equal)-1)
	if miscounted || !slices.Contains(equal, summary.Of.Name) || !strings.HasPrefix(who, summary.Of.Name) {
		w.broken(12, "a fleet says %+v, which is true only of %v", summary, equal)
	}
}

// checkRecorded requires an Event for trouble that has lasted through a minute of one term.
func (w *world) checkRecorded(o v1.Object) {
	for _, wait := range ownTrouble(o) {
		object := v1.RefOf(o)
		if trouble.RuleOf(wait.Reason).Shared {
			object = v1.Ref{}
		}
		name, seen := topic(object, wait.Reason), w.history.sightings
		if last := seen[name]; last.term != w.terms || last.look < w.checks.looks-1 {
			seen[name] = sighting{term: w.terms, from: w.now}
		}
		seen[name] = sighting{w.terms, w.checks.looks, seen[name].from}
		if w.now.Sub(seen[name].from) > time.Minute && !w.history.due[name] {
			w.broken(12, "%s has lasted, and is not on record", name)
		}
	}
}

// checkEveryTroubleEnds follows settle. Trouble that kept coming back must first stay away for ten minutes.
func (w *world) checkEveryTroubleEnds() {
	var left []string
	for range 25 {
		left = slices.Collect(maps.Keys(w.history.due))
		for t, open := range w.history.heard {
			if open && trouble.RuleOf(t.Reason).Pace != trouble.Once && !w.forgotten[t.About.Name+" "+t.Reason] {
				left = append(left, "the message about "+cmp.Or(t.About.Name, "the cluster")+" "+t.Reason)
			}
		}
		if len(left) == 0 {
			return
		}
		w.run(30 * time.Second)
	}
	w.broken(12, "the cluster has settled, and these have not ended: %q\n%s", slices.Sorted(slices.Values(left)), w.describe())
}

// onlyRepeatsAWait keeps stories short: those with no notifier show trouble by their waits, and the brake by its Events.
func onlyRepeatsAWait(e *v1.Event) bool {
	return reason.Resolved.Is(e.Reason) || strings.Contains(e.Message, "; until ") && !reason.ReplacementStopped.Is(e.Reason)
}
