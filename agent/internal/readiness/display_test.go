package readiness

import (
	"errors"
	"fmt"
	"testing"
	"time"
)

// trial tries a check once a second, and counts the changes to what is reported.
type trial struct {
	display
	status  status
	now     time.Time
	changes int
}

func (r *trial) try(err error) string {
	before := r.failure
	r.status, r.now = r.status.after(err, 3), r.now.Add(time.Second)
	if r.after(r.status, r.now, 10*time.Second) != before {
		r.changes++
	}
	return r.failure
}

func TestANewFailureIsShownAndOneThatAlwaysDiffersRarely(t *testing.T) {
	r := &trial{now: time.Unix(1e9, 0)}
	r.try(errors.New("refused"))
	if got := r.try(errors.New("disk full")); got != "disk full" {
		t.Fatalf("the second failure is shown as %q", got)
	}
	for i := range 3600 {
		r.try(fmt.Errorf("try %d", i))
	}
	if r.changes > 13 {
		t.Errorf("an hour brought %d changes", r.changes)
	}
	for range 60 {
		r.try(errors.New("locked"))
	}
	if r.failure != "locked" {
		t.Errorf("a minute of one failure is shown as %q", r.failure)
	}
	if got := r.try(nil); got != "" {
		t.Errorf("a pass is shown as %q", got)
	}
}

func TestACheckThatFailsEveryOtherTryIsRarelyNews(t *testing.T) {
	r := &trial{now: time.Unix(1e9, 0)}
	for range 1800 {
		r.try(nil)
		r.try(errors.New("refused"))
	}
	if r.changes == 0 || r.changes > 13 {
		t.Errorf("an hour brought %d changes", r.changes)
	}
}
