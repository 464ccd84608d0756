package auth

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Claim judges an object from a manifest, by the names in it. The answer for a
// name outside the scope is the same whether or not something has it.
func (s Scope) Claim(whole state.Reader, o v1.Object) field.ErrorList {
	if s == nil {
		return nil
	}
	ref, name := v1.RefOf(o), field.NewPath("metadata", "name")
	stored := state.Objects(ref.Kind).Get(whole, ref.Name)
	switch {
	case stored != nil && s.Shows(whole, stored):
	case !s.Matches(ref.Name) && ref.Kind != v1.KindConfigRun: // A dry run goes by its target.
		return field.ErrorList{field.Forbidden(name, fmt.Sprintf("%s is outside your scope, %s; choose a name that matches it", ref, s))}
	case stored != nil:
		return field.ErrorList{field.Forbidden(name, "that name is already in use; choose another")}
	}
	return s.references(o)
}

// references judges the names that need not exist yet, and so are looked up nowhere.
func (s Scope) references(o v1.Object) (errs field.ErrorList) {
	named := admit.KindOf(v1.RefOf(o).Kind).Fleets
	if named == nil {
		return nil
	}
	for _, f := range named(o) {
		if f.Pattern == "" {
			errs = append(errs, field.Forbidden(f.At, fmt.Sprintf("leaving this out means every fleet; list only fleets in your scope, such as %q", []string(s))))
		} else if !s.Covers(f.Pattern) {
			errs = append(errs, field.Forbidden(f.At, fmt.Sprintf("%s is outside your scope, %s; ask an admin to widen it", f.Pattern, s)))
		}
	}
	return errs
}

// Confine makes an edit on d for a scoped user. It is tried first where nothing
// else exists, so that it fails just as it would there. Then it is made on the
// whole state, where it must change nothing that is another's.
func (s Scope) Confine(d *state.Draft, edit func(*state.Draft) error) error {
	if s == nil {
		return edit(d)
	}
	if err := edit(d.Within(s.Shows)); err != nil {
		return err
	}
	return s.ConfineTried(d, edit)
}

// ConfineTried is Confine for an edit that has been tried where nothing else exists, and whose references depend on no state.
func (s Scope) ConfineTried(d *state.Draft, edit func(*state.Draft) error) error {
	if s == nil {
		return edit(d)
	}
	before, from := d.Fork(), len(d.Changes())
	if err := edit(d); err != nil {
		// If it passes without the others' objects, they are the cause.
		return cmp.Or(edit(before.Within(s.Shows)), refuse.Anonymize(err))
	}
	others := admit.UsersIn(before.Within(func(whole state.Reader, r state.Record) bool {
		_, isObject := r.(v1.Object)
		return !isObject || !s.Shows(whole, r)
	}))
	for _, c := range d.Changes()[from:] {
		o, isObject := c.Record().(v1.Object)
		if !isObject || c.Table == v1.KindEvent {
			continue
		}
		if c.Old != nil && !s.Shows(before, c.Old) || c.New != nil && !s.Shows(d, c.New) {
			return refuse.Forbidden("this would change an object outside your scope, %s; ask an admin to make the change", s)
		}
		if kinds.Of(c.Table).Shared() && others.Of(v1.RefOf(o)) != "" {
			return refuse.Forbidden("%s is also used outside your scope, %s; ask an admin to make the change", v1.RefOf(o), s)
		}
		if errs := s.references(o); len(errs) > 0 && o.GetDeletionTimestamp() == nil && c.New != nil { // An undo can bring one back.
			return refuse.Forbidden("%s", errs[0])
		}
	}
	return nil
}
