package autoscale

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	// staleAfter is how many heartbeats a reading lasts.
	staleAfter = 3
	// absurd is how many times both its target and its peers a machine's number may be.
	absurd = 10
	// mostNeeded keeps a wild total from overflowing.
	mostNeeded = 1_000_000
)

// Reading is one value of a metric, or why there is none. The zero value is one that has yet to come.
type Reading struct {
	Value float64
	At    time.Time
	Err   string
}

// Role is what a machine does for the load.
type Role int

// The roles.
const (
	// Idle machines carry none for now: they are starting or being changed.
	Idle Role = iota
	Serving
	// Unready machines have served, and now fail their checks. Too much load is a common cause of that.
	Unready
	// Silent machines may be carrying any amount.
	Silent
	// Standby machines are among the replicas, and will carry none until an operator says so.
	Standby
	// Draining machines are not among the replicas, and may still carry some.
	Draining
)

// Machine is one of a fleet's machines.
type Machine struct {
	Name string
	Role Role
	// StartedAt is when it was first Ready, and Boot how long that took.
	StartedAt time.Time
	Boot      time.Duration
	// Samples has a reading of each metric that machines measure, at its place in the spec.
	Samples []Reading
}

// load is what the metrics say at one moment.
type load struct {
	// Claim is the largest answer.
	Claim
	metrics []v1.MetricStatus
	// unknown has a reason if some metric may need more than it says.
	unknown Claim
}

// meter reads the metrics of one fleet.
type meter struct {
	Fleet
	heartbeat time.Duration
	roles     [Draining + 1]int
}

// answer is what one metric says.
type answer struct {
	v1.MetricStatus
	why     string
	warming bool
}

func measure(f Fleet, heartbeat time.Duration) (l load) {
	m := meter{Fleet: f, heartbeat: heartbeat}
	for i := range f.Machines {
		m.roles[f.Machines[i].Role]++
	}
	for i, metric := range f.Spec.Metrics {
		a := answer{MetricStatus: v1.MetricStatus{Name: Name(f.Spec.Metrics, i), Target: Target(metric)}}
		if metric.Prometheus != nil {
			m.total(&a, f.Totals[i])
		} else {
			m.average(&a, i)
		}
		if standby := m.roles[Standby]; standby > 0 && a.Value != nil {
			a.Needs += int32(standby)
			a.why += fmt.Sprintf(", beside %d in standby", standby)
		}
		if a.Value != nil && (l.Reason == "" || int(a.Needs) > l.Size) {
			l.Claim = Claim{int(a.Needs), ByMetric, a.why}
		}
		if a.Missing != "" && l.unknown.Reason != MetricMissing {
			l.unknown = Claim{Reason: MetricMissing, Why: a.Name + ": " + a.Missing}
		} else if a.warming && l.unknown.Reason == "" {
			l.unknown = Claim{Reason: Warmup, Why: fmt.Sprintf("%s: no machine has served for warmup (%s), or each that has is being changed", a.Name, f.Spec.Warmup)}
		}
		l.metrics = append(l.metrics, a.MetricStatus)
	}
	return l
}

func (m *meter) total(a *answer, r Reading) {
	if a.Missing = m.fault(r, math.MaxFloat64); a.Missing == "" {
		a.Value, a.Needs = new(r.Value), needs(r.Value, a.Target)
		a.why = fmt.Sprintf("%s is %s, which at %s a machine needs %d", a.Name, Number(r.Value), Number(a.Target), a.Needs)
	}
}

// average reads a metric that machines measure. Unready machines can only add to
// what it needs, since one that gets no traffic says nothing of the load.
func (m *meter) average(a *answer, metric int) {
	all, capacity := m.samples(a, metric), m.Size-m.roles[Standby]
	if len(all) == 0 {
		a.warming = a.Missing == "" && capacity > 0
		return
	}
	ready := each.Where(all, func(s sample) bool { return !s.unready })
	unready := len(all) - len(ready)
	if len(ready) > 0 {
		m.averageReady(a, metric, ready, capacity)
	} else {
		a.Value, a.Needs = new(meanOf(all)), int32(capacity)
		a.why = fmt.Sprintf("%s averages %s against a target of %s, on machines that fail their checks", a.Name, Number(*a.Value), Number(a.Target))
	}
	if unready == 0 {
		return
	}
	// They may have shed their load on the others, and then they are no capacity.
	if carried := a.least(ready, capacity); carried.Needs+int32(unready) > max(a.Needs, int32(capacity)) && *carried.Value > a.Target {
		a.Needs, a.why = carried.Needs+int32(unready), fmt.Sprintf("%s, beside %d unready", carried.why, unready)
	}
	if whole := a.least(all, capacity); whole.Needs >= a.Needs {
		a.Value, a.Needs, a.why = whole.Value, whole.Needs, fmt.Sprintf("%s, counting %d unready", whole.why, unready)
	}
}

// least is what some samples need if no other machine carries anything.
func (a answer) least(samples []sample, capacity int) answer {
	a.multiply(meanOf(samples), min(len(samples), capacity))
	return a
}

func (a *answer) multiply(mean float64, machines int) {
	total := mean * float64(machines)
	a.Value, a.Needs = &mean, needs(total, a.Target)
	a.why = fmt.Sprintf("%s is %s × %d = %s, which at %s a machine needs %d", a.Name, Number(mean), machines, Number(total), Number(a.Target), a.Needs)
}

func meanOf(samples []sample) (mean float64) {
	for _, s := range samples {
		mean += s.value
	}
	return mean / float64(max(1, len(samples)))
}

// averageReady cannot know what the machines without a sample carry, or whether a surge
// machine took load or only added its own. So growth assumes the least, and a scale-in the most.
func (m *meter) averageReady(a *answer, metric int, ready []sample, capacity int) {
	mean := meanOf(ready)
	if a.multiply(mean, min(len(ready), capacity)); int(a.Needs) > capacity {
		return
	}
	if a.multiply(mean, max(capacity, m.roles[Serving]+m.roles[Draining])); int(a.Needs) > capacity {
		a.Needs = int32(capacity)
		a.why = fmt.Sprintf("%s averages %s against a target of %s, with machines on their way in or out", a.Name, Number(mean), Number(a.Target))
		return
	}
	// An idle machine still uses memory and a little time, which must not keep a fleet from going to nothing.
	if kind := m.Spec.Metrics[metric]; *m.Spec.Min == 0 && a.Needs == 1 && (kind.Memory != nil || kind.CPU != nil && mean < a.Target/10) {
		a.Needs, a.why = 0, fmt.Sprintf("%s is %s, which is idle", a.Name, Number(mean))
	}
}

// needs forgives the error of floating point, by which 2.1 ÷ 0.7 is a little over 3.
func needs(total, target float64) int32 {
	return int32(min(mostNeeded, math.Ceil(total/target*(1-1e-9))))
}

// Target returns what one machine should carry of a metric.
func Target(m v1.Metric) float64 {
	switch {
	case m.Prometheus != nil:
		return m.Prometheus.PerMachine
	case m.Exec != nil:
		return m.Exec.Target
	}
	return cmp.Or(m.CPU, m.Memory).Target
}

// Name returns a metric's kind, with its place if another has the same.
func Name(metrics []v1.Metric, i int) string {
	for j, other := range metrics {
		if j != i && kind(other) == kind(metrics[i]) {
			return fmt.Sprintf("%s[%d]", kind(other), i)
		}
	}
	return kind(metrics[i])
}

func kind(m v1.Metric) string {
	switch {
	case m.CPU != nil:
		return "cpu"
	case m.Memory != nil:
		return "memory"
	case m.Exec != nil:
		return "exec"
	}
	return "prometheus"
}

// Number prints a reading with the digits that matter.
func Number(v float64) string {
	if v >= 1000 && v < 1e12 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 4, 64)
}
