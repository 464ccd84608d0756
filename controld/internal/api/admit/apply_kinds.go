package admit

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// store writes an object other than a fleet, if it differs from the live one.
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

// Declared returns the fields of an object that a manifest sets, apart from its metadata, by their JSON names.
func Declared(o v1.Object) map[string]any {
	parts := map[string]any{}
	for f, value := range reflect.ValueOf(o).Elem().Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); !f.Anonymous && name != "status" {
			parts[name] = value.Interface()
		}
	}
	return parts
}

// plain stores an object as it is written, and keeps its live status.
func (a *application) plain(i int, written v1.Object) {
	old, o := a.Before[i], state.Copy(written)
	*metaOf(o) = a.meta(i, written)
	if status := reflect.ValueOf(o).Elem().FieldByName("Status"); status.IsValid() && old != nil {
		status.Set(reflect.ValueOf(old).Elem().FieldByName("Status"))
	} else if status.IsValid() {
		status.SetZero()
	}
	a.store(i, o, old != nil && revision.Hash(Declared(old)) == revision.Hash(Declared(written)))
}

func readOnly(why string) func(*application, int, v1.Object) {
	return func(a *application, i int, _ v1.Object) { a.errs.Add(i, field.Forbidden(field.NewPath("kind"), why)) }
}

func (a *application) bundle(i int, written v1.Object) {
	b := new(*written.(*v1.ConfigBundle))
	b.Spec.Path = ""
	a.errs.Add(i, a.uploaded(a.d, &b.Spec, specPath))
	a.plain(i, b)
}

func (a *application) secret(i int, written v1.Object) {
	o := written.(*v1.Secret)
	old, _ := a.Before[i].(*v1.Secret)
	data := o.Data
	if len(data) == 0 && old != nil { // It was read back, which leaves the values out.
		data = old.Data
	}
	secret := &v1.Secret{TypeMeta: o.TypeMeta, ObjectMeta: a.meta(i, o), Data: data, Status: v1.SecretStatus{Keys: slices.Sorted(maps.Keys(data))}}
	a.store(i, secret, old != nil && same(old.Data, data))
}

// checkUses refuses an item that refers to what does not exist.
func (a *application) checkUses(i int, o v1.Object) {
	for _, use := range kinds.Uses(o) {
		switch {
		case use.At == nil:
		case use.Key != "":
			a.errs.Add(i, missingKey(a.d, use.At, use.Name, use.Key))
		default:
			a.errs.Add(i, missing(a.d, use.At, use.Ref))
		}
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

func (a *application) machine(i int, o v1.Object) {
	written := o.(*v1.Machine)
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

func (a *application) owner(i int, object v1.Object) {
	written := object.(v1.Owner)
	old, _ := a.Before[i].(v1.Owner)
	o, ref := state.CopyOwner(written), a.Items[i].Ref
	*metaOf(o), *o.OwnerStatus() = a.meta(i, written), v1.OwnerStatus{}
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
	edited := a.pinImage(i, o) || old == nil || revision.Hash(Declared(old)) != revision.Hash(Declared(o))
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

func ownedMessage(o v1.Object) string {
	return fmt.Sprintf("%s is owned by %s; change that instead", v1.RefOf(o), state.FleetOf(o))
}

func watchedFleets(o v1.Object) (watched []NamedFleet) {
	for i, d := range o.(v1.Owner).SetSpec().Template.Spec.Discovery {
		watched = append(watched, NamedFleet{templatePath.Child("discovery").Index(i).Child("fleet"), d.Fleet})
	}
	for i, name := range v1.AfterOf(o.(v1.Owner)) {
		watched = append(watched, NamedFleet{specPath.Child("after").Index(i), name})
	}
	return watched
}
