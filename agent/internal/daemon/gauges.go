package daemon

import (
	"context"
	"reflect"
	"time"

	"github.com/prometheus/procfs"

	"github.com/skein-fleet/skein/agent/internal/gauge"
	"github.com/skein-fleet/skein/internal/agentproto"
)

// gauges is what is being measured for the autoscaler.
type gauges struct {
	list   []agentproto.Gauge
	period time.Duration
	cancel context.CancelFunc
}

func (l *loop) reconcileGauges() {
	g, wanted, period := &l.gauges, l.orders().Gauges, l.store.Get().Cluster.Heartbeat.Std()
	if reflect.DeepEqual(wanted, g.list) && period == g.period {
		return
	}
	if g.cancel != nil {
		g.cancel()
	}
	if *g = (gauges{list: wanted, period: period}); len(wanted) == 0 || period <= 0 {
		return
	}
	ctx, cancel := context.WithCancel(l.ctx)
	g.cancel = cancel
	meter := gauge.Meter{Commands: l.commands(), Proc: procfs.DefaultMountPoint}
	l.workers.Go(func() { meter.Watch(ctx, wanted, period, l.link.Samples) })
}
