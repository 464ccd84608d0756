package simulation

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/api/auth"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// The first scope has the class, the bundle and the Secret too. The fleet api is in neither.
var (
	scopes      = []auth.Scope{{"web", "base", "site", "db"}, {"web", "base", "site", "db"}, {"web"}}
	outsideName = regexp.MustCompile(`\bapi\b`)
)

// inScope goes by the model's names, in which all that a fleet owns begins with the fleet's.
func (w *world) inScope(name string) bool {
	first, _, _ := strings.Cut(name, "-")
	return slices.Contains(w.scope, first)
}

func subjectOf(o v1.Object) string {
	if e, ok := o.(*v1.Event); ok {
		return e.InvolvedObject.Name
	}
	return o.GetName()
}

// uses lists the class, the bundle and the Secrets that a fleet's revisions name.
func uses(r state.Reader, o v1.Owner) []v1.Ref {
	template := &o.SetSpec().Template
	refs := []v1.Ref{{Kind: v1.KindMachineClass, Name: revision.ClassOf(template)}, {Kind: v1.KindConfigBundle, Name: revision.BundleOf(template)}}
	for _, rev := range state.HistoryOf(r, state.FleetOf(o)).Revisions {
		if c := rev.Template.Spec.Config; c != nil && len(c.Secrets) > 0 {
			refs = append(refs, v1.Ref{Kind: v1.KindSecret, Name: c.Secrets[0].Name})
		}
	}
	return slices.DeleteFunc(refs, func(ref v1.Ref) bool { return ref.Name == "" })
}

// asScoped makes an edit as the API does for a scoped user, and compares it with an admin's.
func (w *world) asScoped(d *state.Draft, r request, edit func(*state.Draft) error) error {
	w.checkShown(d)
	admins, from := d.Fork(), len(d.Changes())
	adminErr := edit(admins)
	var mistakes refuse.Mistakes
	needed := []string{r.about.Name}
	for i, o := range r.objects {
		mistakes.Add(i, w.scope.Claim(d, o)...)
		needed = append(needed, o.GetName())
	}
	var err error = mistakes
	if mistakes == nil {
		err = w.scope.Confine(d, edit)
	}
	for _, c := range d.Changes()[from:] {
		if o, ok := c.Record().(v1.Object); ok && err == nil && !w.inScope(subjectOf(o)) {
			w.breach("%s changed %s", r.what, v1.RefOf(o))
		}
	}
	// A refusal is right if the admin's edit changes another's fleet or what that uses, or needs something hidden.
	for _, fleet := range state.Fleets(admins) {
		for _, c := range admins.Changes() {
			if o, ok := c.Record().(v1.Object); ok && (state.FleetOf(o) == v1.RefOf(fleet) || slices.Contains(uses(admins, fleet), v1.RefOf(o))) {
				needed = append(needed, fleet.GetName())
			}
		}
		for _, used := range uses(admins, fleet) {
			if strings.HasPrefix(r.about.Name, fleet.GetName()) {
				needed = append(needed, used.Name)
			}
		}
	}
	switch allInside := count(needed, w.inScope) == len(needed); {
	case err == nil && (adminErr != nil || !w.inScope(r.about.Name) || len(admins.Changes()) != len(d.Changes())-from):
		w.breach("%s was accepted, and differs from an admin's (%v)", r.what, adminErr)
	case err != nil && adminErr == nil && allInside:
		w.breach("%s is wholly inside, and was refused: %v", r.what, err)
	case err != nil && outsideName.MatchString(err.Error()) && !outsideName.MatchString(r.about.Name):
		w.breach("a refusal names another's fleet: %v", err)
	case err != nil:
		w.narrate("the scoped user is refused")
	}
	return err
}

// checkShown lists every kind as the scoped user does, and returns what they see.
func (w *world) checkShown(d *state.Draft) (all []v1.Object) {
	within := d.Within(w.scope.Filter())
	for _, resource := range v1.Resources() {
		table := state.Objects(resource.Kind)
		shown := table.List(within)
		if want := slices.DeleteFunc(table.List(d), func(o v1.Object) bool { return !w.inScope(subjectOf(o)) }); !slices.Equal(shown, want) {
			w.breach("%d %s are shown, and %d are inside", len(shown), resource.Plural, len(want))
		}
		all = append(all, shown...)
	}
	return all
}

// checkNothingLeaks reads all that the scoped user sees, Events too.
func (w *world) checkNothingLeaks() {
	for _, o := range w.checkShown(w.store.Draft()) {
		if text, _ := json.Marshal(o); strings.Contains(string(text), "api") && outsideName.Match(text) {
			w.breach("this names another's fleet: %s", text)
		}
	}
}

func (w *world) breach(format string, args ...any) {
	w.fail("scope "+w.scope.String(), format, args...)
}
