package admit

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/members"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/internal/validation"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var appPath = templatePath.Child("app")

// FleetImage is an image as one fleet names it.
type FleetImage struct {
	Fleet v1.Ref
	Image string
}

// Lookup is a question for a registry.
type Lookup struct {
	FleetImage
	// Item is the position of the fleet in the request.
	Item       int
	PullSecret string
	Login      *agentproto.Login
	// Had is the digest that the fleet has for this very image, if any.
	Had string
}

// Unresolved is the error of an apply that is sound, but for the digests that Env lacks.
type Unresolved []Lookup

func (u Unresolved) Error() string {
	return fmt.Sprintf("the image of %s has not been looked up; try again", u[0].Fleet)
}

// pinImage has a fleet run what its image's name means now, and reports whether that has changed.
// An edit that leaves the name alone, such as a scale, asks no registry.
func (a *application) pinImage(i int, o v1.Owner) (changed bool) {
	app, ref := o.SetSpec().Template.Spec.App, v1.RefOf(o)
	if app == nil || app.Image == "" || len(o.GetOwnerReferences()) > 0 {
		return false
	}
	lookup, h := Lookup{FleetImage: FleetImage{ref, app.Image}, Item: i, PullSecret: app.PullSecret, Login: orders.Login(a.d, app)}, historyCopy(a.d, ref)
	if h.Image != nil && h.Image.Name == app.Image {
		lookup.Had = h.Image.Value
	}
	if lookup.Had != "" && a.mode == Edit {
		return false
	}
	digest, resolved := a.Digests[lookup.FleetImage]
	if !resolved {
		a.unresolved, digest = append(a.unresolved, lookup), cmp.Or(lookup.Had, "unresolved")
	}
	a.images[ref] = &state.Pin[string]{Name: app.Image, Value: digest}
	return digest != lookup.Had
}

// checkApp judges what a resolved template's application refers to.
func (a *application) checkApp(i int, spec *v1.TemplateSpec) {
	if c := spec.Config; c != nil && c.Resolved.Engine == host.EngineFiles {
		a.errs.Add(i, field.Invalid(templatePath.Child("config", "bundle"), c.Bundle, "configbundle/"+c.Bundle+" has the engine files, which runs nothing; name it under app.bundle, or give it another engine"))
	}
	if spec.App == nil {
		return
	}
	if bundle := state.Bundles.Get(a.d, spec.App.Bundle); bundle != nil && bundle.Spec.Digest == spec.App.Digest && bundle.Spec.Engine != host.EngineFiles {
		a.errs.Add(i, field.Invalid(appPath.Child("bundle"), bundle.Name, fmt.Sprintf("%s has the engine %s, and an application's needs files; change that, or name it under config.bundle", v1.RefOf(bundle), bundle.Spec.Engine)))
	}
	if name := spec.App.PullSecret; name != "" {
		at, secret := appPath.Child("pullSecret"), state.Secrets.Get(a.d, name)
		if a.errs.Add(i, missing(a.d, at, v1.Ref{Kind: v1.KindSecret, Name: name})); secret != nil && (secret.Data[host.PullUsername] == nil || secret.Data[host.PullPassword] == nil) {
			a.errs.Add(i, field.Invalid(at, name, fmt.Sprintf("%s needs the keys username and password; it has %v", v1.RefOf(secret), secret.Status.Keys)))
		}
	}
}

// unfitVariable says why a Secret's keys cannot all become variables, or is empty.
func unfitVariable(secret *v1.Secret) (key, why string) {
	for _, key := range secret.Status.Keys {
		if why := validation.Variable(key, secret.Data[key]); why != "" {
			return key, why
		}
	}
	return "", ""
}

// missingVariables refuses a Secret under envFrom that does not exist, or that has a key which cannot be a variable.
func missingVariables(r state.Reader, at *field.Path, name string) *field.Error {
	secret := state.Secrets.Get(r, name)
	if secret == nil {
		return missing(r, at, v1.Ref{Kind: v1.KindSecret, Name: name})
	}
	if key, why := unfitVariable(secret); why != "" {
		return field.Invalid(at, name, fmt.Sprintf("the key %q of %s cannot be a variable: %s", key, v1.RefOf(secret), why))
	}
	return nil
}

// checkVariables refuses new values that an application which takes the whole Secret could not be given.
func (a *application) checkVariables(i int, secret *v1.Secret, users *Users) {
	key, why := unfitVariable(secret)
	if why == "" {
		return
	}
	if user := users.ofKey(v1.RefOf(secret), func(key string) bool { return key == "" }); user != "" {
		const unfit = "%s takes each key of this Secret as a variable, and %s"
		a.errs.AddShared(i, field.Forbidden(field.NewPath("data").Key(key), fmt.Sprintf(unfit, user, why)), fmt.Sprintf(unfit, refuse.Unnamed, why))
	}
}

// checkAfter refuses a change that would wait for a fleet that does not exist, or for itself.
func (a *application) checkAfter(i int, written v1.Object) {
	o := written.(v1.Owner)
	var had []string
	if old, ok := a.Before[i].(v1.Owner); ok {
		had = v1.AfterOf(old)
	}
	for j, name := range v1.AfterOf(o) {
		at := specPath.Child("after").Index(j)
		if slices.Contains(had, name) && a.mode == Edit { // A fleet can be scaled after one that it names has gone.
			continue
		}
		if a.errs.Add(i, missingFleet(a.d, at, name)); leadsTo(a.d, name, o.GetName(), map[string]bool{}) {
			a.errs.Add(i, field.Invalid(at, name, fmt.Sprintf("%s waits for %s in turn, so neither could change; remove one of them from after", name, o.GetName())))
		}
	}
}

func leadsTo(r state.Reader, from, to string, visited map[string]bool) bool {
	if from == to || visited[from] {
		return from == to
	}
	visited[from] = true
	return slices.ContainsFunc(members.Named(r, from), func(o v1.Owner) bool {
		return slices.ContainsFunc(v1.AfterOf(o), func(next string) bool { return leadsTo(r, next, to, visited) })
	})
}

// missingFleet refuses a name that no fleet has, or that several have.
func missingFleet(r state.Reader, at *field.Path, name string) *field.Error {
	switch named := members.Named(r, name); len(named) {
	case 0:
		return field.Invalid(at, name, fmt.Sprintf("no fleet is named %s%s; apply it first, or in the same apply", name, text.Suggest(name, each.Map(state.Fleets(r), v1.Owner.GetName))))
	case 1:
		return nil
	default:
		return field.Invalid(at, name, fmt.Sprintf("both %s and %s have this name; rename one", v1.RefOf(named[0]), v1.RefOf(named[1])))
	}
}
