package ratelimit

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestACallerGetsItsBurstAndThenItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(5, 50)
		take := func(caller string) (allowed int) {
			for l.Allow(caller) {
				allowed++
			}
			return allowed
		}
		burst := take("busy")
		time.Sleep(2 * time.Second)
		if later, other := take("busy"), take("other"); burst != 50 || later != 10 || other != 50 {
			t.Errorf("allowed %d, then %d, and %d for another caller", burst, later, other)
		}
	})
}

func TestIdleCallersMakeRoomForNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(1, 10)
		for i := range 2 * maxCallers {
			l.Allow(fmt.Sprint(i))
		}
		if len(l.buckets) > maxCallers {
			t.Errorf("it keeps %d callers", len(l.buckets))
		}
		time.Sleep(time.Second)
		if !l.Allow("new") {
			t.Error("a new caller is refused")
		}
	})
}
