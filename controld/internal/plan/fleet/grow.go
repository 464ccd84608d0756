package fleet

import (
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/names"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/reason"
	"github.com/skein-fleet/skein/controld/internal/revision"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// grow creates the machines that domains lack, as far as the limits allow.
func (f *fleetPlan) grow() {
	lacking, wanted := map[*domain]int{}, 0
	for _, d := range f.domains {
		lacking[d] = max(0, d.want-count(d.members, (*member).kept))
		wanted += lacking[d]
	}
	if wanted == 0 {
		return
	}
	allowed := min(f.surgeAllowance(wanted), f.startAllowance(wanted))
	if free := max(0, f.MaxMachines-f.Machines); free < allowed {
		allowed, f.Watchful = free, true
		f.Trouble(reason.MaxMachines, fmt.Sprintf("the cluster is at its limit of %d machines", f.MaxMachines), "machines are removed, or you raise maxMachines in each server's config")
	}
	current := count(f.members, (*member).onTarget)
	safe := map[*domain]revision.Target{}
	for ; allowed > 0 && f.hasRoom(); allowed-- {
		d := slices.MaxFunc(f.domains, func(a, b *domain) int { return lacking[a] - lacking[b] })
		lacking[d]--
		target := d.target
		if f.held || f.canary > 0 && current >= f.canary {
			if _, ok := safe[d]; !ok {
				safe[d] = revision.In(f.safeRevision(), d.name)
			}
			target = safe[d]
		} else {
			current++
		}
		m := &member{Machine: f.newMachine(d, target)}
		f.enlist(m)
		f.store(m, m.Machine)
	}
}

// surgeAllowance bounds creates while machines are being swapped for others.
// It counts every record, since each may be an instance that Linode bills for.
// Outside a swap, a slow drain does not hold up a machine that is needed now.
func (f *fleetPlan) surgeAllowance(wanted int) int {
	swapping := slices.ContainsFunc(f.members, func(m *member) bool {
		r := m.Status.Removal
		return m.outdated || m.outgoing != "" || m.Status.Replace || r != nil && r.Reason == string(reason.Rebalance)
	}) || f.held && f.safeRevision() != f.history.Current()
	free := f.replicas + f.budget.Surge - len(f.members)
	if !swapping || free >= wanted {
		return wanted
	}
	for _, m := range f.members {
		if free <= 0 && m.outdated && m.Status.Failure != nil && m.Status.Removal == nil && !m.Spec.Protected {
			f.remove(m, string(reason.FailedStart), "a later revision needs its place in the budget")
		}
	}
	limit := f.replicas + f.budget.Surge
	f.Wait(reason.SurgeBudget, fmt.Sprintf("%s still to create; replicas + maxSurge allows %d instances, counting those on their way in or out", explain.Count(wanted-max(0, free), "machine"), limit),
		"an old machine is deleted")
	return max(0, free)
}

func (f *fleetPlan) newMachine(d *domain, target revision.Target) *v1.Machine {
	set := f.children.set(d, target)
	prefix := f.children.deployment(d).GetName()
	m := &v1.Machine{TypeMeta: v1.TypeOf(v1.KindMachine), ObjectMeta: metav1.ObjectMeta{
		UID: names.NewUID(f.Rand), CreationTimestamp: metav1.NewTime(f.Now), Generation: 1,
		Annotations: target.Template.Metadata.Annotations,
	}}
	for m.Name == "" || state.Machines.Get(f.d, m.Name) != nil {
		m.Name = prefix + "-" + names.Suffix(f.Rand)
	}
	m.Spec.TemplateSpec = target.Template.Spec
	m.Spec.ProviderSpec.Value = new(*target.Value())
	lifecycle.Provider(m).UserData = "" // The history holds it once for all.
	m.Status = v1.MachineStatus{
		Phase:    v1.PhasePending,
		Instance: v1.InstanceStatus{Label: names.InstanceLabel(m.Name, m.UID), Tags: target.Value().Tags},
		Revision: target.Hashes,
	}
	m.Status.Revision.Converge = f.history.Converge
	m.Labels = target.Template.Metadata.Labels
	moveTo(m, set)
	return m
}

// moveTo makes a set the owner of a machine.
func moveTo(m *v1.Machine, set v1.Owner) {
	m.OwnerReferences = ownedBy(set)
	own := m.Labels
	m.Labels = names.Lineage(set)
	for key, value := range own {
		if _, reserved := m.Labels[key]; !reserved {
			m.Labels[key] = value
		}
	}
}

// Adopt makes a machine in the owner for an instance that already runs. It
// counts as the current revision, so nothing rebuilds it.
func Adopt(d *state.Draft, w *plan.World, owner v1.Owner, instance v1.InstanceStatus, region string) *v1.Machine {
	f := load(d, w, owner)
	domain := f.domain(region)
	m := f.newMachine(domain, domain.target)
	// The label is Skein's own name for it. The instance's real label must never
	// reach a tombstone, since its owner may use it again.
	instance.Label, instance.Adopted, instance.FoundAt = m.Status.Instance.Label, true, plan.Stamp(w.Now)
	m.Status.Instance, m.Status.ProviderID = instance, fmt.Sprintf("linode://%d", instance.ID)
	return m
}

// propagate gives every machine, old revisions too, the fields that belong to none.
func (f *fleetPlan) propagate() {
	for _, m := range f.members {
		target := &m.domain.target
		if m.Status.Revision.Live == target.Hashes.Live || !f.hasRoom() {
			continue
		}
		updated := new(*m.Machine)
		updated.Generation++
		updated.Spec.Drain = target.Template.Spec.Drain
		updated.Spec.ProviderSpec.Value = new(*lifecycle.Provider(updated))
		lifecycle.Provider(updated).Tags, lifecycle.Provider(updated).NodeBalancers = target.Value().Tags, target.Value().NodeBalancers
		updated.Labels = maps.Clone(updated.Labels)
		for _, key := range updated.Status.Revision.Labels {
			delete(updated.Labels, key)
		}
		maps.Copy(updated.Labels, target.Template.Metadata.Labels)
		updated.Status.Revision.Live, updated.Status.Revision.Labels = target.Hashes.Live, target.Hashes.Labels
		f.store(m, updated)
	}
}
