package api

import (
	"maps"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// shown says what a role may see of each kind. The API does not serve a kind
// that is missing here. No function may change the object that it is given.
var shown = map[string]func(v1.Object, v1.Role) v1.Object{
	v1.KindMachinePool:       showOwner,
	v1.KindMachineDeployment: showOwner,
	v1.KindMachineSet:        showOwner,
	v1.KindMachineClass:      showClass,
	v1.KindSecret:            showSecret,
	v1.KindMachine:           showMachine,
	v1.KindConfigBundle:      showWhole,
	v1.KindConfigRun:         showWhole,
	v1.KindEvent:             showEvent,
	v1.KindNotifier:          showWhole, // Its URL and key are in Secrets.
	v1.KindSlot:              showWhole,
}

// redact takes out what this user may not read.
func (r *request) redact(o v1.Object) v1.Object { return shown[v1.RefOf(o).Kind](o, r.user.Role) }

func showWhole(o v1.Object, _ v1.Role) v1.Object { return o }

func showEvent(o v1.Object, _ v1.Role) v1.Object { return withoutCommand(o.(*v1.Event)) }

func showSecret(o v1.Object, _ v1.Role) v1.Object {
	secret := o.(*v1.Secret)
	return &v1.Secret{TypeMeta: secret.TypeMeta, ObjectMeta: secret.ObjectMeta, Status: secret.Status}
}

func showOwner(o v1.Object, role v1.Role) v1.Object {
	if role != v1.RoleViewer {
		return o
	}
	owner := state.CopyOwner(o.(v1.Owner))
	spec := &owner.SetSpec().Template.Spec
	spec.Readiness = hideHeaders(spec.Readiness)
	return withoutUserData(owner, &spec.ProviderSpec)
}

func showMachine(o v1.Object, role v1.Role) v1.Object {
	if role != v1.RoleViewer {
		return o
	}
	m := new(*o.(*v1.Machine))
	m.Spec.Readiness = hideHeaders(m.Spec.Readiness)
	return withoutUserData(m, &m.Spec.ProviderSpec)
}

func showClass(o v1.Object, role v1.Role) v1.Object {
	if role != v1.RoleViewer {
		return o
	}
	class := new(*o.(*v1.MachineClass))
	return withoutUserData(class, &class.Spec.ProviderSpec)
}

// withoutUserData edits a shallow copy of an object, and the provider in it.
func withoutUserData(o v1.Object, provider *v1.ProviderSpec) v1.Object {
	annotations := maps.Clone(o.GetAnnotations())
	delete(annotations, admit.LastApplied)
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
		for name := range *check.HTTP.Headers {
			hidden[name] = revision.Hidden
		}
		checks[i].HTTP = new(*check.HTTP)
		checks[i].HTTP.Headers = &hidden
	}
	return checks
}

// withoutHeaderValues is for every role, as with user data: plans and histories get pasted where anyone reads them.
func withoutHeaderValues(changes []v1.FieldChange) []v1.FieldChange {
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
