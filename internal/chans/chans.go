// Package chans has the few ways in which Skein's programs wake, wait for and fan out to goroutines.
package chans

import (
	"context"
	"iter"
	"time"
)

// Offer sends a value, unless that would block.
func Offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

// Wake leaves a signal in a channel of size one, unless one is there already.
func Wake(signal chan<- struct{}) { Offer(signal, struct{}{}) }

// Wait waits for a signal, and reports whether ctx is still live.
func Wait[T any](ctx context.Context, signal <-chan T) bool {
	select {
	case <-ctx.Done():
	case <-signal:
	}
	return ctx.Err() == nil
}

// WaitAtMost is Wait that also returns after a time.
func WaitAtMost(ctx context.Context, signal <-chan struct{}, limit time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-signal:
	case <-time.After(limit):
	}
	return ctx.Err() == nil
}

// Each calls fn for every key at once, and yields the results as they come. A
// caller that stops early leaves the other calls to end by themselves.
func Each[K, V any](keys []K, fn func(K) V) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		results, done := make([]V, len(keys)), make(chan int, len(keys))
		for i, key := range keys {
			go func() {
				results[i] = fn(key)
				done <- i
			}()
		}
		for range keys {
			if i := <-done; !yield(keys[i], results[i]) {
				return
			}
		}
	}
}
