package fleet

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/names"
	"github.com/skein-fleet/skein/controld/internal/revision"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// annotationTemplate marks an owned set with the hash of what its machines run.
const annotationTemplate = "skein.dev/template-hash"

// children are the deployments and sets below a top-level owner.
type children struct {
	f           *fleetPlan
	deployments []*v1.MachineDeployment
	sets        []*v1.MachineSet
}

func loadChildren(f *fleetPlan) *children {
	c := &children{f: f}
	if f.ref.Kind == v1.KindMachinePool {
		c.deployments = state.Deployments.InFleet(f.d, f.ref)
	}
	if f.ref.Kind != v1.KindMachineSet {
		c.sets = state.Sets.InFleet(f.d, f.ref)
	}
	return c
}

func ownedBy(owner v1.Owner) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: v1.APIVersion, Kind: v1.RefOf(owner).Kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}}
}

func (c *children) meta(kind string, parent v1.Owner, suffix string) metav1.ObjectMeta {
	f, name := c.f, parent.GetName()+"-"+suffix
	for state.OwnerOf(f.d, v1.Ref{Kind: kind, Name: name}) != nil { // An operator's own object has it.
		name = parent.GetName() + "-" + names.Suffix(f.Rand)
	}
	return metav1.ObjectMeta{
		Name: name, UID: names.NewUID(f.Rand), CreationTimestamp: metav1.NewTime(f.Now), Generation: 1,
		Labels: names.Lineage(parent), OwnerReferences: ownedBy(parent),
	}
}

// deployment returns the owner of a domain's sets, making it if need be.
func (c *children) deployment(d *domain) v1.Owner {
	if c.f.ref.Kind != v1.KindMachinePool {
		return c.f.owner
	}
	for _, existing := range c.deployments {
		if existing.Spec.Template.Spec.FailureDomain == d.name {
			return existing
		}
	}
	made := &v1.MachineDeployment{TypeMeta: v1.TypeOf(v1.KindMachineDeployment), ObjectMeta: c.meta(v1.KindMachineDeployment, c.f.owner, d.name), Spec: c.deploymentSpec(d)}
	state.Deployments.Put(c.f.d, made)
	c.deployments = append(c.deployments, made)
	return made
}

func (c *children) deploymentSpec(d *domain) v1.MachineDeploymentSpec {
	spec := *c.f.owner.RolloutSpec()
	spec.Replicas, spec.Template.Spec.FailureDomain = new(int32(d.want)), d.name
	return spec
}

// set returns the set for a target, making it if need be.
func (c *children) set(d *domain, target revision.Target) v1.Owner {
	if c.f.ref.Kind == v1.KindMachineSet {
		return c.f.owner
	}
	hash := templateHash(target)
	for _, existing := range c.sets {
		if existing.Annotations[annotationTemplate] == hash {
			return existing
		}
	}
	made := &v1.MachineSet{TypeMeta: v1.TypeOf(v1.KindMachineSet), ObjectMeta: c.meta(v1.KindMachineSet, c.deployment(d), hash[:8]), Spec: *c.f.spec}
	made.Annotations = map[string]string{annotationTemplate: hash}
	made.Spec.Replicas, made.Spec.Template = new(int32(0)), target.Template
	state.Sets.Put(c.f.d, made)
	c.sets = append(c.sets, made)
	return made
}

func templateHash(t revision.Target) string {
	return revision.Hash(t.Hashes.Instance + t.Hashes.InPlace)
}

// sync makes the children describe the machines that they hold. An old set
// goes with its last machine; the history remembers its revision.
func (c *children) sync() {
	f := c.f
	if f.ref.Kind == v1.KindMachineSet {
		return
	}
	current := map[string]bool{}
	for _, d := range f.listed() {
		if f.owner.GetDeletionTimestamp() == nil {
			current[c.set(d, d.target).GetName()] = true
		}
	}
	held := map[string][]*member{}
	for _, m := range f.members {
		name := m.OwnerReferences[0].Name
		held[name] = append(held[name], m)
	}
	for _, stored := range c.sets {
		members, d := held[stored.Name], f.domain(stored.Spec.Template.Spec.FailureDomain)
		if len(members) == 0 && !current[stored.Name] {
			state.Sets.Delete(f.d, stored.Name)
			continue
		}
		set := new(*stored)
		set.Spec = *f.spec
		set.Spec.Replicas, set.Spec.Template = new(int32(count(members, (*member).active))), stored.Spec.Template
		if current[set.Name] {
			set.Spec.Template = d.target.Template
		}
		c.write(stored, set, members, !reflect.DeepEqual(set.Spec, stored.Spec))
	}
	for _, stored := range c.deployments {
		d := f.domain(stored.Spec.Template.Spec.FailureDomain)
		if len(d.members) == 0 && !d.listed {
			state.Deployments.Delete(f.d, stored.Name)
			continue
		}
		deployment := new(*stored)
		deployment.Spec = c.deploymentSpec(d)
		c.write(stored, deployment, d.members, !reflect.DeepEqual(deployment.Spec, stored.Spec))
	}
}

func (c *children) write(stored, child v1.Owner, members []*member, edited bool) {
	if edited {
		child.SetGeneration(child.GetGeneration() + 1)
	}
	status, replicas := child.OwnerStatus(), int(*child.SetSpec().Replicas)
	status.ObservedGeneration, status.Revision = child.GetGeneration(), c.f.status.Revision
	tally(status, members, replicas, replicas-c.f.budget.Unavailable, c.f.Now, true)
	status.Waiting = machineWaits(members).Dated(stored.OwnerStatus().Waiting, c.f.Now)
	if edited || !reflect.DeepEqual(status, stored.OwnerStatus()) {
		state.PutObject(c.f.d, child)
	}
}

func (c *children) prune() {
	for _, set := range c.sets {
		state.Sets.Delete(c.f.d, set.Name)
	}
	for _, deployment := range c.deployments {
		state.Deployments.Delete(c.f.d, deployment.Name)
	}
}
