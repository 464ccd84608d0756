package state

import (
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Episode is one object's trouble whose beginning has been recorded, and whose end has not.
type Episode struct {
	Key
	// Object is empty for the cluster itself. Fleet is kept since a machine may be gone by the end.
	Object v1.Ref    `json:"object,omitzero"`
	Fleet  v1.Ref    `json:"fleet,omitzero"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
	// Told is true once it has lasted long enough for notifiers.
	Told bool `json:"told,omitempty"`
}

// Episodes is empty while nothing is wrong.
var Episodes = table[Episode]("episode").since(3)
