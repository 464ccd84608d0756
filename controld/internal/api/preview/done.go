package preview

import (
	"math"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// This file stands in for Linode and the agents: it gives records as they are once all that was asked of them is done.

// goes reports whether a machine's record is deleted with no further order.
func goes(m *v1.Machine) bool {
	if r := m.Status.Removal; r != nil {
		return !m.Status.Instance.Untagged || m.Status.Instance.Gone || r.Force || r.Release
	}
	return m.Status.Failure != nil && !m.Spec.Protected
}

// staysIll reports whether a machine is unhealthy, and only an operator would replace it.
func staysIll(m *v1.Machine, spec *v1.MachineSetSpec) bool {
	return lifecycle.Unhealthy(m) && lifecycle.WhyNotReplaced(m, &spec.Health) != ""
}

// asIfDone returns m with all that it is waiting for done, or m itself if there is nothing.
func asIfDone(m *v1.Machine, spec *v1.MachineSetSpec, now time.Time) *v1.Machine {
	from, serves := lifecycle.AvailableFrom(m, spec)
	switch s := &m.Status; {
	case !lifecycle.Active(m), s.Withheld, s.Instance.Adopted && s.StartedAt == nil, s.Update != nil && s.Update.Failed:
		return m
	case s.Update != nil, s.Upkeep.Turn != nil:
	case serves && from.Before(now) && lifecycle.InBalancers(m) && !lifecycle.InOldBalancer(m), m.Spec.Standby && lifecycle.InStandby(m), staysIll(m, spec):
		return m
	}
	m = new(*m)
	s := &m.Status
	if t := s.Upkeep.Turn; t != nil && t.Chore == v1.ChoreUpgrade {
		s.Agent = new(*s.Agent)
		s.Agent.Version = t.Version
	} else if t != nil {
		s.Upkeep.RebootRequired = false
	}
	if s.StartedAt == nil {
		s.StartedAt, s.Agent = plan.Stamp(now), &v1.AgentStatus{}
	}
	if s.Instance.ID == 0 {
		s.Instance.ID = math.MaxInt
	}
	s.Upkeep.Turn, s.Update, s.BrokenAt, s.Drain, s.ResumeID, s.Conditions, s.Waiting = nil, nil, nil, nil, "", nil, nil
	if m.Spec.Standby {
		s.ReadySince, s.Nodes, s.Drain = nil, nil, &v1.DrainStatus{AcknowledgedAt: plan.Stamp(now)}
		return m
	}
	s.ReadySince, s.ReadyRevision = plan.Stamp(now.Add(-lifecycle.MinReady(spec)-time.Second)), orders.Revision(m)
	s.Nodes = each.Map(lifecycle.Provider(m).NodeBalancers, func(nb v1.NodeBalancer) v1.NodeStatus { return v1.NodeStatus{NodeBalancer: nb, Mode: cloud.ModeAccept} })
	return m
}

func forgetDeletedSlots(d *state.Draft, ref v1.Ref) {
	for _, s := range slotsOf(d, ref) {
		if s.DeletionTimestamp != nil {
			state.Slots.Delete(d, s.Name)
		}
	}
}

// finishSlots gives a fleet's slots what their specs ask for. Nothing is made or grown for one that is retained.
func finishSlots(d *state.Draft, ref v1.Ref) {
	for _, stored := range slotsOf(d, ref) {
		s := new(*stored)
		if !s.Spec.ReservedIP {
			s.Status.Address = nil
		} else if !s.Spec.Retained && (s.Status.Address == nil || s.Status.Address.IPv4 == "") {
			s.Status.Address = &v1.AddressStatus{IPv4: "reserved"}
		}
		s.Status.Volumes = slices.Clone(s.Status.Volumes)
		for _, v := range s.Spec.Volumes {
			switch i := slices.IndexFunc(s.Status.Volumes, func(have v1.VolumeStatus) bool { return have.Name == v.Name }); {
			case s.Spec.Retained:
			case i < 0:
				s.Status.Volumes = append(s.Status.Volumes, v1.VolumeStatus{Name: v.Name, SizeGB: v.SizeGB})
			default:
				s.Status.Volumes[i].SizeGB = max(s.Status.Volumes[i].SizeGB, v.SizeGB)
			}
		}
		state.Slots.Put(d, s)
	}
}
