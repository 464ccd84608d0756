package simulation

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/autoscale"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	perMachine   = 10
	scaleInAfter = 2 * time.Minute
)

var (
	loadQuery = v1.PrometheusQuery{URL: "http://prometheus.invalid", Query: "load"}
	catalog   = &cloud.Catalog{Types: map[string]cloud.Type{
		"small": {Instance: cloud.Price{Charge: cloud.Charge{Monthly: 10}}}, "medium": {Instance: cloud.Price{Charge: cloud.Charge{Monthly: 20}}}, "large": {Instance: cloud.Price{Charge: cloud.Charge{Monthly: 40}}},
	}}
	metricFaults = []string{"failed", "stale", "negative", "NaN"}
)

// load is the work that the fleet web is given, and what is wrong with its measurement.
type load struct {
	total float64
	// fault strikes the query, or the samples of one machine if that is set.
	fault  string
	victim *instance
	// blindSince is when the last good reading was sent, while there is a fault.
	blindSince time.Time
	// needs has when each size was last needed.
	needs map[int]time.Time
}

func (m manifest) autoscale(owner v1.Owner) {
	if m.Metric == "" {
		return
	}
	a := &v1.Autoscale{Min: &m.Min, Max: m.Max, Predictive: m.Predictive, Warmup: new(v1.Duration(20 * time.Second))}
	a.ScaleIn = v1.ScaleIn{After: new(v1.Duration(scaleInAfter)), UseBilledHour: &m.Billed}
	if m.Metric != "exec" {
		a.Metrics = append(a.Metrics, v1.Metric{Prometheus: &v1.PrometheusMetric{PrometheusQuery: loadQuery, PerMachine: perMachine}})
	}
	if m.Metric != "prometheus" {
		a.Metrics = append(a.Metrics, v1.Metric{Exec: &v1.ExecMetric{Command: []string{"busy"}, Target: perMachine}})
	}
	if m.Budget > 0 {
		a.MaxMonthlyCost = new(float64(m.Budget))
	}
	owner.RolloutSpec().Autoscale = a
}

func (w *world) setLoad(total float64) {
	if w.demand.needs == nil {
		w.demand.needs = map[int]time.Time{}
		w.every(heartbeat, w.measure)
	}
	w.logf("the load is %v", total)
	w.demand.total = total
}

func (w *world) breakMetric(fault string, victim *instance) {
	w.logf("the metric's fault is %q", fault)
	if w.demand.fault == "" || victim != w.demand.victim {
		w.demand.blindSince = w.now
	}
	w.demand.fault, w.demand.victim = fault, victim
}

// measure shares the load among the machines that really serve, and reports it.
func (w *world) measure() {
	l := &w.demand
	l.needs[int(math.Ceil(l.total/perMachine))] = w.now
	read := func(value float64, faulty bool) (r autoscale.Reading, sent bool) {
		r = autoscale.Reading{Value: value, At: w.now}
		switch {
		case !faulty:
		case l.fault == "failed":
			r.Value, r.Err = 0, "it failed"
		case l.fault == "negative":
			r.Value = -1
		case l.fault == "NaN":
			r.Value = math.NaN()
		case l.fault == "absurd":
			r.Value = 1e9
		}
		return r, !faulty || l.fault != "stale"
	}
	if r, sent := read(l.total, l.victim == nil); sent && !w.leader.paused(w.now) {
		w.tell(leader.Measured{Query: plan.QuerySubject(loadQuery), Reading: r})
	}
	running := slices.DeleteFunc(w.linode.of(manifest{Name: "web"}), func(in *instance) bool { return in.agent == nil || in.deleting })
	serving := slices.DeleteFunc(slices.Clone(running), func(in *instance) bool { return !in.agent.toldReady && !in.agent.overloaded || in.agent.stopped })
	for _, in := range running {
		value := 0.0
		if slices.Contains(serving, in) {
			value = l.total / float64(len(serving))
		}
		a := in.agent
		if r, sent := read(value, l.victim == in); sent && len(a.orders.Gauges) > 0 && w.now.Sub(a.heardAt) <= heartbeat && !w.leader.paused(w.now) {
			w.tell(leader.Sampled{UID: in.uid, At: w.now, Samples: []agentproto.Sample{{ID: a.orders.Gauges[0].ID, Value: r.Value, Error: r.Err}}})
		}
	}
}

// checkResize is promise 11, with the bounds of an autoscaled fleet.
func (w *world) checkResize(c state.Change) {
	old, _ := c.Old.(v1.Owner)
	owner, _ := c.New.(v1.Owner)
	a := v1.AutoscaleOf(owner)
	if a == nil || old == nil {
		return
	}
	was, size, l := *old.SetSpec().Replicas, *owner.SetSpec().Replicas, &w.demand
	if size < *a.Min || size > a.Max {
		w.broken(11, "%d replicas are outside %d to %d", size, *a.Min, a.Max)
	}
	if size != was && state.ClusterOf(w.view()).Frozen != "" && size != *a.Min && size != a.Max {
		w.broken(8, "the fleet was resized while the cluster is frozen")
	}
	if size >= was || size == a.Max {
		return
	}
	queried, blind := a.Metrics[0].Prometheus != nil, l.fault != "" && w.now.Sub(l.blindSince) > settings.Silence()+heartbeat
	if l.victim == nil {
		blind = blind && queried
	} else {
		m := state.MachineByUID(w.view(), l.victim.uid)
		blind = blind && a.Metrics[len(a.Metrics)-1].Exec != nil && m != nil && m.Status.Phase == v1.PhaseRunning && m.Status.Update == nil &&
			m.Status.ReadySince != nil && w.now.Sub(m.Status.ReadySince.Time) > time.Minute && (l.fault != "absurd" || was > 2 && !w.checks.troubled)
	}
	if blind {
		w.broken(11, "the fleet went from %d to %d while its metric had been %s since %s", was, size, l.fault, l.blindSince.Sub(epoch))
	}
	if at := l.needs[int(math.Ceil(l.total/perMachine))]; queried && a.MaxMonthlyCost == nil && l.fault == "" && at.Equal(w.now) && float64(size)*perMachine < l.total {
		w.broken(11, "the fleet went from %d to %d under a load of %v, which will reverse that", was, size, l.total)
	}
}

func (s *scenario) feed(verb string, args []string, instance func() *instance) bool {
	switch verb {
	case "load":
		total, _ := strconv.ParseFloat(args[0], 64)
		s.setLoad(total)
	case "query":
		s.breakMetric(strings.TrimPrefix(args[0], "works"), nil)
	case "samples":
		s.breakMetric(strings.TrimPrefix(args[1], "work"), instance())
	default:
		return false
	}
	return true
}

func TestAutoscalingHoldsUnderFaults(t *testing.T) { overSeeds(t, *seeds/4, loadStorm) }

// loadStorm mixes changes of load with broken metrics, edits and faults, and
// then expects the size that a steady load calls for, and quiet.
func loadStorm(w *world) {
	const length = 10 * time.Minute
	m := w.randomManifest(4)
	if m.Kind == v1.KindMachineSet {
		m.Kind = v1.KindMachineDeployment
	}
	m.Metric, m.Min, m.Max, m.Billed = pick(w, "prometheus", "exec", "both"), 1+w.rand.Int32N(2), 4+w.rand.Int32N(6), w.chance(0.3)
	if m.Metric != "exec" && w.chance(0.4) {
		m.Min = 0
	}
	m.Canary, m.AutoRollback, m.Budget, m.Fallback = pick[int32](w, 0, 0, 1), w.chance(0.3), pick[int32](w, 0, 0, 0, 60), pick(w, nil, []string{"medium"})
	draw := func() { w.setLoad(pick(w, 0, 10, 40, 95*w.rand.Float64(), 95*w.rand.Float64())) }
	draw()
	w.apply(m)
	w.run(time.Minute)

	w.stormy = true
	for range 2 + w.rand.IntN(6) {
		w.after(w.upTo(length), draw)
	}
	for range w.rand.IntN(4) {
		w.after(w.upTo(length), func() {
			if in := pick(w, w.linode.ours()...); w.chance(0.5) || in == nil {
				w.breakMetric(pick(w, metricFaults...), nil)
			} else {
				w.breakMetric(pick(w, append(metricFaults, "absurd")...), in)
			}
			w.after(w.upTo(length/2), func() { w.breakMetric("", nil) })
		})
		w.after(w.upTo(length), func() { w.operate(&m, []*manifest{&m}) })
		w.after(w.upTo(length), w.strike)
	}
	w.after(w.upTo(length), func() { w.linode.full["small"] = w.chance(0.3) })
	w.run(length)
	w.stormy = false
	w.logf("the storm is over")

	w.breakMetric("", nil)
	m.repair("v1")
	m.Billed, m.Budget = false, 0
	m.Replicas = min(max(int32(math.Ceil(w.demand.total/perMachine)), m.Min), m.Max)
	w.settle(&m)
	w.run(2 * scaleInAfter)
	w.settle(&m)
	w.checkQuiet()
}

// A day of jitter within one size is one write an hour, and its history outlives the leader.
func TestASettledAutoscaledFleetWritesHourlyAndRemembers(t *testing.T) {
	w := newWorld(1)
	m := newManifest()
	m.Metric, m.Min, m.Max, m.Predictive = "prometheus", 1, 9, true
	size := func() int32 { return *state.OwnerOf(w.view(), m.ref()).SetSpec().Replicas }
	if failure := w.attempt(20, func() {
		w.setLoad(5)
		w.apply(m)
		w.run(time.Hour + time.Minute)
		w.setLoad(45)
		w.run(30 * time.Minute)
		w.setLoad(5)
		w.run(time.Hour)

		writes := w.index
		w.every(heartbeat, func() { w.demand.total = 1 + 8*w.rand.Float64() })
		w.run(5 * time.Hour)
		if writes = w.index - writes; writes < 5 || writes > 6 { // One tidies old Events away.
			t.Errorf("%d writes in five settled hours", writes)
		}
		w.restartFromDisk()
		w.run(epoch.Add(24*time.Hour + 58*time.Minute).Sub(w.now))
		early := size()
		if w.run(2 * time.Minute); early != 1 || size() != 5 || len(w.linode.ours()) != 5 {
			t.Errorf("%d replicas two minutes before yesterday's busy hour, and %d at its start; want 1 and 5", early, size())
		}
		w.delete(m.ref(), false)
		if w.run(time.Minute); len(state.Rhythms.List(w.view())) > 0 {
			t.Error("the history outlives its fleet")
		}
	}); failure != "" {
		t.Fatal(failure)
	}
}
