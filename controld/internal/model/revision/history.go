package revision

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/effects"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Kept is how many templates a history holds, beside the last good one.
const Kept = 10

// MissingError names a class or bundle that a template needs.
type MissingError struct {
	v1.Ref
	// Program is true if it is the application's bundle.
	Program bool
}

func (e *MissingError) Error() string { return e.String() + " does not exist" }

// ClassOf names the class that a template uses, if any.
func ClassOf(t *v1.Template) string {
	if from := t.Spec.ProviderSpec.ValueFrom; from != nil {
		return from.MachineClass.Name
	}
	return ""
}

// BundleOf names the bundle that a template uses, if any.
func BundleOf(t *v1.Template) string {
	if t.Spec.Config != nil {
		return t.Spec.Config.Bundle
	}
	return ""
}

// resolve fills in the class, the bundle and the application, and drops pins that the template
// no longer has a use for.
func resolve(r state.Reader, written *v1.Template, h *state.History) (state.Revision, error) {
	rev := state.Revision{Template: *written, Class: ClassOf(written), Restart: h.Restart}
	spec := &rev.Template.Spec
	if h.PinnedClass != nil && h.PinnedClass.Name != rev.Class {
		h.PinnedClass = nil
	}
	if h.PinnedBundle != nil && h.PinnedBundle.Name != BundleOf(written) {
		h.PinnedBundle = nil
	}
	if h.PinnedClass != nil {
		spec.ProviderSpec = v1.ProviderSpec{Value: &h.PinnedClass.Value}
	} else if rev.Class != "" {
		class := state.Classes.Get(r, rev.Class)
		if class == nil {
			return rev, &MissingError{Ref: v1.Ref{Kind: v1.KindMachineClass, Name: rev.Class}}
		}
		spec.ProviderSpec = class.Spec.ProviderSpec
	}
	if spec.Config != nil {
		spec.Config = new(*spec.Config)
		if h.PinnedBundle != nil {
			spec.Config.Resolved = &h.PinnedBundle.Value
		} else if bundle := state.Bundles.Get(r, spec.Config.Bundle); bundle != nil {
			spec.Config.Resolved = &bundle.Spec
		} else {
			return rev, &MissingError{Ref: v1.Ref{Kind: v1.KindConfigBundle, Name: spec.Config.Bundle}}
		}
	}
	if err := resolveApp(r, spec, h); err != nil {
		return rev, err
	}
	rev.Hash = identity(&rev)
	return rev, nil
}

// Save stores a top-level owner as its next generation, and brings its history
// up to date. The caller passes its own copies of both; note describes a new
// revision, if this makes one.
func Save(d *state.Draft, owner v1.Owner, h *state.History, note string, now time.Time) error {
	return save(d, owner, h, origin{note: note}, now)
}

// origin is how an entry came about. The API adds the user who asked.
type origin struct {
	note, user string
	returnsTo  int64
	// always makes an entry even if the template stays as it is.
	always bool
}

// Repeat is Save for a rollback that leaves the template alone, which is an entry all the same.
func Repeat(d *state.Draft, owner v1.Owner, h *state.History, note string, now time.Time) error {
	return save(d, owner, h, origin{note: note, user: Itself, always: true}, now)
}

func save(d *state.Draft, owner v1.Owner, h *state.History, from origin, now time.Time) error {
	rev, err := resolve(d, &owner.SetSpec().Template, h)
	if err != nil {
		return err
	}
	h.Name = v1.RefOf(owner).String()
	h.Revisions = slices.Clone(h.Revisions)
	if len(h.Revisions) > 0 && h.Current().Hash == rev.Hash && !from.always {
		h.Current().Template, h.Current().Class = rev.Template, rev.Class
		if v1.ReleaseOf(owner) == nil {
			h.Current().Release = nil
		}
	} else {
		rev.Release = pendingRelease(d, owner, h, rev.Hash)
		rev.CreatedAt, rev.Note, rev.User, rev.ReturnsTo = now, from.note, from.user, from.returnsTo
		push(d, h, rev)
	}
	owner.SetGeneration(owner.GetGeneration() + 1)
	state.PutObject(d, owner)
	state.Histories.Put(d, state.Fit(d, h))
	return nil
}

func push(d *state.Draft, h *state.History, rev state.Revision) {
	if rev.Number = 1; len(h.Revisions) > 0 {
		rev.Number, rev.Changes = h.Current().Number+1, Changes(h.Current(), &rev)
	}
	same := slices.IndexFunc(h.Revisions, func(r state.Revision) bool { return r.Hash == rev.Hash })
	if same >= 0 {
		earlier := h.Revisions[same]
		rev.Completed, rev.Returning, rev.Reverts = earlier.Completed, earlier.Completed, earlier.Completed
		rev.ReturnsTo = cmp.Or(rev.ReturnsTo, earlier.Number)
	}
	h.Revisions, h.RolledBack = append(h.Revisions, rev), ""
	switch {
	case same >= 0:
		retire(d, h, same)
	case len(h.Revisions) > Kept && LastGood(h) == &h.Revisions[0]:
		retire(d, h, 1)
	case len(h.Revisions) > Kept:
		retire(d, h, 0)
	}
	state.Pasts.Delete(d, state.PastName(h, rev.Number-Listed))
}

// LastGood returns the newest revision that once ran everywhere, or nil.
func LastGood(h *state.History) *state.Revision {
	for i, rev := range slices.Backward(h.Revisions) {
		if rev.Completed {
			return &h.Revisions[i]
		}
	}
	return nil
}

// Itself is the author of an automatic rollback.
const Itself = "skein"

// Undo returns an owner to an earlier revision, as a new entry by a user, if that is known
// yet. Fields that belong to no revision stay as they are. A class or bundle that has changed
// since is pinned for this owner, not edited, since others may use it.
func Undo(d *state.Draft, owner v1.Owner, h *state.History, to *state.Revision, user string, now time.Time) error {
	spec, old := &owner.SetSpec().Template.Spec, to.Template.Spec
	value := KeepLive(&old, &h.Current().Template.Spec)
	*spec = effects.Take(*spec, old, v1.EffectReplace, v1.EffectInPlace)
	h.Restart, h.PinnedClass, h.PinnedBundle, h.RolledBack = to.Restart, nil, nil, ""

	spec.ProviderSpec = v1.ProviderSpec{Value: value}
	if to.Class != "" {
		spec.ProviderSpec = v1.ProviderSpec{ValueFrom: &v1.ProviderSource{MachineClass: v1.NameRef{Name: to.Class}}}
		if class := state.Classes.Get(d, to.Class); class == nil || Hash(class.Spec.ProviderSpec.Value) != Hash(value) {
			h.PinnedClass = &state.Pin[v1.Linode]{Name: to.Class, Value: *value}
		}
	}
	spec.App = pinApp(d, h, old.App)
	if old.Config != nil {
		spec.Config = new(*old.Config)
		spec.Config.Resolved = nil
		if bundle := state.Bundles.Get(d, old.Config.Bundle); bundle == nil || Hash(bundle.Spec) != Hash(old.Config.Resolved) {
			h.PinnedBundle = &state.Pin[v1.BundleSpec]{Name: old.Config.Bundle, Value: *old.Config.Resolved}
		}
	}
	return save(d, owner, h, origin{note: fmt.Sprintf("return to revision %d", to.Number), user: user, returnsTo: to.Number}, now)
}

// KeepLive returns an earlier template's instance, with the settings that belong
// to no revision taken from the current one. In another region it keeps its own NodeBalancers.
func KeepLive(earlier, now *v1.TemplateSpec) *v1.Linode {
	old, current := earlier.ProviderSpec.Value, now.ProviderSpec.Value
	value := &v1.Linode{Region: old.Region, LinodeSettings: withLive(old.LinodeSettings, current.LinodeSettings)}
	if cmp.Or(earlier.FailureDomain, old.Region) != cmp.Or(now.FailureDomain, current.Region) {
		value.NodeBalancers = old.NodeBalancers
	}
	for _, regions := range []map[string]v1.LinodeSettings{old.Regions, current.Regions} {
		for region := range regions {
			if value.Regions == nil {
				value.Regions = map[string]v1.LinodeSettings{}
			}
			value.Regions[region] = withLive(old.Regions[region], current.Regions[region])
		}
	}
	return value
}
