package validation

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/imageref"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var variablePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

const maxRunTime = v1.Duration(7 * 24 * time.Hour)

func defaultApp(o v1.Owner) {
	if release := v1.ReleaseOf(o); release != nil {
		OrElse(&release.Timeout, v1.Duration(10*time.Minute))
	}
	app := o.SetSpec().Template.Spec.App
	if app == nil {
		return
	}
	OrElse(&app.StopTimeout, v1.Duration(30*time.Second))
	if rollout := o.RolloutSpec(); rollout != nil {
		OrElse(&rollout.Strategy.RollingUpdate.MaxUnavailable, new(intstr.FromInt32(1)))
	}
}

// Variable says why an application cannot be given a variable, or is empty. It never quotes the value.
func Variable(name string, value []byte) string {
	switch {
	case !variablePattern.MatchString(name):
		return "a variable's name is letters, digits and '_', and does not start with a digit"
	case strings.HasPrefix(name, "SKEIN_"):
		return "names that start with SKEIN_ are Skein's own; choose another"
	case bytes.IndexByte(value, 0) >= 0:
		return "a variable cannot hold a NUL byte; encode the value, or write it to a file with config.secrets"
	case len(name)+1+len(value) > host.MaxVariableBytes:
		return "a variable must be under 128 KiB; write the value to a file with config.secrets"
	}
	return ""
}

func (r *Report) app(template *field.Path, spec *v1.TemplateSpec) {
	app, at := spec.App, template.Child("app")
	r.exactlyOne(at, "image and bundle", app.Image != "", app.Bundle != "")
	if _, err := imageref.Parse(app.Image); app.Image != "" && !r.Unreplaced(at.Child("image"), app.Image) && err != nil {
		r.Invalid(at.Child("image"), "%s is not an image's name, such as ghcr.io/acme/shop:1.4.2; the part before the tag is in lower case", quote(app.Image))
	}
	if app.Bundle != "" {
		r.Name(at.Child("bundle"), app.Bundle, MaxName)
	}
	if app.Bundle != "" || len(app.Command) > 0 {
		r.Command(at.Child("command"), app.Command)
	}
	if app.PullSecret != "" && app.Image == "" {
		r.Forbidden(at.Child("pullSecret"), "only an image is pulled; remove this")
	} else if app.PullSecret != "" {
		r.Name(at.Child("pullSecret"), app.PullSecret, MaxName)
	}
	if app.Digest != "" {
		r.Forbidden(at.Child("digest"), "Skein writes this field; remove it, and to pin an image write NAME@sha256:… as its name")
	}
	r.runTime(at.Child("stopTimeout"), app.StopTimeout)
	r.appPort(template, spec)
	r.variables(at, app)
	r.mounts(at.Child("mounts"), app.Mounts)
}

func (r *Report) appPort(template *field.Path, spec *v1.TemplateSpec) {
	app, at := spec.App, template.Child("app")
	if app.Port != 0 {
		r.Port(at.Child("port"), app.Port)
	} else if app.Health != "" {
		r.Required(at.Child("port"), "give the port on which health answers")
	}
	if app.Health != "" {
		r.urlPath(at.Child("health"), app.Health)
	}
	if i := slices.IndexFunc(spec.Readiness, func(c v1.Check) bool { return c.Name == host.AppCheck }); i >= 0 {
		r.Invalid(template.Child("readiness").Index(i).Child("name"), "the application's own check has this name; choose another")
	}
}

func (r *Report) variables(at *field.Path, app *v1.App) {
	for _, name := range sortedKeys(app.Env) {
		if why := Variable(name, []byte(app.Env[name])); why != "" {
			r.Invalid(at.Child("env").Key(name), "%s", why)
		} else if name == "PORT" && app.Port != 0 && app.Env[name] != strconv.Itoa(app.Port) {
			r.Invalid(at.Child("env").Key(name), "Skein sets PORT to app.port, which is %d; remove this", app.Port)
		}
	}
	for i, name := range AtMost(r, at.Child("envFrom"), app.EnvFrom, maxListed) {
		if r.Name(at.Child("envFrom").Index(i), name, MaxName); slices.Contains(app.EnvFrom[:i], name) {
			r.Invalid(at.Child("envFrom").Index(i), "%s is already listed", quote(name))
		}
	}
}

func (r *Report) mounts(at *field.Path, mounts []string) {
	for i, mount := range AtMost(r, at, mounts, maxListed) {
		switch at, clean := at.Index(i), path.Clean(mount); {
		case !path.IsAbs(mount) || strings.Contains(mount, ".."):
			r.Invalid(at, "%s must be an absolute path without .., such as /var/lib/shop", quote(mount))
		case len(mount) > maxMountPath || !mountPattern.MatchString(mount):
			r.Invalid(at, "must be up to %d letters, digits and any of / - _ . @ +; it has the same path inside a container", maxMountPath)
		case clean == "/" || slices.ContainsFunc(systemFolders, func(system string) bool { return under(system, clean) || system != "/run" && under(clean, system) }):
			r.Invalid(at, "%s belongs to the system or holds the agent's key; choose a folder of the application's own, such as /var/lib/shop", quote(mount))
		case slices.ContainsFunc(mounts[:i], func(other string) bool { return path.Clean(other) == clean }):
			r.Invalid(at, "%s is already listed", quote(mount))
		}
	}
}

func (r *Report) runTime(at *field.Path, d v1.Duration) {
	if r.Positive(at, d); d > maxRunTime {
		r.Invalid(at, "must be at most %s, not %s", maxRunTime, d)
	}
}

// preparation checks what comes before a fleet's change.
func (r *Report) preparation(at *field.Path, name string, spec *v1.MachineDeploymentSpec) {
	for i, other := range AtMost(r, at.Child("after"), spec.After, maxListed) {
		at := at.Child("after").Index(i)
		if r.Name(at, other, maxOwnerName); other == name {
			r.Invalid(at, "a fleet cannot wait for itself; name another, or remove this")
		}
	}
	if spec.Release == nil {
		return
	}
	at = at.Child("release")
	r.Command(at.Child("command"), spec.Release.Command)
	r.runTime(at.Child("timeout"), spec.Release.Timeout)
	if template := &spec.Template.Spec; template.App == nil && template.Config == nil {
		r.Forbidden(at, "the fleet has no code to run it with; add app or config to its template")
	}
}
