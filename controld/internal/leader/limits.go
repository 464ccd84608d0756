package leader

import (
	"cmp"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// probePatience is how long a call that is finding out the limit may hold up the rest.
const probePatience = time.Second

// limits is what Linode's answers have shown of the limits on one budget's calls.
// Linode can give any route a limit of its own, so calls are paced together only
// once their answers state the same one.
type limits struct {
	routes []*route
	// meters is keyed by the limit.
	meters map[int]*meter
	// rate is the latest of the largest limit.
	rate cloud.Rate
}

// route is one kind of call.
type route struct {
	op    cloud.Op
	meter *meter
	out   int
	// retryAt is when its last 429 said to try again.
	retryAt time.Time
	// toldUntil is the end of its last pause that was long enough to tell of.
	toldUntil time.Time
}

// meter follows one limit.
type meter struct {
	// unlimited is true if the last good answer had no rate headers.
	unlimited bool
	rate      cloud.Rate
	probedAt  time.Time
}

func (l *limits) route(op cloud.Op) *route {
	i := slices.IndexFunc(l.routes, func(r *route) bool { return r.op == op })
	if i < 0 {
		i, l.routes = len(l.routes), append(l.routes, &route{op: op, meter: &meter{}})
	}
	return l.routes[i]
}

// open reports whether a call may go now, and otherwise when to look again.
// Outside a known window one call goes first, to learn what the limit is.
func (l *limits) open(r *route, now time.Time) (bool, time.Time) {
	m := r.meter
	switch {
	case now.Before(r.retryAt):
		return false, r.retryAt
	case m.unlimited:
		return true, time.Time{}
	case m.rate.Limit == 0 && now.Before(l.rate.Reset) && l.rate.Remaining <= l.outOn(l.likely(m)):
		return false, l.rate.Reset
	case now.Before(m.rate.Reset):
		return m.rate.Remaining > l.outOn(m), m.rate.Reset
	default:
		retry := m.probedAt.Add(probePatience)
		return l.outOn(m) == 0 || !now.Before(retry), retry
	}
}

// likely returns the budget's main meter in place of one whose limit is not known yet.
func (l *limits) likely(m *meter) *meter {
	if m.unlimited || m.rate.Limit > 0 {
		return m
	}
	return cmp.Or(l.meters[l.rate.Limit], m)
}

// outOn counts the unanswered calls that use up a meter's limit, or most likely do.
func (l *limits) outOn(m *meter) (out int) {
	for _, r := range l.routes {
		if r.meter == m || l.likely(r.meter) == m {
			out += r.out
		}
	}
	return out
}

func (l *limits) learn(r *route, result cloud.Result, now time.Time) {
	switch rate := result.Rate; {
	case rate.Limit > 0:
		r.meter = l.note(rate, now)
	case result.Err == nil && !r.meter.unlimited:
		r.meter = &meter{unlimited: true}
	case result.Is(cloud.RateLimited) && r.meter.unlimited:
		r.meter = &meter{}
	default: // A lost answer may still have used up a call.
		r.meter.rate.Remaining--
	}
	if reset := result.Rate.Reset; result.Is(cloud.RateLimited) {
		if r.retryAt = now.Add(probePatience / 4); reset.After(r.retryAt) {
			r.retryAt = reset
		}
		if reset.Sub(now) >= longRefusal && reset.Sub(r.toldUntil) > time.Second {
			r.toldUntil = reset
		}
	}
}

// note returns the meter that some rate headers are about, brought up to date.
func (l *limits) note(rate cloud.Rate, now time.Time) *meter {
	if l.meters == nil {
		l.meters = map[int]*meter{}
	}
	if l.meters[rate.Limit] == nil {
		l.meters[rate.Limit] = &meter{}
	}
	m := l.meters[rate.Limit]
	if now.Before(m.rate.Reset) && rate.Reset.Sub(m.rate.Reset) < time.Second {
		// Answers overtake each other, so within one window the lowest count is the newest.
		m.rate.Remaining = min(m.rate.Remaining, rate.Remaining)
	} else {
		m.rate = rate
	}
	if rate.Limit >= l.rate.Limit || now.Sub(l.rate.Reset) > time.Hour { // Linode may have lowered it.
		l.rate = m.rate
	}
	return m
}
