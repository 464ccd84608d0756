package linode

import (
	"sync"
	"time"
)

// recent remembers answers for a while, so that a burst of calls asks once.
type recent[K comparable, V any] struct {
	mu      sync.Mutex
	answers map[K]*answer[V]
}

type answer[V any] struct {
	mu    sync.Mutex // held while asking
	value V
	at    time.Time
}

// get returns an answer that arrived after since, and asks if there is none.
// ask gets the former value, and must not take long. A failure is not kept.
func (r *recent[K, V]) get(key K, since time.Time, ask func(former V) (V, error)) (V, error) {
	r.mu.Lock()
	if r.answers == nil {
		r.answers = map[K]*answer[V]{}
	}
	if r.answers[key] == nil {
		r.answers[key] = &answer[V]{}
	}
	a := r.answers[key]
	r.mu.Unlock()

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.at.After(since) {
		return a.value, nil
	}
	value, err := ask(a.value)
	if err == nil {
		a.value, a.at = value, time.Now()
	}
	return a.value, err
}

func ago(d time.Duration) time.Time { return time.Now().Add(-d) }
