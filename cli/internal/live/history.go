package live

import (
	"slices"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	maxSamples = 360
	maxHistory = 24 * time.Hour
)

// Sample is a fleet's size, cost and load at one moment.
type Sample struct {
	At             time.Time
	Desired, Ready int
	Cost           *float64
	Metrics        []v1.MetricStatus
}

// History returns a fleet's samples since the mirror started, oldest first.
func (m *Mirror) History(fleet v1.Ref) []Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.history[fleet])
}

func (m *Mirror) sample(now time.Time) {
	s := m.Snapshot()
	if !s.Loaded || s.Err != nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	history := map[v1.Ref][]Sample{}
	for _, o := range s.Status.Owners {
		next := Sample{At: now, Desired: o.Desired, Ready: int(o.Ready), Cost: o.MonthlyCost}
		if o.Autoscale != nil {
			next.Metrics = o.Autoscale.Metrics
		}
		history[o.Ref] = record(m.history[o.Ref], next)
	}
	m.history = history
}

// record adds a sample. Once the list is full, it drops the one whose neighbours are closest, so that the rest stay evenly spread.
func record(samples []Sample, next Sample) []Sample {
	samples = slices.DeleteFunc(append(samples, next), func(s Sample) bool { return next.At.Sub(s.At) > maxHistory })
	if len(samples) <= maxSamples {
		return samples
	}
	gap := func(i int) time.Duration { return samples[i+1].At.Sub(samples[i-1].At) }
	closest := 1
	for i := 2; i < len(samples)-1; i++ {
		if gap(i) < gap(closest) {
			closest = i
		}
	}
	return slices.Delete(samples, closest, closest+1)
}
