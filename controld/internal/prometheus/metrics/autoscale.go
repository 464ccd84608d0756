package metrics

import (
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (g gauges) autoscale(view state.View, fleets []v1.FleetAutoscale) {
	for _, f := range fleets {
		if state.OwnerOf(view, f.Ref) == nil {
			continue
		}
		fleet := f.String()
		g.add("autoscale_desired", "The size that the autoscaler calls for, and what sets it.", float64(f.Desired), "fleet", fleet, "reason", f.Reason)
		for _, m := range f.Metrics {
			g.add("autoscale_metric_target", "A metric's target value for one machine.", m.Target, "fleet", fleet, "metric", m.Name)
			g.add("autoscale_metric_missing", "1 while a metric's reading is absent or incomplete.", one(m.Missing != ""), "fleet", fleet, "metric", m.Name)
			if m.Value != nil {
				g.add("autoscale_metric_value", "A metric's average over machines, or a query's total.", *m.Value, "fleet", fleet, "metric", m.Name)
				g.add("autoscale_metric_needs", "The size that a metric asks for.", float64(m.Needs), "fleet", fleet, "metric", m.Name)
			}
		}
	}
}
