package admit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// valuePath is where an owner's template describes its instances.
var valuePath = templatePath.Child("providerSpec", "value")

func historyCopy(r state.Reader, ref v1.Ref) *state.History {
	if h := state.HistoryOf(r, ref); h != nil {
		return new(*h)
	}
	return &state.History{}
}

// item returns the position of an object in the request, or -1.
func (a *application) item(kind, name string) int {
	if i, found := a.itemAt[v1.Ref{Kind: kind, Name: name}]; found {
		return i
	}
	return -1
}

// renews reports whether the request changes what a class or bundle means to a fleet.
func (a *application) renews(kind, name string, pinned bool) bool {
	i := a.item(kind, name)
	return i >= 0 && (pinned && a.mode == Declare || a.Before[i] == nil || a.Before[i].GetGeneration() != state.Objects(kind).Get(a.d, name).GetGeneration())
}

// save stores a top-level owner as its next generation, on behalf of item i.
func (a *application) save(i int, o v1.Owner) {
	old := state.OwnerOf(a.d, v1.RefOf(o))
	h, template := historyCopy(a.d, v1.RefOf(o)), &o.SetSpec().Template
	if a.renews(v1.KindMachineClass, revision.ClassOf(template), true) {
		h.PinnedClass = nil
	}
	if a.renews(v1.KindConfigBundle, revision.BundleOf(template), true) {
		h.PinnedBundle = nil
	}
	if a.renews(v1.KindConfigBundle, revision.ProgramOf(template), true) {
		h.PinnedProgram = nil
	}
	h.Image = cmp.Or(a.images[v1.RefOf(o)], h.Image)
	if old != nil && !same(v1.ReleaseOf(old), v1.ReleaseOf(o)) { // That may be the fix.
		revision.RetryRelease(a.d, v1.RefOf(o), h)
	}
	if missing, ok := errors.AsType[*revision.MissingError](revision.Save(a.d, o, h, "", a.Now)); ok {
		path := templatePath.Child("config", "bundle")
		if missing.Kind == v1.KindMachineClass {
			path = templatePath.Child("providerSpec", "valueFrom", "machineClass", "name")
		} else if missing.Program {
			path = appPath.Child("bundle")
		}
		a.errs.Add(i, field.Invalid(path, missing.Name, missing.Error()+suggestion(a.d, missing.Ref)+"; apply it first, or in the same apply"))
		return
	}
	a.touch(i, o)
	resolved, path := &h.Current().Template.Spec, valuePath
	if a.Items[i].Kind == v1.KindMachineClass {
		path = specPath.Child("providerSpec", "value")
	}
	regions := slices.DeleteFunc(slices.Concat(roster.DomainsOf(o), []string{resolved.FailureDomain}), func(r string) bool { return r == "" })
	for _, err := range validation.ValidateResolved(resolved.ProviderSpec.Value, path, regions) {
		if class := h.Current().Class; class != "" {
			err.Detail += fmt.Sprintf(" (machineclass/%s, as %s uses it)", class, v1.RefOf(o))
		}
		a.errs.Add(i, err)
	}
	a.errs.Add(i, missingSecret(a.d, resolved))
	a.errs.Add(i, missingToken(a.d, o))
	a.errs.Add(i, checkSlots(a.d, old, o)...)
	a.checkWatched(i, o)
	a.checkApp(i, resolved)
}

// touch lists an owner among those that the request concerns.
func (a *application) touch(i int, o v1.Owner) {
	entry := v1.OwnerGeneration{Ref: v1.RefOf(o), Generation: o.GetGeneration()}
	if h := state.HistoryOf(a.d, entry.Ref); h != nil {
		entry.Revision, entry.Release = h.Current().Number, revision.AwaitedRelease(a.d, entry.Ref, h)
	}
	if j, found := a.ownerAt[entry.Ref]; found {
		a.Owners[j] = entry
		return
	}
	a.ownerAt[entry.Ref] = len(a.Owners)
	a.Owners, a.Sources = append(a.Owners, entry), append(a.Sources, i)
}

// users carries a changed class, bundle or Secret to the fleets that use it.
func (a *application) users() {
	if len(a.errs) > 0 || !slices.ContainsFunc(a.Items, func(item v1.Applied) bool { return kinds.Of(item.Kind).Shared() }) {
		return
	}
	for _, owner := range state.Fleets(a.d) {
		ref, template := v1.RefOf(owner), &owner.SetSpec().Template
		h := state.HistoryOf(a.d, ref)
		own := a.item(ref.Kind, ref.Name)
		saved := own >= 0 && (a.Before[own] == nil || a.Before[own].GetGeneration() != owner.GetGeneration())
		if saved || owner.GetDeletionTimestamp() != nil {
			continue
		}
		named, renewed := -1, -1
		for _, part := range []struct {
			kind, name string
			pinned     bool
		}{
			{v1.KindMachineClass, revision.ClassOf(template), h.PinnedClass != nil},
			{v1.KindConfigBundle, revision.BundleOf(template), h.PinnedBundle != nil},
			{v1.KindConfigBundle, revision.ProgramOf(template), h.PinnedProgram != nil},
		} {
			if named = max(named, a.item(part.kind, part.name)); renewed < 0 && a.renews(part.kind, part.name, part.pinned) {
				renewed = a.item(part.kind, part.name)
			}
		}
		if renewed >= 0 {
			a.save(renewed, state.CopyOwner(owner))
		} else if named >= 0 {
			a.touch(named, owner)
		}
	}
	a.secrets()
}
