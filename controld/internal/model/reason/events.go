package reason

import (
	"fmt"
	"time"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Events collects what one pass has to record.
type Events []v1.Event

// Note adds an Event that is part of normal progress.
func (es *Events) Note(o v1.Object, why Reason, format string, args ...any) {
	*es = append(*es, v1.Event{Type: v1.EventNormal, InvolvedObject: v1.RefOf(o), Reason: string(why), Message: fmt.Sprintf(format, args...)})
}

// Warn adds an Event that an operator should look at.
func (es *Events) Warn(o v1.Object, why Reason, format string, args ...any) {
	*es = append(*es, v1.Event{Type: v1.EventWarning, InvolvedObject: v1.RefOf(o), Reason: string(why), Message: fmt.Sprintf(format, args...)})
}

// Emit writes the Events to a draft.
func (es Events) Emit(d *state.Draft, now time.Time) {
	for _, e := range es {
		d.Emit(now, e)
	}
}

// NoteCluster writes an Event about the cluster itself.
func NoteCluster(d *state.Draft, now time.Time, why Reason, format string, args ...any) {
	d.Emit(now, v1.Event{Type: v1.EventNormal, InvolvedObject: state.ClusterOf(d).Ref(), Reason: string(why), Message: fmt.Sprintf(format, args...)})
}

// WarnCluster is NoteCluster for something that an operator should look at.
func WarnCluster(d *state.Draft, now time.Time, why Reason, format string, args ...any) {
	d.Emit(now, v1.Event{Type: v1.EventWarning, InvolvedObject: state.ClusterOf(d).Ref(), Reason: string(why), Message: fmt.Sprintf(format, args...)})
}
