package state

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// MaxEvents is how many Events are kept.
const MaxEvents = 5000

const maxMessage = 1000

// EventName is the name of the Event with this number.
func EventName(number int) string { return fmt.Sprintf("%010d", number) }

// LastEvent returns the number of the newest Event, or zero.
func LastEvent(r Reader) int { return Events.lastNumber(r) }

func (t Table[T]) lastNumber(r Reader) int {
	if last, ok := must(r.reader().Last(t.name, byName.Name)).(T); ok {
		return must(strconv.Atoi(last.GetName()))
	}
	return 0
}

// Emit adds an Event and drops the one that is MaxEvents older. Its fleet need only be given if its object is long gone.
func (d *Draft) Emit(now time.Time, e v1.Event) {
	number := LastEvent(d) + 1
	e.TypeMeta = v1.TypeOf(v1.KindEvent)
	e.ObjectMeta = metav1.ObjectMeta{Name: EventName(number), CreationTimestamp: metav1.NewTime(now)}
	e.Message = text.Line(e.Message, maxMessage)
	if e.Fleet.Name == "" || !Ownable(e.InvolvedObject.Kind) {
		e.Fleet = d.fleetOfEvent(e.InvolvedObject)
	}
	Events.Put(d, Fit(d, &e))
	// Until the audit trail has its table, its entries are kept among the Events.
	if old := Events.Get(d, EventName(number-MaxEvents)); old != nil && (old.User == "" || hasAuditTable(d)) {
		Events.Delete(d, old.Name)
	}
}

// fleetOfEvent also knows an object that this draft has deleted.
func (d *Draft) fleetOfEvent(about v1.Ref) v1.Ref {
	if job := Jobs.Get(d, about.Name); job != nil && about.Kind == v1.KindJob {
		return job.Status.Fleet
	} else if !Ownable(about.Kind) {
		return v1.Ref{}
	}
	if fleet := FleetBehind(d, about); fleet.Name != "" || about.Kind == v1.KindConfigRun {
		return fleet
	}
	for _, c := range slices.Backward(d.changes) {
		if c.Table == about.Kind && c.Record().GetName() == about.Name {
			return FleetOf(c.Record().(v1.Object))
		}
	}
	return v1.Ref{}
}
