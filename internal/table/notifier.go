package table

import (
	"strings"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func notifierCells(n *v1.Notifier, name, age cell, now time.Time) []cell {
	var topics []string
	for _, topic := range n.Spec.Events {
		topics = append(topics, string(topic))
	}
	var delivered, waiting string
	if last := n.Status.LastDelivery; last != nil {
		delivered = Age(last.At.Time, now)
	}
	if len(n.Status.Waiting) > 0 {
		waiting = n.Status.Waiting[0].Reason
	}
	return []cell{name, plain("Format", string(n.Spec.Format)), plain("Events", strings.Join(topics, ",")), wide("Fleets", strings.Join(n.Spec.Fleets, ",")),
		plain("Delivered", delivered), plain("Backlog", number(n.Status.Backlog)), wide("Dropped", number(n.Status.Dropped)), age, plain("Waiting", waiting)}
}
