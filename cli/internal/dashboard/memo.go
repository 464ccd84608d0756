package dashboard

import (
	"maps"
	"sync"
	"time"
)

// memo keeps values for a while, so that many tabs cost the servers no more than one.
type memo[T any] struct {
	mu      sync.Mutex
	entries map[string]remembered[T]
}

type remembered[T any] struct {
	value T
	err   error
	until time.Time
}

func (m *memo[T]) get(key string, life time.Duration, fetch func() (T, error)) (T, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.entries, func(_ string, e remembered[T]) bool { return time.Now().After(e.until) })
	e, ok := m.entries[key]
	if !ok {
		e.value, e.err = fetch()
		e.until = time.Now().Add(life)
		if m.entries == nil {
			m.entries = map[string]remembered[T]{}
		}
		m.entries[key] = e
	}
	return e.value, e.err
}

func (m *memo[T]) peek(key string) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.entries[key]; time.Now().Before(e.until) {
		return e.value
	}
	var none T
	return none
}
