package backlog

import (
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Of the news with one type and reason, the first from each of fleetsAtOnce
// fleets goes at once. The rest is merged until burstSpan has passed.
const (
	burstSpan    = 30 * time.Second
	fleetsAtOnce = 3
)

// pace returns the bursts after a piece of news, and what to send now.
func pace(bursts []state.Burst, n v1.Notification) (_ []state.Burst, send []v1.Notification) {
	bursts = slices.Clone(bursts)
	i := -1
	for j, b := range bursts {
		switch {
		case b.Reason != n.Data.Reason:
		case b.Type == n.Type:
			i = j
		default:
			// A trouble and its end must arrive in their order, and neither is a repeat of one before the other.
			if b.Held != nil && concerns(b.Held, n.Data.Fleet) {
				send, bursts[j].Held = append(send, *b.Held), nil
			}
			bursts[j].Sent = slices.DeleteFunc(slices.Clone(b.Sent), func(fleet string) bool { return fleet == n.Data.Fleet })
		}
	}
	if i < 0 {
		i, bursts = len(bursts), append(bursts, state.Burst{Type: n.Type, Reason: n.Data.Reason, Until: n.Timestamp.Add(burstSpan)})
	}
	if b := &bursts[i]; b.Held != nil && concerns(b.Held, n.Data.Fleet) || len(b.Sent) >= fleetsAtOnce || slices.Contains(b.Sent, n.Data.Fleet) {
		b.Held = merge(b.Held, n)
	} else {
		b.Sent, send = append(slices.Clip(b.Sent), n.Data.Fleet), append(send, n)
	}
	return bursts, send
}

func concerns(n *v1.Notification, fleet string) bool {
	return n.Data.Fleet == fleet || slices.Contains(n.Data.Fleets, fleet)
}

func merge(held *v1.Notification, n v1.Notification) *v1.Notification {
	if held != nil {
		fleets := slices.Concat(held.Data.Fleets, []string{held.Data.Fleet, n.Data.Fleet})
		slices.Sort(fleets)
		n.Data.Count, n.Data.Fleets = max(held.Data.Count, 1)+1, slices.DeleteFunc(slices.Compact(fleets), func(name string) bool { return name == "" })
	}
	return &n
}

// release ends the bursts whose time is up. One that held something goes on, so
// that a long one gives one message a span.
func release(bursts []state.Burst, now time.Time) (left []state.Burst, send []v1.Notification) {
	for _, b := range bursts {
		if now.Before(b.Until) {
			left = append(left, b)
		} else if b.Held != nil {
			send = append(send, *b.Held)
			b.Held, b.Until = nil, now.Add(burstSpan)
			left = append(left, b)
		}
	}
	return left, send
}
