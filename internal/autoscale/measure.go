package autoscale

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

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
	// Idle machines carry none for now: they are starting, unready or being changed.
	Idle Role = iota
	Serving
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
			l.unknown = Claim{Reason: Warmup, Why: fmt.Sprintf("%s: no machine has served for warmup (%s)", a.Name, f.Spec.Warmup)}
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

// average reads a metric that machines measure. Nobody knows what the machines
// without a sample carry, or whether a surge machine took load or only added
// its own. So growth assumes the least, and a scale-in the most.
func (m *meter) average(a *answer, metric int) {
	values, capacity := m.samples(a, metric), m.Size-m.roles[Standby]
	if len(values) == 0 {
		a.warming = a.Missing == "" && capacity > 0
		return
	}
	mean := 0.0
	for _, v := range values {
		mean += v
	}
	mean /= float64(len(values))
	a.Value = &mean
	fewest, most := min(len(values), capacity), max(capacity, m.roles[Serving]+m.roles[Draining])
	over := most
	if int(needs(mean*float64(fewest), a.Target)) > capacity {
		over = fewest
	} else if int(needs(mean*float64(most), a.Target)) > capacity {
		a.Needs = int32(capacity)
		a.why = fmt.Sprintf("%s averages %s against a target of %s, with machines on their way in or out", a.Name, Number(mean), Number(a.Target))
		return
	}
	a.Needs = needs(mean*float64(over), a.Target)
	a.why = fmt.Sprintf("%s is %s × %d = %s, which at %s a machine needs %d", a.Name, Number(mean), over, Number(mean*float64(over)), Number(a.Target), a.Needs)
	// An idle machine still uses memory and a little time, which must not keep a fleet from going to nothing.
	if kind := m.Spec.Metrics[metric]; *m.Spec.Min == 0 && a.Needs == 1 && (kind.Memory != nil || kind.CPU != nil && mean < a.Target/10) {
		a.Needs, a.why = 0, fmt.Sprintf("%s is %s, which is idle", a.Name, Number(mean))
	}
}

// samples returns the values that can be believed, and notes the first machine that lacks one.
func (m *meter) samples(a *answer, metric int) []float64 {
	limit, warmup := 100.0, max(m.Spec.Warmup.Std(), m.heartbeat) // The others' samples must have seen it join.
	if m.Spec.Metrics[metric].Exec != nil {
		limit = 1e200 // Their sum must be finite.
	}
	values, names := make([]float64, 0, len(m.Machines)), make([]string, 0, len(m.Machines))
	lacks := func(name, why string) {
		if a.Missing == "" {
			a.Missing = name + ": " + why
		}
	}
	for _, machine := range m.Machines {
		warm := machine.StartedAt.Add(warmup)
		if machine.Role == Silent {
			lacks(machine.Name, "its agent is silent")
		} else if machine.Role != Serving || m.Now.Before(warm) {
			continue
		} else if r := machine.Samples[metric]; m.fault(r, limit) != "" {
			lacks(machine.Name, m.fault(r, limit))
		} else if !r.At.Before(warm) {
			values, names = append(values, r.Value), append(names, machine.Name)
		}
	}
	if limit == 100 || len(values) == 0 || slices.Max(values) <= absurd*a.Target {
		return values
	}
	if len(values) == 1 { // It earns a second machine, which will bear it out or not.
		lacks(names[0], fmt.Sprintf("its number is over %d times the target with no peer to confirm it, so it counts as twice the target", absurd))
		return []float64{2 * a.Target}
	}
	bound := absurd * max(a.Target, slices.Sorted(slices.Values(values))[(len(values)-1)/2])
	if i := slices.IndexFunc(values, func(v float64) bool { return v > bound }); i >= 0 {
		lacks(names[i], fmt.Sprintf("its number is over %d times both the target and its peers', so it is left out", absurd))
	}
	return slices.DeleteFunc(values, func(v float64) bool { return v > bound })
}

// fault says why a reading cannot be used, if it cannot.
func (m *meter) fault(r Reading, limit float64) string {
	switch {
	case r.Err != "":
		return r.Err
	case r.At.IsZero():
		return "there is no reading yet"
	case m.Now.Sub(r.At) > staleAfter*m.heartbeat:
		return "the last reading is stale"
	case r.Value < 0:
		return "the reading is negative"
	case !(r.Value <= limit):
		return "the reading is not a possible value"
	}
	return ""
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
