// Package admit turns an operator's request into writes on a draft, or into a
// refusal that says what to do instead. It holds every rule that needs the live
// state, and does no I/O.
package admit

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/names"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/revision"
	"github.com/skein-fleet/skein/controld/internal/state"
	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Env is what a request is judged in, beside the state.
type Env struct {
	plan.Settings
	Now  time.Time
	Rand *rand.Rand
	// DryRun excuses bundles that have not been uploaded.
	DryRun bool
}

// Mode says how written objects combine with live ones.
type Mode int

const (
	// Declare is for manifests: annotations are merged, so that hooks survive, and
	// naming a class or bundle ends any pin that an undo left on it.
	Declare Mode = iota
	// Edit is for a whole object that was read, changed and sent back.
	Edit
)

// Read decodes, defaults and validates one object.
func Read(data []byte) (v1.Object, []string, field.ErrorList) {
	o, warnings, errs := validation.Read(data)
	if o != nil && len(o.GetOwnerReferences()) > 0 {
		// Skein wrote its spec, and Apply makes sure that it stays as it is.
		errs = errs.Filter(func(err error) bool {
			e := err.(*field.Error) //nolint:errorlint // The list holds nothing else.
			return strings.HasSuffix(e.Field, ".config.resolved")
		})
	}
	return o, warnings, errs
}

// Outcome is what Apply did.
type Outcome struct {
	v1.ApplyResult
	// Before and After have each item's live object. Before is nil for a new one.
	Before, After []v1.Object
	// Sources gives, for each of Owners, the item that touched it.
	Sources []int
}

type application struct {
	Env
	Outcome
	d    *state.Draft
	mode Mode
	errs Mistakes
}

// Apply writes objects that Read accepted, all or none. It does not change them.
func Apply(d *state.Draft, env Env, objects []v1.Object, mode Mode) (Outcome, error) {
	a := &application{Env: env, d: d, mode: mode}
	a.Items, a.Before, a.After = make([]v1.Applied, len(objects)), make([]v1.Object, len(objects)), make([]v1.Object, len(objects))
	wanted := replicasWanted(d)
	seen := map[v1.Ref]bool{}
	for i, o := range objects {
		ref := v1.RefOf(o)
		if seen[ref] {
			a.errs.Add(i, field.Invalid(namePath, ref.Name, ref.String()+" appears twice; keep one"))
		}
		seen[ref], a.Items[i].Ref, a.Before[i] = true, ref, state.Objects(ref.Kind).Get(d, ref.Name)
	}
	// What templates refer to goes first, so that the order of documents does not matter.
	for i, o := range objects {
		if _, isOwner := o.(v1.Owner); !isOwner {
			a.leaf(i, o)
		}
	}
	for i, o := range objects {
		if owner, isOwner := o.(v1.Owner); isOwner {
			a.owner(i, owner)
		}
	}
	a.checkNotifiers()
	a.users()
	if now := replicasWanted(d); now > wanted && now > env.MaxMachines && len(a.Sources) > 0 {
		a.errs.Add(a.largestGrowth(), field.Forbidden(specPath.Child("replicas"),
			fmt.Sprintf("the cluster would hold %d machines, and maxMachines allows %d; if that is meant, raise it in each server's config", now, env.MaxMachines)))
	}
	if len(a.errs) > 0 {
		return a.Outcome, a.errs
	}
	for i, item := range a.Items {
		a.After[i] = state.Objects(item.Kind).Get(d, item.Name)
	}
	return a.Outcome, nil
}

// largestGrowth returns the item that adds the most machines, which is the likeliest typo.
func (a *application) largestGrowth() int {
	growth := func(i int) (n int32) {
		if owner := state.OwnerOf(a.d, a.Items[i].Ref); owner != nil {
			n = *owner.SetSpec().Replicas
		}
		if old, ok := a.Before[i].(v1.Owner); ok {
			n -= *old.SetSpec().Replicas
		}
		return n
	}
	return slices.MaxFunc(a.Sources, func(i, j int) int { return cmp.Compare(growth(i), growth(j)) })
}

func replicasWanted(r state.Reader) (total int) {
	for _, owner := range state.Fleets(r) {
		if owner.GetDeletionTimestamp() == nil {
			total += int(*owner.SetSpec().Replicas)
		}
	}
	return total
}

var (
	namePath     = field.NewPath("metadata", "name")
	specPath     = field.NewPath("spec")
	templatePath = specPath.Child("template", "spec")
)

const (
	reservedPrefix = "skein.dev/"
	// LastApplied is where kubectl keeps a copy of the manifest, secrets and all.
	LastApplied = "kubectl.kubernetes.io/last-applied-configuration"
)

// meta returns the live metadata with the labels and annotations of item i, and
// notes whether that changes anything.
func (a *application) meta(i int, written v1.Object) metav1.ObjectMeta {
	m := metav1.ObjectMeta{Name: written.GetName(), UID: names.NewUID(a.Rand), CreationTimestamp: metav1.NewTime(a.Now)}
	a.Items[i].Action = v1.Created
	if old := a.Before[i]; old != nil {
		m = *old.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta)
		a.Items[i].Action = v1.Unchanged
	}
	labels, annotations := map[string]string{}, map[string]string{}
	for key, value := range written.GetLabels() {
		if labels[key] = value; strings.HasPrefix(key, reservedPrefix) && m.Labels[key] != value {
			a.errs.Add(i, field.Forbidden(field.NewPath("metadata", "labels").Key(key), "labels that start with "+reservedPrefix+" are Skein's own; remove it"))
		}
	}
	if a.mode == Declare {
		maps.Copy(annotations, m.Annotations)
	}
	maps.Copy(annotations, written.GetAnnotations())
	keepReserved(labels, m.Labels)
	keepReserved(annotations, m.Annotations)
	if _, secret := written.(*v1.Secret); secret {
		delete(annotations, LastApplied)
	}
	a.changes(i, !maps.Equal(labels, m.Labels) || !maps.Equal(annotations, m.Annotations))
	m.Labels, m.Annotations = labels, annotations
	return m
}

func keepReserved(into, live map[string]string) {
	for key, value := range live {
		if strings.HasPrefix(key, reservedPrefix) {
			into[key] = value
		}
	}
}

func (a *application) changes(i int, changed bool) {
	if changed && a.Items[i].Action == v1.Unchanged {
		a.Items[i].Action = v1.Configured
	}
}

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
		if err := mayStandBy(a.d, a.Now, old, false); err != nil {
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
