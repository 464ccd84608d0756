// Package owned writes the objects below a top-level owner. Decisions are made
// about machines directly, and the deployments and sets in between are written
// afterwards to match, so budgets are exact and pool-wide.
package owned

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// annotationTemplate marks an owned set with the hash of what its machines run.
const annotationTemplate = "skein.dev/template-hash"

// Objects are the deployments and sets below a top-level owner.
type Objects struct {
	d           *state.Draft
	r           *roster.Roster
	deployments []*v1.MachineDeployment
	sets        []*v1.MachineSet
}

// Load reads what a fleet owns. The methods write to d.
func Load(d *state.Draft, r *roster.Roster) *Objects {
	c := &Objects{d: d, r: r}
	if c.r.Ref.Kind == v1.KindMachinePool {
		c.deployments = state.Deployments.InFleet(c.d, c.r.Ref)
	}
	if c.r.Ref.Kind != v1.KindMachineSet {
		c.sets = state.Sets.InFleet(c.d, c.r.Ref)
	}
	return c
}

func ownedBy(owner v1.Owner) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: v1.APIVersion, Kind: v1.RefOf(owner).Kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}}
}

func (c *Objects) meta(kind string, parent v1.Owner, suffix string) metav1.ObjectMeta {
	name := parent.GetName() + "-" + suffix
	for state.OwnerOf(c.d, v1.Ref{Kind: kind, Name: name}) != nil { // An operator's own object has it.
		name = parent.GetName() + "-" + names.Suffix(c.r.Rand)
	}
	return metav1.ObjectMeta{
		Name: name, UID: names.NewUID(c.r.Rand), CreationTimestamp: metav1.NewTime(c.r.Now), Generation: 1,
		Labels: names.Lineage(parent), OwnerReferences: ownedBy(parent),
	}
}

// deployment returns the owner of a domain's sets, making it if need be.
func (c *Objects) deployment(d *roster.Domain) v1.Owner {
	if c.r.Ref.Kind != v1.KindMachinePool {
		return c.r.Owner
	}
	for _, existing := range c.deployments {
		if existing.Spec.Template.Spec.FailureDomain == d.Name {
			return existing
		}
	}
	made := &v1.MachineDeployment{TypeMeta: v1.TypeOf(v1.KindMachineDeployment), ObjectMeta: c.meta(v1.KindMachineDeployment, c.r.Owner, d.Name), Spec: c.deploymentSpec(d)}
	state.Deployments.Put(c.d, made)
	c.deployments = append(c.deployments, made)
	return made
}

func (c *Objects) deploymentSpec(d *roster.Domain) v1.MachineDeploymentSpec {
	spec := *c.r.Owner.RolloutSpec()
	spec.Replicas, spec.Template.Spec.FailureDomain, spec.Autoscale = new(int32(d.Want)), d.Name, nil
	return spec
}

// set returns the set for a target, making it if need be.
func (c *Objects) set(d *roster.Domain, target revision.Target) v1.Owner {
	if c.r.Ref.Kind == v1.KindMachineSet {
		return c.r.Owner
	}
	hash := templateHash(target)
	for _, existing := range c.sets {
		if existing.Annotations[annotationTemplate] == hash {
			return existing
		}
	}
	made := &v1.MachineSet{TypeMeta: v1.TypeOf(v1.KindMachineSet), ObjectMeta: c.meta(v1.KindMachineSet, c.deployment(d), hash[:8]), Spec: *c.r.Spec}
	made.Annotations = map[string]string{annotationTemplate: hash}
	made.Spec.Replicas, made.Spec.Template = new(int32(0)), target.Template
	state.Sets.Put(c.d, made)
	c.sets = append(c.sets, made)
	return made
}

func templateHash(t revision.Target) string {
	return revision.Hash(t.Hashes.Instance + t.Hashes.InPlace)
}

// Sync makes the objects describe the machines that they hold. An old set
// goes with its last machine; the history remembers its revision.
func (c *Objects) Sync() {
	if c.r.Ref.Kind == v1.KindMachineSet {
		return
	}
	current := map[string]bool{}
	for _, d := range c.r.Listed() {
		if c.r.Owner.GetDeletionTimestamp() == nil {
			current[c.set(d, d.Target).GetName()] = true
		}
	}
	held := map[string]roster.Members{}
	for _, m := range c.r.Members {
		name := m.OwnerReferences[0].Name
		held[name] = append(held[name], m)
	}
	for _, stored := range c.sets {
		members, d := held[stored.Name], c.r.Domain(stored.Spec.Template.Spec.FailureDomain)
		if len(members) == 0 && !current[stored.Name] {
			state.Sets.Delete(c.d, stored.Name)
			continue
		}
		set := new(*stored)
		set.Spec = *c.r.Spec
		set.Spec.Replicas, set.Spec.Template = new(int32(members.Count((*roster.Member).Active))), stored.Spec.Template
		if current[set.Name] {
			set.Spec.Template = d.Target.Template
		}
		c.write(stored, set, members, !reflect.DeepEqual(set.Spec, stored.Spec))
	}
	for _, stored := range c.deployments {
		d := c.r.Domain(stored.Spec.Template.Spec.FailureDomain)
		if len(d.Members) == 0 && !d.Listed {
			state.Deployments.Delete(c.d, stored.Name)
			continue
		}
		deployment := new(*stored)
		deployment.Spec = c.deploymentSpec(d)
		c.write(stored, deployment, d.Members, !reflect.DeepEqual(deployment.Spec, stored.Spec))
	}
}

func (c *Objects) write(stored, child v1.Owner, members roster.Members, edited bool) {
	if edited {
		child.SetGeneration(child.GetGeneration() + 1)
	}
	status, replicas := child.OwnerStatus(), int(*child.SetSpec().Replicas)
	status.ObservedGeneration, status.Revision = child.GetGeneration(), c.r.Status.Revision
	Tally(status, members, replicas, replicas-c.r.Budget.Unavailable, c.r.Now, true)
	status.Waiting = MachineWaits(members)
	if edited || !reflect.DeepEqual(state.Fit(c.d, child).OwnerStatus(), stored.OwnerStatus()) {
		state.PutObject(c.d, child)
	}
}

// Prune deletes them all.
func (c *Objects) Prune() {
	for _, set := range c.sets {
		state.Sets.Delete(c.d, set.Name)
	}
	for _, deployment := range c.deployments {
		state.Deployments.Delete(c.d, deployment.Name)
	}
}
