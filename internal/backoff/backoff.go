// Package backoff spaces out retries, so that a fleet does not make them in step.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Delay is the jittered wait after so many failures in a row: none after
// none, then first, doubling up to limit.
func Delay(failures int, first, limit time.Duration) time.Duration {
	if failures == 0 {
		return 0
	}
	return Jitter(min(first<<min(failures-1, 20), limit))
}

// Jitter returns a time within a quarter of d.
func Jitter(d time.Duration) time.Duration { return d - d/4 + rand.N(d/2+1) }

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
