package backlog

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// maxBacklog is how many undelivered messages a notifier keeps. Past it the oldest are dropped.
const maxBacklog = 1000

// NewID makes a message's id. It is random, since a restore would repeat a count.
func NewID(random *rand.Rand) string {
	return fmt.Sprintf("msg_%016x%016x", random.Uint64(), random.Uint64())
}

// backlog holds copies of a notifier and its outbox, to be changed and saved.
type backlog struct {
	d        *state.Draft
	notifier *v1.Notifier
	*state.Outbox
}

// open returns nil if the notifier is gone, or has yet to get its outbox.
func open(d *state.Draft, name string) *backlog {
	n, box := state.Notifiers.Get(d, name), state.Outboxes.Get(d, name)
	if n == nil || box == nil || box.UID != string(n.UID) {
		return nil
	}
	return &backlog{d, new(*n), new(*box)}
}

func (b *backlog) push(id string, now time.Time, n v1.Notification) {
	if b.Next-b.First >= maxBacklog {
		if b.Lost == 0 {
			var events reason.Events
			events.Warn(b.notifier, reason.NotificationsDropped, "its backlog of %d messages is full, so the oldest are dropped; see `skein describe %s`", maxBacklog, v1.RefOf(b.notifier))
			events.Emit(b.d, now)
		}
		b.pop()
		b.Lost++
		b.notifier.Status.Dropped++
	}
	state.Letters.Put(b.d, &state.Letter{Key: state.Key{Name: state.LetterName(b.Name, b.Next)}, ID: id, Body: n})
	b.Next++
}

func (b *backlog) pop() {
	state.Letters.Delete(b.d, state.LetterName(b.Name, b.First))
	b.First++
}

func (b *backlog) save() {
	b.notifier.Status.Backlog = int32(b.Next - b.First)
	if !reflect.DeepEqual(state.Fit(b.d, b.Outbox), state.Outboxes.Get(b.d, b.Name)) {
		state.Outboxes.Put(b.d, b.Outbox)
	}
	if !reflect.DeepEqual(b.notifier.Status, state.Notifiers.Get(b.d, b.Name).Status) {
		state.Notifiers.Put(b.d, b.notifier)
	}
}

// Head returns the message that a notifier is to deliver next, or nil.
func Head(r state.Reader, notifier string) *state.Letter { return Behind(r, notifier, 0) }

// Behind returns the message that has so many others before it, or nil.
func Behind(r state.Reader, notifier string, others int) *state.Letter {
	if box := state.Outboxes.Get(r, notifier); box != nil {
		return state.Letters.Get(r, state.LetterName(notifier, box.First+int64(others)))
	}
	return nil
}

// SetAside gives up a message that the receiver will not take, and says so to the receiver too.
func SetAside(d *state.Draft, now time.Time, notifier string, l *state.Letter, why string) {
	b, head := open(d, notifier), Head(d, notifier)
	if b == nil || head == nil || head.ID != l.ID {
		return
	}
	b.pop()
	b.notifier.Status.Refused++
	data, about := l.Body.Data, "the cluster"
	if data.Fleet != "" {
		about = v1.Ref{Kind: data.Kind, Name: data.Fleet}.String()
	}
	// Its text is left out, since that may be what the receiver refuses.
	message := fmt.Sprintf("a %s message about %s is set aside, since later ones are accepted; %s", l.Body.Type, about, why)
	var events reason.Events
	events.Warn(b.notifier, reason.NotificationRefused, "%s. It was %s, with the reason %s; `skein events` has what happened", message, l.ID, data.Reason)
	events.Emit(d, now)
	if !reason.NotificationRefused.Is(data.Reason) && slices.Contains(b.notifier.Spec.Events, v1.TopicTrouble) {
		b.push(l.ID+"_refused", now, v1.Notification{Type: v1.NotifyTrouble, Timestamp: now.UTC(), Data: v1.NotificationData{
			Object: v1.RefOf(b.notifier).String(), Reason: string(reason.NotificationRefused), Message: message + "; see `skein events`",
		}})
	}
	b.save()
}

// Delivered records that the receiver accepted a message.
func Delivered(d *state.Draft, now time.Time, notifier string, l *state.Letter) {
	b := open(d, notifier)
	if b == nil {
		return
	}
	if head := Head(d, notifier); head != nil && head.ID == l.ID {
		b.pop()
	}
	b.notifier.Status.Waiting = nil
	b.notifier.Status.LastDelivery = &v1.Delivery{At: metav1.NewTime(now), ID: l.ID, Type: l.Body.Type, Reason: l.Body.Data.Reason}
	b.save()
}

// Failed records why a delivery failed. It writes nothing if that is known.
func Failed(d *state.Draft, now time.Time, notifier, why string) {
	if b := open(d, notifier); b != nil {
		var waits reason.Waits
		waits.Trouble(reason.DeliveryFailing, why, "the receiver accepts a message; Skein keeps trying")
		b.notifier.Status.Waiting = waits.Dated(b.notifier.Status.Waiting, now)
		b.save()
	}
}
