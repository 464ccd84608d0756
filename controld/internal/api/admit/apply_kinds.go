package admit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// store writes a leaf object if it differs from the live one.
func (a *application) store(i int, o v1.Object, sameSpec bool) {
	if a.changes(i, !sameSpec); !sameSpec {
		o.SetGeneration(o.GetGeneration() + 1)
	}
	if a.Items[i].Action != v1.Unchanged {
		state.PutObject(a.d, o)
	}
}

// same treats an empty list or map like a missing one, as storage does.
func same[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

func (a *application) leaf(i int, written v1.Object) {
	switch o := written.(type) {
	case *v1.MachineClass:
		old, _ := a.Before[i].(*v1.MachineClass)
		a.store(i, &v1.MachineClass{TypeMeta: o.TypeMeta, ObjectMeta: a.meta(i, o), Spec: o.Spec}, old != nil && same(old.Spec, o.Spec))
	case *v1.ConfigBundle:
		old, _ := a.Before[i].(*v1.ConfigBundle)
		spec := o.Spec
		spec.Path = ""
		a.errs.Add(i, a.uploaded(a.d, &spec, specPath))
		a.store(i, &v1.ConfigBundle{TypeMeta: o.TypeMeta, ObjectMeta: a.meta(i, o), Spec: spec}, old != nil && same(old.Spec, spec))
	case *v1.Secret:
		old, _ := a.Before[i].(*v1.Secret)
		data := o.Data
		if len(data) == 0 && old != nil { // It was read back, which leaves the values out.
			data = old.Data
		}
		secret := &v1.Secret{TypeMeta: o.TypeMeta, ObjectMeta: a.meta(i, o), Data: data, Status: v1.SecretStatus{Keys: slices.Sorted(maps.Keys(data))}}
		a.store(i, secret, old != nil && same(old.Data, data))
	case *v1.Notifier:
		a.notifier(i, o)
	case *v1.Machine:
		a.machine(i, o)
	case *v1.Slot:
		a.errs.Add(i, field.Forbidden(field.NewPath("kind"), "slots are made and changed by their fleet; set spec.slots on a deployment or pool"))
	default:
		a.errs.Add(i, field.Forbidden(field.NewPath("kind"), "a "+a.Items[i].Kind+" is a record of what happened and cannot be edited"))
	}
}

func (e Env) uploaded(r state.Reader, spec *v1.BundleSpec, path *field.Path) *field.Error {
	switch {
	case spec.Digest == "":
		return field.Required(path.Child("digest"), "only the skein command can pack a path; use `skein apply`")
	case !e.DryRun && state.Blobs.Get(r, spec.Digest) == nil:
		return field.Invalid(path.Child("digest"), spec.Digest, "no bundle with this digest has been uploaded; give spec.path and use `skein apply`")
	}
	return nil
}

func (a *application) machine(i int, written *v1.Machine) {
	old, _ := a.Before[i].(*v1.Machine)
	if old == nil {
		a.errs.Add(i, field.Forbidden(field.NewPath("kind"), "machines are made by their owner; apply a MachineSet, or use `skein adopt`"))
		return
	}
	if !same(old.Spec.TemplateSpec, written.Spec.TemplateSpec) {
		a.errs.Add(i, field.Forbidden(specPath, "only protected and standby can be edited; the rest belongs to "+state.FleetOf(old).String()))
	}
	m := new(*old)
	m.ObjectMeta, m.Spec.Protected, m.Spec.Standby = a.meta(i, written), written.Spec.Protected, written.Spec.Standby
	if old.Status.Removal != nil && m.Spec.Protected && !old.Spec.Protected {
		a.errs.Add(i, field.Forbidden(specPath.Child("protected"), "the machine is already being removed; to keep its instance, run `skein release "+v1.RefOf(m).String()+"` now"))
	}
	if m.Spec.Standby && !old.Spec.Standby {
		if err := mayStandBy(a.d, a.Env, old, false); err != nil {
			a.errs.Add(i, field.Forbidden(specPath.Child("standby"), err.Error()))
		}
	}
	a.store(i, m, m.Spec.Protected == old.Spec.Protected && m.Spec.Standby == old.Spec.Standby)
}

func (a *application) owner(i int, written v1.Owner) {
	old, _ := a.Before[i].(v1.Owner)
	o, ref := state.CopyOwner(written), a.Items[i].Ref
	*o.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta), *o.OwnerStatus() = a.meta(i, written), v1.OwnerStatus{}
	if old != nil {
		*o.OwnerStatus() = *old.OwnerStatus()
		o.SetSpec().Replicas = cmp.Or(o.SetSpec().Replicas, old.SetSpec().Replicas)
		if spec := o.RolloutSpec(); spec != nil {
			spec.Paused = cmp.Or(spec.Paused, old.RolloutSpec().Paused)
		}
	}
	leaveSizeToAutoscaler(old, o)
	spellOnChange(a.d, old, o)
	if h := state.HistoryOf(a.d, ref); h != nil && len(h.PruneAfter) > 0 && a.mode == Declare {
		h = new(*h)
		h.PruneAfter = nil
		state.Histories.Put(a.d, h)
		a.warn(ref.String() + " was waiting to be pruned, and is now kept")
	}
	o.SetSpec().Replicas = cmp.Or(o.SetSpec().Replicas, new(int32(1)))
	if spec := o.RolloutSpec(); spec != nil && !revision.IsSet(spec.Paused) {
		spec.Paused = nil
	}
	edited := old == nil || revision.Hash(specOf(old)) != revision.Hash(specOf(o))
	a.changes(i, edited)
	switch {
	case old == nil && len(written.GetOwnerReferences()) > 0:
		a.errs.Add(i, field.Forbidden(field.NewPath("metadata", "ownerReferences"), "Skein makes owned objects itself; apply "+state.FleetOf(written).String()+" instead"))
	case edited && len(o.GetOwnerReferences()) > 0:
		a.errs.Add(i, field.Forbidden(specPath, ownedMessage(o)))
	case o.GetDeletionTimestamp() != nil && (edited || a.mode == Declare):
		a.errs.Add(i, field.Forbidden(namePath, fmt.Sprintf("%s is being deleted; wait with `skein delete %[1]s --wait`, then apply it again", ref)))
	case edited:
		a.save(i, o)
	default:
		if a.Items[i].Action != v1.Unchanged {
			state.PutObject(a.d, o)
		}
		a.touch(i, o)
	}
}

func specOf(o v1.Owner) v1.MachinePoolSpec {
	switch o := o.(type) {
	case *v1.MachinePool:
		return o.Spec
	case *v1.MachineDeployment:
		return v1.MachinePoolSpec{MachineDeploymentSpec: o.Spec}
	default:
		return v1.MachinePoolSpec{MachineDeploymentSpec: v1.MachineDeploymentSpec{MachineSetSpec: *o.SetSpec()}}
	}
}

func ownedMessage(o v1.Object) string {
	return fmt.Sprintf("%s is owned by %s; change that instead", v1.RefOf(o), state.FleetOf(o))
}

// Declared returns the part of an object that a manifest sets.
func Declared(o v1.Object) map[string]any {
	parts := map[string]any{"metadata": v1.TemplateMeta{Labels: o.GetLabels(), Annotations: o.GetAnnotations()}}
	switch o := o.(type) {
	case v1.Owner:
		parts["spec"] = specOf(o)
	case *v1.MachineClass:
		parts["spec"] = o.Spec
	case *v1.ConfigBundle:
		parts["spec"] = o.Spec
	case *v1.Notifier:
		parts["spec"] = o.Spec
	case *v1.Machine:
		parts["spec"] = o.Spec
	case *v1.Secret:
		parts["data"] = o.Data
	}
	return parts
}
