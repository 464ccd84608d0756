package linodesim

import (
	"slices"
	"time"

	"github.com/skein-fleet/skein/internal/each"
)

// Ledger is what clients asked for and what really came of it. Instances that
// were added or deleted behind their backs are not in Creates or Deletes.
type Ledger struct {
	Calls       []Call
	Creates     []Change
	Deletes     []Change // when the delete was accepted, once for each instance
	Reboots     []Change
	Shutdowns   []Change
	Peak        int // most API-made instances at once, those being deleted included
	RateLimited int // answers with status 429
}

// Call is one request.
type Call struct {
	Time       time.Time // of arrival
	Op         Op
	Path       string
	UserID     int    // zero for an unknown token
	InstanceID int    // of the instance in the path, if it existed
	Label      string // of that instance, or from the body
	Fault      Kind
	Status     int // zero while unanswered, or if the connection was dropped
}

// Change is a create, delete, reboot or shutdown that took effect.
type Change struct {
	Time                       time.Time
	InstanceID                 int
	Label, Region, Type, Image string
}

// Count returns the number of calls of any of the given operations.
func (l Ledger) Count(ops ...Op) int {
	return each.Count(l.Calls, func(c Call) bool { return slices.Contains(ops, c.Op) })
}

// Ledger returns a copy of the ledger.
func (s *Sim) Ledger() Ledger {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.ledger
	l.Calls, l.Creates, l.Deletes, l.Reboots = slices.Clone(l.Calls), slices.Clone(l.Creates), slices.Clone(l.Deletes), slices.Clone(l.Reboots)
	l.Shutdowns = slices.Clone(l.Shutdowns)
	return l
}

// ResetPeak starts Ledger.Peak again from the present number of instances.
func (s *Sim) ResetPeak() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.Peak = s.billed
}

func (in *instance) change() Change {
	return Change{Time: time.Now(), InstanceID: in.ID, Label: in.Label, Region: in.Region, Type: in.Type, Image: in.Image}
}
