package orders

import (
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Gauge returns the order for a metric that machines measure.
func Gauge(m v1.Metric) agentproto.Gauge {
	g := agentproto.Gauge{CPU: m.CPU != nil, Memory: m.Memory != nil}
	if m.Exec != nil {
		g.Exec = m.Exec.Command
	}
	g.ID = revision.Hash(g)
	return g
}

// Gauges returns what a fleet's machines are to measure.
func Gauges(fleet v1.Owner) (gauges []agentproto.Gauge) {
	if a := v1.AutoscaleOf(fleet); a != nil {
		for _, m := range a.Metrics {
			if m.Prometheus == nil {
				gauges = append(gauges, Gauge(m))
			}
		}
	}
	return gauges
}
