package autoscale

import (
	"fmt"
	"slices"
	"time"
)

const (
	day, week = 24, 7 * 24
	// remembered is how many hours a History holds.
	remembered = 3 * week
	unknown    = -1
	// usualBoot stands in until a machine has shown how long it takes.
	usualBoot, longestBoot = 5 * time.Minute, time.Hour
)

// History is the most machines that the load needed in each of the last hours.
type History struct {
	From time.Time
	// Needs is -1 for an hour without readings.
	Needs []int32
}

func (h History) index(t time.Time) int { return int(t.Sub(h.From) / time.Hour) }

// with returns a copy that has one more hour.
func (h History) with(start time.Time, need int) History {
	i := h.index(start)
	if i < 0 || i-len(h.Needs) >= remembered {
		h, i = History{From: start}, 0
	}
	h.Needs = slices.Clone(h.Needs)
	for len(h.Needs) <= i {
		h.Needs = append(h.Needs, unknown)
	}
	h.Needs[i] = int32(need)
	drop := max(0, len(h.Needs)-remembered)
	return History{h.From.Add(time.Duration(drop) * time.Hour), h.Needs[drop:]}
}

// usual returns the median of the same hour in earlier periods, so that one
// surge or outage is not expected again, and how many there were.
func (h History) usual(i, period, periods int) (need, seen int) {
	var past []int32
	for j := i - period; j >= max(0, i-period*periods); j -= period {
		if j < len(h.Needs) && h.Needs[j] != unknown {
			past = append(past, h.Needs[j])
		}
	}
	if len(past) == 0 {
		return 0, 0
	}
	slices.Sort(past)
	return int(past[(len(past)-1)/2]), len(past)
}

// expect goes by the same weekday once it has seen one, and until then by the last days.
func (h History) expect(t time.Time) Claim {
	if len(h.Needs) == 0 {
		return Claim{}
	}
	need, seen := h.usual(h.index(t), week, remembered/week)
	period := "weeks"
	if seen == 0 {
		need, _ = h.usual(h.index(t), day, week/day)
		period = "days"
	}
	if need == 0 {
		return Claim{}
	}
	return Claim{need, ByForecast, fmt.Sprintf("on earlier %s the hour from %s UTC needed %d", period, t.UTC().Format("15:00"), need)}
}

// ahead returns what is expected between now and when a machine ordered now would serve.
func (h History) ahead(now time.Time, lead time.Duration) Claim {
	c := h.expect(now)
	c.atLeast(h.expect(now.Add(lead)))
	return c
}

// lead is how long the slowest of the present machines took to start.
func lead(machines []Machine) (longest time.Duration) {
	for i := range machines {
		longest = max(longest, machines[i].Boot)
	}
	if longest == 0 {
		return usualBoot
	}
	return min(longest, longestBoot)
}

// hour gathers the point of history that is in the making.
type hour struct {
	start time.Time
	need  int
	seen  bool
}

// note returns the history with a new point, if an hour has just ended.
func (h *hour) note(f Fleet, l load) (longer *History) {
	if start := f.Now.Truncate(time.Hour); !start.Equal(h.start) {
		if h.seen {
			longer = new(f.History.with(h.start, h.need))
		}
		*h = hour{start: start}
	}
	if l.unknown.Reason == "" {
		h.need, h.seen = max(h.need, l.Size), true
	}
	return longer
}
