package autoscale

import "time"

// peaks remembers each need until a later one matches it. Its clock runs only
// while every metric is known, so an outage never counts as a time of low load.
type peaks struct {
	clock time.Duration
	// knownAt is the last decision, if every metric was known at it.
	knownAt time.Time
	// list falls in size, and rises in time.
	list []peak
}

type peak struct {
	Claim
	at time.Duration
}

// advance counts no more than longest, since a leader that was paused saw no load meanwhile.
func (p *peaks) advance(now time.Time, known bool, longest time.Duration) {
	if known && !p.knownAt.IsZero() {
		p.clock += min(now.Sub(p.knownAt), longest)
	}
	if p.knownAt = now; !known {
		p.knownAt = time.Time{}
	}
}

func (p *peaks) add(c Claim) {
	for len(p.list) > 0 && p.list[len(p.list)-1].Size <= c.Size {
		p.list = p.list[:len(p.list)-1]
	}
	p.list = append(p.list, peak{c, p.clock})
}

// within returns the greatest need of the last span, and how long ago it was.
func (p *peaks) within(span time.Duration) (Claim, time.Duration) {
	for p.clock-p.list[0].at > span {
		p.list = p.list[1:]
	}
	return p.list[0].Claim, p.clock - p.list[0].at
}
