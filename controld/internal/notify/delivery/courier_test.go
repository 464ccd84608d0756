package delivery

import (
	"errors"
	"testing"
	"time"
)

func TestAttemptsComeEveryHalfMinuteAtFirst(t *testing.T) {
	for _, err := range []error{errors.New("down"), &Refusal{Status: 429, RetryAfter: time.Hour}} {
		var total time.Duration
		for failures := 1; total < 9*time.Minute; failures++ {
			d := delay(failures, err)
			if total += d; d < time.Second || d+Patience >= 30*time.Second {
				t.Fatalf("%v: after %d failures the delay is %s", err, failures, d)
			}
		}
	}
	if d := delay(1, &Refusal{Status: 429, RetryAfter: 7 * time.Second}); d != 7*time.Second {
		t.Fatalf("Retry-After: 7 gave %s", d)
	}
}
