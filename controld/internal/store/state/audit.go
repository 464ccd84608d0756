package state

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// MaxAudit is how many entries the audit trail keeps.
const MaxAudit = 25000

// auditEntry records one thing that a user did. Entries are numbered from 1, and named like Events.
type auditEntry struct {
	Key
	// Event names the Event that announced it, which expires much sooner. It is empty if none did.
	Event   string    `json:"event"`
	At      time.Time `json:"at"`
	Type    string    `json:"type"`
	User    string    `json:"user"`
	Object  v1.Ref    `json:"object"`
	Fleet   v1.Ref    `json:"fleet,omitzero"`
	Message string    `json:"message"`
	Command string    `json:"command,omitempty"`
	// Before has the entries of the same request that took the numbers just below its own.
	Before []auditItem `json:"before,omitempty"`
}

// auditItem is what differs among the entries of one request.
type auditItem struct {
	Object  v1.Ref `json:"object"`
	Fleet   v1.Ref `json:"fleet,omitzero"`
	Message string `json:"message"`
}

// auditTrail is how 2de752d counted the audit entries that it kept among the Events.
type auditTrail struct {
	Kept int `json:"kept"`
}

func (*auditTrail) GetName() string { return singleton }

var (
	auditEntries = table[auditEntry]("audit").since(3)
	auditTrails  = table[auditTrail]("auditTrail").since(2)
)

func hasAuditTable(r Reader) bool { return LevelOf(r) >= auditEntries.Level() }

// Audit adds an entry to the audit trail, and emits it as an Event, which any user may read.
// If the entry has a command, that Event leaves it out, and has public as its message.
func (d *Draft) Audit(now time.Time, entry v1.Event, public string) {
	e, separate := entry, hasAuditTable(d)
	if separate && e.Command != "" {
		e.Message = public
	}
	e.Command = ""
	d.Emit(now, e)
	if separate {
		e = *Events.Get(View{txn: d.txn}, EventName(LastEvent(d)))
		e.Message, e.Command = text.Line(entry.Message, maxMessage), entry.Command
		d.appendAudit(&e)
	}
}

// itemsPerRecord keeps the audit of a large request to a few writes.
const itemsPerRecord = 100

// AuditQuietly adds entries of one user and type with no Events, which would push other Events out.
func (d *Draft) AuditQuietly(now time.Time, entries []v1.Event) {
	if !hasAuditTable(d) {
		for _, e := range entries {
			d.Audit(now, e, "")
		}
		return
	}
	for part := range slices.Chunk(entries, itemsPerRecord) {
		items := each.Map(part, func(e v1.Event) auditItem {
			return auditItem{e.InvolvedObject, d.fleetOfEvent(e.InvolvedObject), text.Line(e.Message, maxMessage)}
		})
		e, last := part[0], items[len(items)-1]
		e.CreationTimestamp, e.InvolvedObject, e.Fleet, e.Message = metav1.NewTime(now), last.Object, last.Fleet, last.Message
		d.appendAudit(&e, items[:len(items)-1]...)
	}
}

func (d *Draft) appendAudit(e *v1.Event, before ...auditItem) {
	first := auditEntries.lastNumber(d) + 1
	number := first + len(before)
	auditEntries.Put(d, &auditEntry{
		Key: Key{EventName(number)}, Event: e.Name, At: e.CreationTimestamp.Time.UTC().Truncate(time.Second),
		Type: e.Type, User: e.User, Object: e.InvolvedObject, Fleet: e.Fleet, Message: e.Message, Command: e.Command, Before: before,
	})
	for ; first <= number; first++ {
		auditEntries.Delete(d, EventName(first-MaxAudit))
	}
}

// NewsIn returns what a change adds to the server's log: an Event, or audit entries that have none.
func NewsIn(c Change) []*v1.Event {
	switch record := c.New.(type) {
	case *v1.Event:
		return []*v1.Event{record}
	case *auditEntry:
		if record.Event == "" {
			return record.asEvents()
		}
	}
	return nil
}

func (e *auditEntry) asEvents() (events []*v1.Event) {
	for i, item := range append(slices.Clip(e.Before), auditItem{e.Object, e.Fleet, e.Message}) {
		name := e.Event
		if name == "" {
			name = fmt.Sprintf("audit-%s-%d", e.Name, i)
		}
		events = append(events, &v1.Event{
			TypeMeta: v1.TypeOf(v1.KindEvent), ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(e.At)},
			Type: e.Type, Reason: AuditReason, User: e.User, InvolvedObject: item.Object, Fleet: item.Fleet, Message: item.Message, Command: e.Command,
		})
	}
	return events
}

// AuditReason is the reason of every entry. It is here because package reason builds on this one.
const AuditReason = "Audit"

// AuditTrail returns the entries, oldest first.
func AuditTrail(r Reader) (trail []*v1.Event) {
	if !hasAuditTable(r) {
		return auditEvents(r)
	}
	for e := range auditEntries.All(r) {
		trail = append(trail, e.asEvents()...)
	}
	return trail
}

func auditEvents(r Reader) []*v1.Event {
	return slices.DeleteFunc(Events.List(r), func(e *v1.Event) bool { return e.User == "" })
}

// moveAudit copies the audit entries into their table, and drops the Events that were kept only as such.
func (d *Draft) moveAudit() {
	expired := EventName(max(0, LastEvent(d)-MaxEvents))
	for _, e := range auditEvents(d) {
		if d.appendAudit(e); e.Name <= expired {
			Events.Delete(d, e.Name)
		}
	}
	auditTrails.Delete(d, singleton)
}
