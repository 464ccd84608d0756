// Package replay runs the autoscaler over a recorded load, on machines that
// take a set time to boot and are billed by the hour.
package replay

import (
	"math"
	"slices"
	"time"

	"github.com/skein-fleet/skein/internal/autoscale"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Heartbeat is the servers' default, and so the time between decisions.
const Heartbeat = 10 * time.Second

// Life is one machine's, in seconds since the first row.
type Life struct {
	Created float64 `json:"created"`
	// Ready equals Deleted if it never became ready.
	Ready   float64 `json:"ready"`
	Deleted float64 `json:"deleted"`
}

// Setup is the fleet to replay.
type Setup struct {
	// Spec is defaulted and valid, and has a metric.
	Spec *v1.MachineDeploymentSpec
	Boot time.Duration
	// Monthly is a machine's price. Without it, maxMonthlyCost binds nothing.
	Monthly float64
}

type machine struct {
	life           int
	created, ready time.Time
}

type run struct {
	Setup
	start time.Time
	fleet autoscale.Fleet
	// held runs oldest first.
	held  []machine
	lives []Life
}

// Run returns the life of every machine. The trace is the first metric's, and the others are left out.
func Run(s Setup, trace Trace) []Life {
	spec := *s.Spec.Autoscale
	spec.Metrics = spec.Metrics[:1]
	r := &run{Setup: s, start: trace[0].At, fleet: autoscale.Fleet{Spec: &spec}, lives: []Life{}}
	if budget := spec.MaxMonthlyCost; budget != nil && s.Monthly > 0 {
		r.fleet.Ceilings = []autoscale.Claim{autoscale.Affordable(*budget, 0, 0, s.Monthly)}
	}
	for range *spec.Min {
		r.create(r.start, r.start)
	}
	scaler, end := autoscale.New(len(r.held), Heartbeat), trace.End()
	for now, row := r.start, 0; now.Before(end); now = now.Add(Heartbeat) {
		for !trace[row+1].At.After(now) {
			row++
		}
		r.observe(now, trace[row].Value)
		d := scaler.Decide(r.fleet)
		if d.History != nil {
			r.fleet.History = *d.History
		}
		for len(r.held) < d.Size {
			r.create(now, now.Add(s.Boot))
		}
		if !d.Hold && len(r.held) > d.Size {
			r.release(now, len(r.held)-d.Size)
		}
	}
	for _, m := range r.held {
		r.delete(m, end)
	}
	return r.lives
}

// observe shows the scaler the load, which ready machines share evenly.
func (r *run) observe(now time.Time, total float64) {
	f, reading := &r.fleet, []autoscale.Reading{{Value: total, At: now}}
	f.Now, f.Size, f.Machines, f.Totals = now, len(r.held), f.Machines[:0], reading
	serving := 0
	for _, m := range r.held {
		seen := autoscale.Machine{Samples: reading}
		if !now.Before(m.ready) {
			seen.Role, seen.Boot = autoscale.Serving, r.Boot
			if serving++; m.life >= int(*f.Spec.Min) { // The first machines are warm already.
				seen.StartedAt = m.ready
			}
		}
		f.Machines = append(f.Machines, seen)
	}
	if metric := f.Spec.Metrics[0]; metric.Prometheus == nil && serving > 0 {
		if reading[0].Value /= float64(serving); metric.Exec == nil {
			reading[0].Value = min(reading[0].Value, 100)
		}
	}
}

func (r *run) create(now, ready time.Time) {
	r.held = append(r.held, machine{len(r.lives), now, ready})
	r.lives = append(r.lives, Life{Created: now.Sub(r.start).Seconds()})
}

// release removes up to surplus machines, in the order of a scale-down: those that are not ready, then by the policy.
func (r *run) release(now time.Time, surplus int) {
	drain := autoscale.DrainTime(&r.Spec.Template.Spec, 0)
	due := slices.DeleteFunc(slices.Clone(r.held), func(m machine) bool {
		return *r.fleet.Spec.ScaleIn.UseBilledHour && !autoscale.HourEnding(m.created, now, drain, Heartbeat)
	})
	if r.Spec.DeletePolicy == v1.DeleteNewest {
		slices.Reverse(due)
	} else if i := slices.IndexFunc(due, func(m machine) bool { return now.Before(m.ready) }); i > 0 {
		due = slices.Concat(due[i:], due[:i])
	}
	for _, m := range due[:min(surplus, len(due))] {
		r.delete(m, now)
		r.held = slices.DeleteFunc(r.held, func(other machine) bool { return other.life == m.life })
	}
}

func (r *run) delete(m machine, now time.Time) {
	life := &r.lives[m.life]
	life.Deleted = now.Sub(r.start).Seconds()
	life.Ready = min(m.ready.Sub(r.start).Seconds(), life.Deleted)
}

// BilledHours rounds each life up to whole hours.
func BilledHours(lives []Life) (hours int) {
	for _, l := range lives {
		hours += int(math.Ceil((l.Deleted - l.Created) / time.Hour.Seconds()))
	}
	return hours
}
