// Package members says who a fleet's members are, for those who watch it. That
// follows from committed state alone, so any server can say, and no write is needed.
package members

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Named returns the top-level owners that have a name. Only different kinds can share one.
func Named(r state.Reader, name string) (owners []v1.Owner) {
	for _, kind := range []string{v1.KindMachinePool, v1.KindMachineDeployment, v1.KindMachineSet} {
		if o := state.OwnerOf(r, v1.Ref{Kind: kind, Name: name}); o != nil && len(o.GetOwnerReferences()) == 0 {
			owners = append(owners, o)
		}
	}
	return owners
}

// List returns a fleet's members, sorted by slot or else by name, or why there is no list.
func List(r state.Reader, fleet string) (list []host.Member, absent string) {
	owners := Named(r, fleet)
	switch {
	case len(owners) == 0:
		return nil, "there is no pool, deployment or set named " + fleet
	case len(owners) > 1:
		return nil, fmt.Sprintf("both %s and %s have that name", v1.RefOf(owners[0]), v1.RefOf(owners[1]))
	}
	stopped := lifecycle.ReplacementStopped(owners[0])
	for _, m := range Machines(r, owners[0]) {
		if member, listed := Of(m, stopped); listed {
			list = append(list, member)
		}
	}
	return list, ""
}

// Machines returns a fleet's machines in the order of its list.
func Machines(r state.Reader, fleet v1.Owner) []*v1.Machine {
	return slices.SortedFunc(slices.Values(state.Machines.InFleet(r, v1.RefOf(fleet))), v1.ListOrder)
}

// AwaitsVPCAddress reports whether a machine should have a VPC address that is not known yet.
// One that was adopted may have none.
func AwaitsVPCAddress(m *v1.Machine) bool {
	s, value := &m.Status, m.Spec.ProviderSpec.Value
	return value != nil && value.VPC != nil && s.Instance.VPCAddress == "" && (!s.Instance.Adopted || s.StartedAt == nil)
}

// Of describes a machine, and reports whether it is listed. While replacement
// is stopped, one that was ready until it fell silent stays ready, so that an
// outage empties nobody's list.
func Of(m *v1.Machine, stopped bool) (member host.Member, listed bool) {
	s := &m.Status
	addresses := host.Addresses{Public: s.Instance.PublicIPv4, Private: s.Instance.PrivateIP, VPC: s.Instance.VPCAddress, IPv6: s.Instance.IPv6}
	if s.Instance.Gone || addresses == (host.Addresses{}) || AwaitsVPCAddress(m) {
		return member, false
	}
	ready := s.ReadySince != nil
	if stopped && lifecycle.Silent(m) && s.StartedAt != nil && s.Instance.State == "running" {
		unready, unheard := lifecycle.Condition(s.Conditions, v1.ConditionReady), lifecycle.Condition(s.Conditions, v1.ConditionAgentConnected)
		ready = unready.LastTransitionTime.Unix() >= unheard.LastTransitionTime.Unix()
	}
	ready = ready && s.Drain == nil && s.ResumeID == ""
	return host.Member{Name: m.Name, Slot: m.Labels[v1.LabelSlot], Region: m.Spec.FailureDomain, Ready: ready, Addresses: addresses}, true
}

// Changed names the fleet whose list a write may have changed, or is empty.
func Changed(c state.Change) string {
	switch record := c.Record().(type) {
	case *v1.Machine:
		if entries(c.Old) != entries(c.New) {
			return state.FleetOf(record).Name
		}
	case v1.Owner:
		if c.Old == nil || c.New == nil || lifecycle.ReplacementStopped(c.Old.(v1.Owner)) != lifecycle.ReplacementStopped(record) {
			return record.GetName()
		}
	}
	return ""
}

func entries(record state.Record) (both [2]host.Member) {
	if m, ok := record.(*v1.Machine); ok {
		both[0], _ = Of(m, false)
		both[1], _ = Of(m, true)
	}
	return both
}

// Watcher returns a fleet whose template watches the named one, or nil.
func Watcher(r state.Reader, fleet string) v1.Owner {
	for _, owner := range state.Fleets(r) {
		if slices.ContainsFunc(owner.SetSpec().Template.Spec.Discovery, func(d v1.Discovery) bool { return d.Fleet == fleet }) {
			return owner
		}
	}
	return nil
}
