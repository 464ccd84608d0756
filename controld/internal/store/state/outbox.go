package state

import (
	"fmt"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Outbox is how far a notifier has come, keyed by its name. It is kept apart
// from the object, so that no apply can make it send anything again.
type Outbox struct {
	Key
	// UID and Generation are the notifier's, as of Event.
	UID        string `json:"uid"`
	Generation int64  `json:"generation"`
	// Event is the number of an Event up to which all have been considered.
	Event int `json:"event"`
	// The backlog is the letters from First up to, but not including, Next.
	First int64 `json:"first"`
	Next  int64 `json:"next"`
	// Lost counts dropped letters of which the receiver has yet to be told.
	Lost int64 `json:"lost,omitempty"`
	// Open lists the troubles that were announced and have not ended.
	Open   []Trouble `json:"open,omitempty"`
	Bursts []Burst   `json:"bursts,omitempty"`
}

// Trouble is one reason for which an operator is needed.
type Trouble struct {
	// About is a fleet, or something that belongs to none. It is empty for the cluster itself.
	About  v1.Ref `json:"fleet,omitzero"`
	Reason string `json:"reason"`
	// Job names the job that has it, since each of a fleet's jobs is news of its own.
	Job string `json:"job,omitempty" level:"3"`
}

// Burst is a span in which news of one type and reason is merged.
type Burst struct {
	Type   v1.NotificationType `json:"type"`
	Reason string              `json:"reason"`
	Until  time.Time           `json:"until"`
	// Sent names the fleets whose news went at once. Held is the rest.
	Sent []string         `json:"sent,omitempty"`
	Held *v1.Notification `json:"held,omitempty"`
}

// Letter is one undelivered message, keyed by LetterName.
type Letter struct {
	Key
	// ID stays the same through every retry, under every leader.
	ID   string          `json:"id"`
	Body v1.Notification `json:"body"`
}

// LetterName is the key of one place in a notifier's backlog.
func LetterName(notifier string, place int64) string { return fmt.Sprintf("%s/%d", notifier, place) }
