package admit

import (
	"cmp"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Targets returns the current revision of a fleet as it applies in each of its regions.
func Targets(r state.Reader, fleet v1.Ref) (targets []revision.Target) {
	if h := state.HistoryOf(r, fleet); h != nil {
		for _, domain := range roster.DomainsOf(state.OwnerOf(r, fleet)) {
			targets = append(targets, revision.In(h.Current(), domain))
		}
	}
	return targets
}

// Adopt makes a running instance a machine of a fleet. It raises replicas too,
// or the fleet would delete a working machine to make room.
func Adopt(d *state.Draft, env Env, into v1.Object, instance cloud.Instance) (*v1.Machine, error) {
	owner, isOwner := into.(v1.Owner)
	ref := v1.RefOf(into)
	switch {
	case !isOwner:
		return nil, refuse.Conflict("an instance is adopted into a pool, deployment or set, not into %s", ref)
	case len(owner.GetOwnerReferences()) > 0:
		return nil, refuse.Conflict("%s", ownedMessage(owner))
	case owner.GetDeletionTimestamp() != nil:
		return nil, refuse.Conflict("%s is being deleted", ref)
	case v1.SlotsOf(owner) != nil:
		return nil, refuse.Conflict("%s has slots, and a running instance cannot be given a slot's name, address and volumes; let Skein create the machine, and copy the data to it", ref)
	case replicasWanted(state.Fleets(d)...) >= env.MaxMachines:
		return nil, refuse.Conflict("the cluster is at its limit of %d machines; raise maxMachines in each server's config", env.MaxMachines)
	}
	if err := adoptable(d, ref, instance); err != nil {
		return nil, err
	}
	owner, err := resize(d, env, owner, 1)
	if err != nil {
		return nil, err
	}
	m := fleet.Adopt(d, &plan.World{Settings: env.Settings, Now: env.Now, Rand: env.Rand}, owner, v1.InstanceStatus{
		ID: instance.ID, State: instance.Status, PublicIPv4: instance.PublicIPv4, PrivateIP: instance.PrivateIP, IPv6: instance.IPv6,
	}, instance.Region)
	state.Machines.Put(d, m)
	return m, nil
}

// Managed returns a way to find the machine, if any, that an instance belongs to.
func Managed(r state.Reader) func(cloud.Instance) *v1.Machine {
	byID, byLabel := map[int]*v1.Machine{}, map[string]*v1.Machine{}
	for _, m := range state.Machines.List(r) {
		if s := &m.Status.Instance; s.ID != 0 {
			byID[s.ID] = m
		} else {
			byLabel[s.Label] = m
		}
	}
	return func(instance cloud.Instance) *v1.Machine { return cmp.Or(byID[instance.ID], byLabel[instance.Label]) }
}

func adoptable(r state.Reader, fleet v1.Ref, instance cloud.Instance) error {
	if m := Managed(r)(instance); m != nil {
		return refuse.Conflict("instance %d is already managed, as %s", instance.ID, v1.RefOf(m))
	}
	for _, tag := range instance.Tags {
		if validation.ClusterTag.MatchString(tag) && !cloud.HasTag([]string{tag}, state.ClusterOf(r).Tag()) {
			return refuse.Conflict("instance %d has the tag %s of another cluster; release it there first", instance.ID, tag)
		}
	}
	regions := each.Map(Targets(r, fleet), func(t revision.Target) string { return t.Value().Region })
	if !slices.Contains(regions, instance.Region) {
		return refuse.Conflict("instance %d is in %s, outside the regions of %s %v", instance.ID, instance.Region, fleet, regions)
	}
	if instance.Status != "running" {
		return refuse.Conflict("instance %d is %s; boot it first", instance.ID, instance.Status)
	}
	return nil
}
