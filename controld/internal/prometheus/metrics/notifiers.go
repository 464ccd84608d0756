package metrics

import "github.com/skein-fleet/skein/controld/internal/store/state"

func (g gauges) notifiers(view state.View) {
	for _, n := range state.Notifiers.List(view) {
		g.add("notifier_backlog", "Messages that wait to be delivered.", float64(n.Status.Backlog), "notifier", n.Name)
		g.add("notifier_failing", "1 while the receiver does not accept messages.", one(len(n.Status.Waiting) > 0), "notifier", n.Name)
		g.add("notifier_dropped", "Messages ever lost to a full backlog.", float64(n.Status.Dropped), "notifier", n.Name)
		g.add("notifier_refused", "Messages ever set aside because the receiver refused them.", float64(n.Status.Refused), "notifier", n.Name)
	}
}
