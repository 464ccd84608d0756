// Package overload owns how a server behaves when it has more to do than time:
// it measures the time that the server loses, sheds new connections first,
// and holds spare memory only while it is busy.
package overload

import (
	"context"
	"sync"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/backoff"
)

// Meter measures starvation by how late a sleeping goroutine wakes.
type Meter struct {
	heartbeat, nap time.Duration
	starved        func(first bool)

	mu     sync.Mutex
	due    time.Time
	recent []delay
	total  time.Duration
}

type delay struct {
	ended  time.Time
	length time.Duration
}

// NewMeter returns a meter that calls starved after each delay that brings Lost
// to a heartbeat or more, which is enough to make a sound agent look silent.
func NewMeter(heartbeat time.Duration, starved func(first bool)) *Meter {
	return &Meter{heartbeat: heartbeat, nap: min(heartbeat/5, time.Second), starved: starved}
}

// Run measures until ctx ends.
func (m *Meter) Run(ctx context.Context) {
	for was := false; ; {
		m.mu.Lock()
		m.due = time.Now().Add(m.nap)
		m.mu.Unlock()
		if !backoff.Sleep(ctx, m.nap) {
			return
		}
		late := m.woke(time.Now())
		is := m.Lost() >= m.heartbeat
		if is && late {
			m.starved(!was)
		}
		was = is
	}
}

// woke reports whether it is later than a busy but sound machine would be.
func (m *Meter) woke(now time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A delay is remembered for as long as an agent may take to speak after it.
	for len(m.recent) > 0 && now.Sub(m.recent[0].ended) > agentproto.SilentAfter*m.heartbeat {
		m.recent = m.recent[1:]
	}
	late := m.overdue(now)
	if m.due = (time.Time{}); late > 0 {
		m.recent, m.total = append(m.recent, delay{now, late}), m.total+late
	}
	return late > 0
}

func (m *Meter) overdue(now time.Time) time.Duration {
	if late := now.Sub(m.due); !m.due.IsZero() && late > m.nap/4 {
		return late
	}
	return 0
}

// Lost is the time lost in delays that ended within the last three heartbeats.
// It includes one that Run has yet to wake from.
func (m *Meter) Lost() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	lost := m.overdue(time.Now())
	for _, d := range m.recent {
		lost += d.length
	}
	return lost
}

// Total is all the time lost.
func (m *Meter) Total() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.total
}
