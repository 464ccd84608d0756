package dashboard

import (
	"maps"
	"sync"
	"time"
)

// memo keeps values for a while, so that many requests cost the servers no more than one.
type memo[T any] struct {
	mu      sync.Mutex
	entries map[string]*remembered[T]
}

type remembered[T any] struct {
	once  sync.Once
	value T
	err   error
	// until is zero while the value is being fetched.
	until time.Time
}

// get fetches a value once. Those who ask for the same key meanwhile wait for it.
func (m *memo[T]) get(key string, life time.Duration, fetch func() (T, error)) (T, error) {
	e := m.entry(key)
	e.once.Do(func() {
		e.value, e.err = fetch()
		m.mu.Lock()
		defer m.mu.Unlock()
		e.until = time.Now().Add(life)
	})
	return e.value, e.err
}

func (m *memo[T]) entry(key string) *remembered[T] {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.entries, func(_ string, e *remembered[T]) bool { return !e.until.IsZero() && time.Now().After(e.until) })
	if m.entries == nil {
		m.entries = map[string]*remembered[T]{}
	}
	if m.entries[key] == nil {
		m.entries[key] = new(remembered[T])
	}
	return m.entries[key]
}

func (m *memo[T]) peek(key string) (value T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.entries[key]; e != nil && time.Now().Before(e.until) {
		return e.value
	}
	return value
}
