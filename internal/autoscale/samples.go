package autoscale

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/internal/each"
)

// sample is one machine's number.
type sample struct {
	name    string
	value   float64
	unready bool
}

// samples returns the numbers that can be believed, and notes the first machine that lacks one.
func (m *meter) samples(a *answer, metric int) []sample {
	limit, warmup := 100.0, max(m.Spec.Warmup.Std(), m.heartbeat) // The others' samples must have seen it join.
	if m.Spec.Metrics[metric].Exec != nil {
		limit = 1e200 // Their sum must be finite.
	}
	samples, ailing := make([]sample, 0, len(m.Machines)), ""
	for _, machine := range m.Machines {
		warm, unready := machine.StartedAt.Add(warmup), machine.Role == Unready
		if machine.Role == Silent {
			a.lacks(machine.Name, "its agent is silent")
		}
		if machine.Role != Serving && !unready || m.Now.Before(warm) {
			continue
		}
		r := machine.Samples[metric]
		switch fault := m.fault(r, limit); {
		case fault != "" && unready: // Its command may fail as its checks do, which is no news while others measure.
			ailing = cmp.Or(ailing, machine.Name+": it is unready, and "+fault)
		case fault != "":
			a.lacks(machine.Name, fault)
		case !r.At.Before(warm):
			samples = append(samples, sample{machine.Name, r.Value, unready})
		}
	}
	if len(samples) == 0 {
		a.Missing = cmp.Or(a.Missing, ailing)
	}
	if limit == 100 {
		return samples
	}
	return a.plausible(samples)
}

func (a *answer) lacks(machine, why string) { a.Missing = cmp.Or(a.Missing, machine+": "+why) }

// plausible leaves out a command's number that is far beyond all others.
func (a *answer) plausible(samples []sample) []sample {
	if !slices.ContainsFunc(samples, func(s sample) bool { return s.value > absurd*a.Target }) {
		return samples
	}
	if len(samples) == 1 { // It earns a second machine, which will bear it out or not.
		a.lacks(samples[0].name, fmt.Sprintf("its number is over %d times the target with no peer to confirm it, so it counts as twice the target", absurd))
		samples[0].value = 2 * a.Target
		return samples
	}
	// An unready machine that gets no traffic is no peer to measure the others by.
	peers := each.Where(samples, func(s sample) bool { return !s.unready || s.value > a.Target })
	values := slices.Sorted(slices.Values(each.Map(peers, func(s sample) float64 { return s.value })))
	if len(peers) == 1 {
		return a.plausible(peers)
	}
	bound := absurd * max(a.Target, values[(len(values)-1)/2])
	beyond := func(s sample) bool { return s.value > bound }
	if s, found := each.Find(samples, beyond); found {
		a.lacks(s.name, fmt.Sprintf("its number is over %d times both the target and its peers', so it is left out", absurd))
	}
	return slices.DeleteFunc(samples, beyond)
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
