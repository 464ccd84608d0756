package plan

import (
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Stall is a time in which the leader could not hear its agents.
type Stall struct {
	From, To time.Time
	// First is the start of the first in an unbroken series of stalls.
	First time.Time
}

// Stalled records a stall that ends now, and reports whether it begins a series.
func (w *World) Stalled(from time.Time) (first bool) {
	if first = !from.Before(w.SeriesEnd()); first {
		w.Stall.First = from
	}
	if !w.Stall.To.Equal(w.Now) {
		w.Stall.From, w.Stall.To = from, w.Now
	}
	return first
}

// SeriesEnd is when the leader will have run for long enough to find an agent silent.
// It allows for a pause of up to two heartbeats, of which the leader learns only the end.
func (w *World) SeriesEnd() time.Time { return w.Stall.To.Add(w.Silence() + 2*w.Heartbeat) }

// HearingSince is when the leader began to listen without a break.
func (w *World) HearingSince() time.Time { return Latest(w.TermStart, w.Stall.To) }

// WatchedSince is when the leader began to know how a machine fares. A stall
// hides nothing about a machine whose agent has been heard lately.
func (w *World) WatchedSince(m *v1.Machine) time.Time {
	if w.Now.Sub(w.SeenOf(m).HeardAt) < w.Silence() {
		return w.TermStart
	}
	return w.HearingSince()
}
