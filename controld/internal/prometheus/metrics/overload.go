package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/skein-fleet/skein/controld/internal/guard/overload"
)

// Pressure reports how short of CPU a server has been.
func Pressure(meter *overload.Meter, handshakes *overload.Handshakes) []prometheus.Collector {
	return []prometheus.Collector{
		prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: "skein_starved_seconds_total", Help: "Time that this server was paused or short of CPU.",
		}, func() float64 { return meter.Total().Seconds() }),
		prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: "skein_handshakes_shed_total", Help: "Connections to the agent port that this server closed for lack of time or room.",
		}, func() float64 { return float64(handshakes.Shed()) }),
	}
}
