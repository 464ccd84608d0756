package trouble

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const kind = "trouble"

// Ledger follows every trouble for one term. Each is a subject of its own, so the
// work for one does not grow with the number of others.
type Ledger struct {
	// listener is woken when there is something to tell.
	listener plan.Subject
	loaded   bool
	episodes map[string]*episode
	// shown has the episodes that each source shows now.
	shown map[source][]string
	// told has the episodes behind each trouble that notifiers hear of, and ended the last words of those that are over.
	told  map[state.Trouble]map[string]*episode
	ended map[state.Trouble]string
}

// source is a record, or with no type, one of those who call Notice.
type source struct {
	of   reflect.Type
	name string
}

// NewLedger starts a term.
func NewLedger(listener plan.Subject) *Ledger {
	return &Ledger{
		listener: listener, episodes: map[string]*episode{}, shown: map[source][]string{},
		told: map[state.Trouble]map[string]*episode{}, ended: map[state.Trouble]string{},
	}
}

// Planner records the beginning and the end of each trouble.
func (l *Ledger) Planner() plan.Planner {
	return plan.Planner{Kind: kind, Plan: l.plan, All: l.all, Concerns: l.concerns}
}

func (l *Ledger) all(r state.Reader) []string {
	if !l.loaded {
		l.loaded = true
		for stored := range state.Episodes.All(r) {
			e := l.episode(stored.Object, stored.Reason)
			e.Episode, e.recorded = *stored, true
			l.index(e)
		}
		eachSource(r, func(record state.Record) { l.show(sourceOf(record), findings(record)) })
		for _, e := range l.episodes {
			// Until episodes can be stored, an earlier leader is taken to have recorded them.
			e.inherited, e.said = true, !storable(r)
		}
	}
	return slices.Sorted(maps.Keys(l.episodes))
}

func sourceOf(record state.Record) source { return source{reflect.TypeOf(record), record.GetName()} }

func storable(r state.Reader) bool { return state.LevelOf(r) >= state.Episodes.Level() }

func (l *Ledger) concerns(c state.Change) []plan.Subject {
	e, isEvent := c.New.(*v1.Event)
	if !isEvent {
		return l.show(sourceOf(c.Record()), findings(c.New))
	}
	if e.Type != v1.EventWarning || RuleOf(e.Reason).Pace == Once {
		return nil
	}
	object := e.InvolvedObject
	if object.Kind == state.KindCluster {
		object = v1.Ref{}
	}
	about := l.episode(object, begunBy(e.Reason))
	if !about.recorded { // Its wait may be a moment behind.
		about.said, about.goneAt = true, time.Time{}
	}
	return []plan.Subject{{Kind: kind, Name: about.Name}}
}

// Notice takes all the trouble that someone finds outside the state, in place of
// what they last found. It returns the subjects to plan.
func (l *Ledger) Notice(who string, found []Finding) []plan.Subject {
	return l.show(source{name: who}, found)
}

func (l *Ledger) show(from source, found []Finding) (changed []plan.Subject) {
	before := l.shown[from]
	var now []string
	for _, f := range found {
		object, fleet := f.Object, f.Fleet
		if rule := RuleOf(f.Reason); rule.Shared || rule.Cluster {
			object, fleet = v1.Ref{}, v1.Ref{}
		}
		e := l.episode(object, f.Reason)
		if slices.Contains(now, e.Name) {
			continue
		}
		if len(e.findings) == 0 {
			changed = append(changed, plan.Subject{Kind: kind, Name: e.Name})
		}
		if !e.recorded {
			e.Fleet = fleet
		}
		e.findings[from], now = f, append(now, e.Name)
	}
	for _, name := range before {
		if e := l.episodes[name]; !slices.Contains(now, name) {
			if delete(e.findings, from); len(e.findings) == 0 {
				changed = append(changed, plan.Subject{Kind: kind, Name: name})
			}
		}
	}
	if l.shown[from] = now; now == nil {
		delete(l.shown, from)
	}
	return changed
}

func (l *Ledger) episode(object v1.Ref, why string) *episode {
	name := object.String() + "/" + why
	if l.episodes[name] == nil {
		l.episodes[name] = &episode{Episode: state.Episode{Key: state.Key{Name: name}, Object: object, Reason: why}, findings: map[source]Finding{}}
	}
	return l.episodes[name]
}

// index files an episode under the trouble that notifiers know it by, or takes it
// out. It reports whether that trouble has begun or ended.
func (l *Ledger) index(e *episode) bool {
	t := state.Trouble{About: cmp.Or(e.Fleet, e.Object), Reason: e.Reason}
	if e.Object.Kind == v1.KindJob {
		t.Job = e.Object.Name
	}
	was := l.told[t] != nil
	if !e.Told {
		if delete(l.told[t], e.Name); was && len(l.told[t]) == 0 {
			delete(l.told, t)
			l.ended[t] = e.news()
		}
		return was && l.told[t] == nil
	}
	if !was {
		l.told[t] = map[string]*episode{}
	}
	l.told[t][e.Name] = e
	return !was
}

// Standing lists what notifiers should know of: once for each fleet and reason, however many machines share it.
func (l *Ledger) Standing() []state.Trouble {
	return slices.SortedFunc(maps.Keys(l.told), func(a, b state.Trouble) int {
		return cmp.Or(cmp.Compare(a.About.Name, b.About.Name), cmp.Compare(a.About.Kind, b.About.Kind), cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Job, b.Job))
	})
}

// Stands reports whether Standing lists a trouble.
func (l *Ledger) Stands(t state.Trouble) bool { return l.told[t] != nil }

// Words describes a standing trouble by its oldest episode, with how many more
// machines or slots have it. They are empty if this leader has yet to see it for itself.
func (l *Ledger) Words(t state.Trouble) (message, until string, more int) {
	var oldest *episode
	for _, e := range l.told[t] {
		if !e.ofFleet() {
			more++
		}
		if e.words != "" && (oldest == nil || cmp.Or(e.Since.Compare(oldest.Since), cmp.Compare(e.Name, oldest.Name)) < 0) {
			oldest = e
		}
	}
	if oldest == nil {
		return "", "", 0
	}
	if oldest.describe(); oldest.ofFleet() {
		return oldest.news(), oldest.until, 0
	}
	return oldest.news(), oldest.until, more - 1
}

// TakeEnded returns the last words of each trouble that has ended since the last call.
func (l *Ledger) TakeEnded() map[state.Trouble]string {
	ended := l.ended
	l.ended = map[state.Trouble]string{}
	return ended
}
