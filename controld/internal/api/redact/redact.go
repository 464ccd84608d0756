// Package redact keeps secrets from those who may not read them: in objects, plans and
// the audit trail. It never changes an object that it is given.
package redact

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Nothing shows all of an object.
func Nothing(o v1.Object, _ v1.Role) v1.Object { return o }

// Secret hides the values from everyone.
func Secret(o v1.Object, _ v1.Role) v1.Object {
	secret := o.(*v1.Secret)
	return &v1.Secret{TypeMeta: secret.TypeMeta, ObjectMeta: secret.ObjectMeta, Status: secret.Status}
}

// Owner hides a template's user data and headers from viewers.
func Owner(o v1.Object, role v1.Role) v1.Object {
	if role != v1.RoleViewer {
		return o
	}
	owner := state.CopyOwner(o.(v1.Owner))
	spec := &owner.SetSpec().Template.Spec
	spec.Readiness = hideHeaders(spec.Readiness)
	return withoutUserData(owner, &spec.ProviderSpec)
}

// Machine hides a machine's user data and headers from viewers.
func Machine(o v1.Object, role v1.Role) v1.Object {
	if role != v1.RoleViewer {
		return o
	}
	m := new(*o.(*v1.Machine))
	m.Spec.Readiness = hideHeaders(m.Spec.Readiness)
	return withoutUserData(m, &m.Spec.ProviderSpec)
}

// Class hides a class's user data from viewers.
func Class(o v1.Object, role v1.Role) v1.Object {
	if role != v1.RoleViewer {
		return o
	}
	class := new(*o.(*v1.MachineClass))
	return withoutUserData(class, &class.Spec.ProviderSpec)
}

// withoutUserData edits a shallow copy of an object, and the provider in it.
func withoutUserData(o v1.Object, provider *v1.ProviderSpec) v1.Object {
	annotations := maps.Clone(o.GetAnnotations())
	delete(annotations, validation.LastApplied)
	o.SetAnnotations(annotations)
	if provider.Value != nil {
		value := new(*provider.Value)
		value.LinodeSettings, value.Regions = hideUserData(value.LinodeSettings), maps.Clone(value.Regions)
		for region, settings := range value.Regions {
			value.Regions[region] = hideUserData(settings)
		}
		provider.Value = value
	}
	return o
}

func hideUserData(s v1.LinodeSettings) v1.LinodeSettings {
	if s.UserData != "" {
		s.UserData = revision.Hidden
	}
	return s
}

// hideHeaders returns checks whose headers have only their names, since any of them can hold a credential.
func hideHeaders(checks []v1.Check) []v1.Check {
	checks = slices.Clone(checks)
	for i, check := range checks {
		if check.HTTP == nil || check.HTTP.Headers == nil {
			continue
		}
		hidden := v1.Headers{}
		for name := range check.HTTP.Headers {
			hidden[name] = revision.Hidden
		}
		checks[i].HTTP = new(*check.HTTP)
		checks[i].HTTP.Headers = hidden
	}
	return checks
}

// HeaderValues hides them in a list of changes. That is for every role, as with user data: plans and histories get pasted where anyone reads them.
func HeaderValues(changes []v1.FieldChange) []v1.FieldChange {
	changes = slices.Clone(changes)
	for i := range changes {
		for _, value := range []*string{&changes[i].Old, &changes[i].New} {
			if *value != "" && strings.Contains(changes[i].Path, ".http.headers.") {
				*value = revision.Hidden
			}
		}
	}
	return changes
}

// inlineCommand is how format 2 stores an exec's command: in the message, up to the last place where its machines may begin.
var inlineCommand = regexp.MustCompile(`^(\S+ ran exec) \[(?:.*( on \d+ machines?: )|.*)`)

// Event hides the command of an exec, which only an Event that was stored in format 2 has.
func Event(o v1.Object, _ v1.Role) v1.Object {
	e := new(*o.(*v1.Event))
	if e.Command = ""; e.User != "" {
		e.Message = inlineCommand.ReplaceAllString(e.Message, "$1$2")
	}
	return e
}
