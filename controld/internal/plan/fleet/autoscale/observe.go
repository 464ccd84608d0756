package autoscale

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/autoscale"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// observe describes a fleet, its readings and the bounds that its state sets.
func observe(r *roster.Roster) autoscale.Fleet {
	spec := v1.AutoscaleOf(r.Owner)
	f := autoscale.Fleet{Spec: spec, Now: r.Now, Size: r.Replicas, Totals: make([]autoscale.Reading, len(spec.Metrics))}
	gauges := make([]string, len(spec.Metrics))
	for i, metric := range spec.Metrics {
		if metric.Prometheus != nil {
			f.Totals[i] = r.Totals[plan.QuerySubject(metric.Prometheus.PrometheusQuery)]
		} else {
			gauges[i] = orders.Gauge(metric).ID
		}
	}
	for _, m := range r.Members {
		machine := autoscale.Machine{Name: m.Name, Role: roleOf(m), Samples: samplesOf(r.SeenOf(m.Machine), gauges)}
		if s := &m.Status; m.Started() {
			if machine.StartedAt = s.StartedAt.Time; s.Instance.FoundAt != nil && !s.Instance.Adopted {
				machine.Boot = s.StartedAt.Sub(s.Instance.FoundAt.Time)
			}
		}
		f.Machines = append(f.Machines, machine)
	}

	room := max(r.Replicas, r.Members.Count((*roster.Member).Counted)+r.MaxMachines-r.Machines)
	f.Ceilings = []autoscale.Claim{{Size: room, Reason: autoscale.ByMaxMachines, Why: fmt.Sprintf("the cluster's maxMachines (%d) leaves room for %d", r.MaxMachines, room)}}
	if pinned := r.Members.Count(func(m *roster.Member) bool { return m.Counted() && m.Pinned() }); pinned > 0 {
		f.Floors = append(f.Floors, autoscale.Claim{Size: pinned, Reason: autoscale.ByProtection, Why: "it has " + reason.Count(pinned, "machine") + " that only an operator may remove"})
	}
	if awaitsCanary(r) { // A fleet no larger than its canary would finish the rollout unasked.
		size := int(r.Strategy.Canary) + 1
		f.Floors = append(f.Floors, autoscale.Claim{Size: size, Reason: autoscale.ByCanary, Why: fmt.Sprintf("the canary and one earlier machine make %d, until the rollout is resumed", size)})
	}
	return f
}

func awaitsCanary(r *roster.Roster) bool {
	passed := r.Status.Rollout != nil && r.Status.Rollout.CanaryPassed
	return r.Strategy.Canary > 0 && !passed && !r.History.Current().Completed && r.Members.Any((*roster.Member).AwaitsRollout)
}

func roleOf(m *roster.Member) autoscale.Role {
	s := &m.Status
	switch {
	case !m.Started() || s.Instance.Gone:
		return autoscale.Idle
	case s.Removal != nil && s.Drain != nil && s.Drain.AcknowledgedAt == nil && s.Drain.Waiver == "":
		return autoscale.Draining
	case !m.Active():
		return autoscale.Idle
	case m.Spec.Standby:
		return autoscale.Standby
	case m.Silent():
		return autoscale.Silent
	case m.Ready() && s.Update == nil:
		return autoscale.Serving
	case !m.Ready() && s.Drain == nil && s.ResumeID == "" && !m.InUpkeep() && (s.Update == nil || s.Update.Applied || s.Update.Failed):
		return autoscale.Unready
	}
	return autoscale.Idle
}

func samplesOf(seen *plan.Seen, gauges []string) []autoscale.Reading {
	readings := make([]autoscale.Reading, len(gauges))
	for i, id := range gauges {
		if j := slices.IndexFunc(seen.Samples, func(s agentproto.Sample) bool { return s.ID == id }); j >= 0 {
			readings[i] = autoscale.Reading{Value: seen.Samples[j].Value, Err: seen.Samples[j].Error, At: seen.SampledAt}
		}
	}
	return readings
}
