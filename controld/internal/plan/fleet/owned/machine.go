package owned

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// NewMachine makes the record of a machine that is to run a target.
func (c *Objects) NewMachine(d *roster.Domain, target revision.Target, converge int64) *v1.Machine {
	set, prefix := c.set(d, target), c.deployment(d).GetName()
	m := &v1.Machine{TypeMeta: v1.TypeOf(v1.KindMachine), ObjectMeta: metav1.ObjectMeta{
		UID: names.NewUID(c.r.Rand), CreationTimestamp: metav1.NewTime(c.r.Now), Generation: 1,
		Labels: target.Template.Metadata.Labels, Annotations: target.Template.Metadata.Annotations,
	}}
	for m.Name == "" || state.Machines.Get(c.d, m.Name) != nil {
		m.Name = prefix + "-" + names.Suffix(c.r.Rand)
	}
	m.Spec.TemplateSpec = target.Template.Spec
	m.Spec.ProviderSpec.Value = new(*target.Value())
	lifecycle.Provider(m).UserData = "" // The history holds it once for all.
	m.Status = v1.MachineStatus{
		Phase:    v1.PhasePending,
		Instance: v1.InstanceStatus{Label: names.InstanceLabel(m.Name, m.UID), Tags: target.Value().Tags},
		Revision: target.Hashes,
	}
	m.Status.Revision.Converge = converge
	enter(m, set)
	return m
}

// Rehome makes the set of a target the owner of a machine that has moved to it.
func (c *Objects) Rehome(m *v1.Machine, d *roster.Domain, target revision.Target) {
	enter(m, c.set(d, target))
}

func enter(m *v1.Machine, set v1.Owner) {
	labels := map[string]string{}
	maps.Copy(labels, m.Labels)
	maps.Copy(labels, names.Lineage(set))
	m.OwnerReferences, m.Labels = ownedBy(set), labels
}
