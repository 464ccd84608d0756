package dashboard

import (
	"slices"
	"time"

	"github.com/skein-fleet/skein/cli/internal/live"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

type moment struct {
	// Key tells it from the others on its page.
	Key          string
	At           time.Time
	What, Detail string
	Warning      bool
}

// timeline is what happened to one object, oldest first.
type timeline struct {
	Of      v1.Ref
	Moments []moment
	// Earlier counts the Events that are left out.
	Earlier int
}

func timelineOf(s *live.Snapshot, ref v1.Ref) timeline {
	events := s.Events(func(e *v1.Event) bool { return e.InvolvedObject == ref })
	t := timeline{Of: ref, Earlier: max(0, len(events)-pageSize)}
	for _, e := range slices.Backward(first(events, pageSize)) {
		t.Moments = append(t.Moments, moment{e.Name, e.CreationTimestamp.Time, e.Reason, e.Message, e.Type == v1.EventWarning})
	}
	return t
}

// machineTimeline adds a machine's beginnings, which outlast its Events. It takes nothing from
// the status that can change, or the past would change with it.
func machineTimeline(s *live.Snapshot, m *v1.Machine) timeline {
	t := timelineOf(s, v1.RefOf(m))
	told := func(reason string) bool {
		return slices.ContainsFunc(t.Moments, func(m moment) bool { return m.What == reason })
	}
	start := []moment{{Key: "declared", At: m.CreationTimestamp.Time, What: "Declared"}}
	if at := m.Status.Instance.FoundAt; at != nil && !told("Created") {
		start = append(start, moment{Key: "created", At: at.Time, What: "Created", Detail: m.Status.ProviderID})
	}
	if at := m.Status.StartedAt; at != nil && !told("Ready") {
		start = append(start, moment{Key: "ready", At: at.Time, What: "Ready"})
	}
	t.Moments = append(start, t.Moments...)
	// Events are stamped in whole seconds.
	slices.SortStableFunc(t.Moments, func(a, b moment) int { return int(a.At.Unix() - b.At.Unix()) })
	return t
}

type goneData struct {
	Ref, Fleet v1.Ref
	Timeline   timeline
}

// gonePage tells what became of an object that only Events remember.
func gonePage(s *live.Snapshot, ref v1.Ref) (page, bool) {
	events := s.Events(func(e *v1.Event) bool { return e.InvolvedObject == ref })
	data := goneData{Ref: ref, Timeline: timelineOf(s, ref)}
	if i := slices.IndexFunc(events, func(e *v1.Event) bool { return e.Fleet.Name != "" && e.Fleet != ref }); i >= 0 {
		data.Fleet = events[i].Fleet
	}
	return page{Title: ref.String(), Refresh: fromMirror, template: "gone", Data: data}, len(events) > 0
}
