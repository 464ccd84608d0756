package readiness

import "time"

// Each change to a reported result is a write to the cluster, and a time or a count
// in a check's output changes at every try. So the pause between changes doubles, up to
// longestPause. A result that steadyTries tries in a row have given waits only steadyPause.
const (
	longestPause = 60 // heartbeats
	steadyPause  = 6  // heartbeats
	steadyTries  = 3
)

// display decides which of a check's results is reported.
type display struct {
	failure string
	failing bool
	at      time.Time
	pause   time.Duration

	latest  string
	repeats int
}

// after returns the failure to report after a try. A check that starts or stops failing waits for no pause.
func (d *display) after(s status, now time.Time, heartbeat time.Duration) string {
	var latest string
	if s.latest != nil {
		latest = s.latest.Error()
	}
	if latest != d.latest {
		d.latest, d.repeats = latest, 0
	}
	d.repeats++
	pause, rested := d.pause, now.Sub(d.at)
	if d.repeats >= steadyTries {
		pause = min(pause, steadyPause*heartbeat)
	}
	switch {
	case s.failing != d.failing:
		d.pause = 0
	case latest == d.failure || rested < pause:
		return d.failure
	case rested > 2*longestPause*heartbeat:
		d.pause = heartbeat
	default:
		d.pause = min(max(2*d.pause, heartbeat), longestPause*heartbeat)
	}
	d.failure, d.failing, d.at = latest, s.failing, now
	return d.failure
}
