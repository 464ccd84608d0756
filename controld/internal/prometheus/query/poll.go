package query

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/analysis"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/autoscale"
	"github.com/skein-fleet/skein/internal/chans"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Poller measures what the fleets in a store ask of Prometheus.
type Poller struct {
	Store     *state.Store
	Heartbeat time.Duration
}

// Run is the leader's duty of asking each of the fleets' Prometheus queries
// once a heartbeat. A slow one holds up only itself.
func (p Poller) Run(ctx context.Context, loop *leader.Loop) {
	var out sync.Map
	var asking sync.WaitGroup
	defer asking.Wait()
	for tick := time.Tick(p.Heartbeat); chans.Wait(ctx, tick); {
		view := p.Store.View()
		for subject, query := range queriesOf(view) {
			if _, busy := out.LoadOrStore(subject, true); busy {
				continue
			}
			asking.Go(func() {
				defer out.Delete(subject)
				patience, cancel := context.WithTimeout(ctx, max(2*p.Heartbeat, 2*time.Second))
				defer cancel()
				value, err := Ask(patience, view, query)
				reading := autoscale.Reading{Value: value, At: time.Now()}
				if err != nil {
					reading.Err = err.Error()
				}
				loop.Tell(leader.Measured{Query: subject, Reading: reading})
			})
		}
	}
}

func queriesOf(view state.View) map[plan.Subject]v1.PrometheusQuery {
	queries := map[plan.Subject]v1.PrometheusQuery{}
	for _, fleet := range state.Fleets(view) {
		maps.Copy(queries, analysis.Queries(view, fleet))
		if a := v1.AutoscaleOf(fleet); a != nil {
			for _, m := range a.Metrics {
				if m.Prometheus != nil {
					queries[plan.QuerySubject(m.Prometheus.PrometheusQuery)] = m.Prometheus.PrometheusQuery
				}
			}
		}
	}
	return queries
}
