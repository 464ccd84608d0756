package state

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

// AuditQuietly is Audit with no Event, for the bulk of a request that would push other Events out.
func (d *Draft) AuditQuietly(now time.Time, e v1.Event) {
	if !hasAuditTable(d) {
		d.Audit(now, e, "")
		return
	}
	e.CreationTimestamp, e.Message, e.Fleet = metav1.NewTime(now), text.Line(e.Message, maxMessage), d.fleetOfEvent(e.InvolvedObject)
	d.appendAudit(&e)
}

// NewsIn returns what a change adds to the server's log: an Event, or an audit entry that has none.
func NewsIn(c Change) *v1.Event {
	if e, ok := c.New.(*auditEntry); ok && e.Event == "" {
		return e.asEvent()
	}
	e, _ := c.New.(*v1.Event)
	return e
}

func (e *auditEntry) asEvent() *v1.Event {
	return &v1.Event{
		TypeMeta: v1.TypeOf(v1.KindEvent), ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(e.Event, "audit-"+e.Name), CreationTimestamp: metav1.NewTime(e.At)},
		Type: e.Type, Reason: AuditReason, User: e.User, InvolvedObject: e.Object, Fleet: e.Fleet, Message: e.Message, Command: e.Command,
	}
}

func (d *Draft) appendAudit(e *v1.Event) {
	number := auditEntries.lastNumber(d) + 1
	auditEntries.Put(d, &auditEntry{
		Key: Key{EventName(number)}, Event: e.Name, At: e.CreationTimestamp.Time.UTC().Truncate(time.Second),
		Type: e.Type, User: e.User, Object: e.InvolvedObject, Fleet: e.Fleet, Message: e.Message, Command: e.Command,
	})
	auditEntries.Delete(d, EventName(number-MaxAudit))
}

// AuditReason is the reason of every entry. It is here because package reason builds on this one.
const AuditReason = "Audit"

// AuditTrail returns the entries, oldest first.
func AuditTrail(r Reader) (trail []*v1.Event) {
	if !hasAuditTable(r) {
		return auditEvents(r)
	}
	for e := range auditEntries.All(r) {
		trail = append(trail, e.asEvent())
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
