package state

import (
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestTheAuditTrailOutlastsTheEventsAndSurvivesItsMove(t *testing.T) {
	d := NewStore().Draft()
	Clusters.Put(d, &Cluster{Level: level.Second})
	audit := func(n int, user string) {
		for range n {
			d.Audit(time.Unix(1000, 0), v1.Event{Type: v1.EventWarning, Reason: AuditReason, User: user, Message: "ran private", Command: "private"}, "ran")
		}
	}
	expect := func(when string, entries, events int, first string) {
		t.Helper()
		if trail := AuditTrail(d); len(trail) != entries || len(Events.List(d)) != events || trail[0].User != first || len(d.Dropped()) > 0 {
			t.Fatalf("%s: %d entries from %s on, %d Events, and %v dropped", when, len(trail), trail[0].User, len(Events.List(d)), d.Dropped())
		}
	}
	audit(3, "early")
	for range MaxEvents {
		d.Emit(time.Time{}, v1.Event{})
	}
	audit(1, "recent")
	expect("beside old servers", 4, MaxEvents+3, "early")
	before := AuditTrail(d)

	d.RaiseLevel()
	expect("after the move", 4, MaxEvents, "early")
	for i, e := range AuditTrail(d) {
		if e.ResourceVersion = before[i].ResourceVersion; !equality.Semantic.DeepEqual(e, before[i]) {
			t.Errorf("%+v became %+v", before[i], e)
		}
	}

	audit(MaxAudit-1, "late")
	expect("once full", MaxAudit, MaxEvents, "recent")
	event, entry := Events.Get(d, EventName(LastEvent(d))), AuditTrail(d)[MaxAudit-1]
	if event.Message != "ran" || event.Command != "" || entry.Message != "ran private" || entry.Command != "private" {
		t.Errorf("the Event is %+v, and the entry %+v", event, entry)
	}
}

func TestQuietEntriesKeepTheirOrderAndCountTowardTheLimit(t *testing.T) {
	d := NewStore().Draft()
	Clusters.Put(d, &Cluster{Level: level.Newest})
	entries := make([]v1.Event, MaxAudit+250)
	for i := range entries {
		entries[i] = v1.Event{User: "deploy", Message: strconv.Itoa(i)}
	}
	d.Audit(time.Unix(1000, 0), v1.Event{User: "early"}, "")
	d.AuditQuietly(time.Unix(1000, 0), entries)
	trail := AuditTrail(d)
	if len(trail) < MaxAudit || len(trail) >= MaxAudit+itemsPerRecord || len(Events.List(d)) != 1 {
		t.Fatalf("%d entries, and %d Events", len(trail), len(Events.List(d)))
	}
	for i, e := range trail {
		if want := entries[len(entries)-len(trail)+i]; e.Message != want.Message || e.User != want.User {
			t.Fatalf("entry %d is %s by %s, want %s", i, e.Message, e.User, want.Message)
		}
	}
}

func TestAFullAuditTrailMovesInOneEntryOfModestSize(t *testing.T) {
	store, key := NewStore(), NewClusterKey()
	d := store.Draft()
	Clusters.Put(d, &Cluster{Level: level.Second})
	for range MaxAudit {
		d.Audit(time.Unix(1000, 0), v1.Event{User: "deploy", InvolvedObject: v1.Ref{Kind: v1.KindSecret, Name: "database"}, Message: "deploy applied secret/database"}, "")
	}
	if err := store.Apply(1, d.Entry()); err != nil {
		t.Fatal(err)
	}
	d = store.Draft()
	d.RaiseLevel()
	stored, err := d.Entry().Encode(key)
	if err != nil || len(stored) > 16<<20 {
		t.Fatalf("%d bytes: %v", len(stored), err)
	}
	t.Logf("%d bytes", len(stored))
	if err := store.Apply(2, d.Entry()); err != nil || len(AuditTrail(store.View())) != MaxAudit || len(Events.List(store.View())) != MaxEvents {
		t.Errorf("%d entries and %d Events: %v", len(AuditTrail(store.View())), len(Events.List(store.View())), err)
	}
}
