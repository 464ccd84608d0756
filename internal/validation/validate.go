package validation

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	k8s "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	maxName = 63
	// maxOwnerName leaves room for the suffixes of deployments, sets and machines.
	maxOwnerName = 40
	maxReplicas  = 100000
)

var (
	namePattern   = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`)
	fleetPattern  = regexp.MustCompile(`^[-a-z0-9*?^\[\]]{1,100}$`)
	digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
)

// Validate checks everything about a defaulted object that needs no live state.
func Validate(o v1.Object) field.ErrorList {
	r := new(report)
	r.metadata(o)
	spec := field.NewPath("spec")
	switch o := o.(type) {
	case v1.Owner:
		r.owner(spec, o)
	case *v1.MachineClass:
		r.class(spec, &o.Spec)
	case *v1.ConfigBundle:
		r.bundle(spec, &o.Spec)
	case *v1.Notifier:
		r.notifier(spec, &o.Spec)
	case *v1.ConfigRun:
		r.run(spec, &o.Spec)
	case *v1.Secret:
		for _, key := range sortedKeys(o.Data) {
			r.secretKey(field.NewPath("data").Key(key), key)
		}
	}
	return r.errs
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (r *report) metadata(o v1.Object) {
	at := field.NewPath("metadata")
	_, isOwner := o.(v1.Owner)
	_, isRun := o.(*v1.ConfigRun)
	_, isMachine := o.(*v1.Machine)
	switch {
	case isOwner:
		r.name(at.Child("name"), o.GetName(), maxOwnerName)
	case isRun && o.GetName() == "" && o.GetGenerateName() != "":
		r.name(at.Child("generateName"), o.GetGenerateName()+"x", maxName)
	case !isMachine: // Skein names machines.
		r.name(at.Child("name"), o.GetName(), maxName)
	}
	r.labels(at.Child("labels"), o.GetLabels())
	r.annotations(at.Child("annotations"), o.GetAnnotations())
}

func (r *report) name(at *field.Path, name string, limit int) {
	switch {
	case name == "":
		r.required(at, "give a name")
	case !namePattern.MatchString(name):
		r.invalid(at, "%s must be lower-case letters, digits and '-', and start and end with a letter or digit", quote(name))
	case len(name) > limit:
		r.invalid(at, "has %d characters; the most is %d", len(name), limit)
	}
}

// unique refuses a name that an earlier entry of its list has, and adds it to named.
func (r *report) unique(at *field.Path, what, name string, named map[string]bool) {
	if named[name] {
		r.invalid(at, "another %s is already named %s", what, quote(name))
	}
	named[name] = true
}

func (r *report) tooMany(at *field.Path, entries, most int) bool {
	if entries > most {
		r.invalid(at, "has %d entries; the most is %d", entries, most)
	}
	return entries > most
}

const keyRule = "a key is up to 63 letters, digits, '-', '_' and '.', starts and ends with a letter or digit, and may follow a prefix such as example.com/"

func (r *report) labels(at *field.Path, labels map[string]string) {
	for _, key := range sortedKeys(labels) {
		if r.full() {
			return
		}
		if len(k8s.IsQualifiedName(key)) > 0 {
			r.invalid(at.Key(key), keyRule)
		}
		if len(k8s.IsValidLabelValue(labels[key])) > 0 {
			r.invalid(at.Key(key), "%s must be up to 63 letters, digits, '-', '_' and '.', and start and end with a letter or digit", quote(labels[key]))
		}
	}
}

func (r *report) annotations(at *field.Path, annotations map[string]string) {
	for _, key := range sortedKeys(annotations) {
		if r.full() {
			return
		}
		if len(k8s.IsQualifiedName(strings.ToLower(key))) > 0 {
			r.invalid(at.Key(key), keyRule)
		}
	}
	if err := apivalidation.ValidateAnnotationsSize(annotations); err != nil {
		r.invalid(at, "%v", err)
	}
}

func (r *report) secretKey(at *field.Path, key string) {
	if len(k8s.IsConfigMapKey(key)) > 0 {
		r.invalid(at, "a Secret's key is 1 to 253 letters, digits, '-', '_' and '.'")
	}
}

func (r *report) bundle(at *field.Path, b *v1.BundleSpec) {
	if b.Engine == "" {
		r.required(at.Child("engine"), "write puppet, ansible or exec")
	} else {
		oneOf(r, at.Child("engine"), b.Engine, host.EnginePuppet, host.EngineAnsible, host.EngineExec)
	}
	if b.Path == "" && b.Digest == "" {
		r.required(at.Child("path"), "give the folder to pack, or the digest of an uploaded bundle")
	}
	r.digest(at.Child("digest"), b.Digest)
	if len(b.Setup) > 0 {
		r.command(at.Child("setup"), b.Setup)
	}
	if p := b.Puppet; p != nil {
		if b.Engine != host.EnginePuppet {
			r.forbidden(at.Child("puppet"), "needs engine: puppet")
		}
		r.inside(at.Child("puppet", "manifest"), p.Manifest)
		r.inside(at.Child("puppet", "hieraConfig"), p.HieraConfig)
		for dir := range strings.SplitSeq(p.ModulePath, ":") {
			r.inside(at.Child("puppet", "modulePath"), dir)
		}
	}
	if a := b.Ansible; a != nil {
		if b.Engine != host.EngineAnsible {
			r.forbidden(at.Child("ansible"), "needs engine: ansible")
		}
		r.inside(at.Child("ansible", "playbook"), a.Playbook)
	}
}

func (r *report) digest(at *field.Path, digest string) {
	if digest != "" && !digestPattern.MatchString(digest) {
		r.invalid(at, `must be "sha256:" and 64 lower-case hex digits`)
	}
}

func (r *report) inside(at *field.Path, name string) {
	if path.IsAbs(name) || climbs(name) || hasControl(name) {
		r.invalid(at, "%s must be a relative path that stays inside the bundle", quote(name))
	}
}

func climbs(name string) bool {
	clean := path.Clean(name)
	return clean == ".." || strings.HasPrefix(clean, "../")
}

func (r *report) run(at *field.Path, spec *v1.ConfigRunSpec) {
	oneOf(r, at.Child("target", "kind"), spec.Target.Kind, v1.KindMachinePool, v1.KindMachineDeployment, v1.KindMachineSet, v1.KindMachine)
	if spec.Target.Name == "" {
		r.required(at.Child("target", "name"), "name what to try the code on")
	}
	if b := spec.Bundle; b != nil {
		at := at.Child("bundle")
		switch {
		case b.Digest == "":
			r.required(at.Child("digest"), "upload the code first, as `skein dry-run --path` does")
		case b.Engine == "" && b.Setup == nil && b.Puppet == nil && b.Ansible == nil:
			r.digest(at.Child("digest"), b.Digest)
		default:
			r.bundle(at, b)
		}
	}
	r.facts(at.Child("facts"), spec.Facts)
	r.groups(at.Child("groups"), spec.Groups)
	r.between(at.Child("sample"), int(spec.Sample), 0, maxReplicas)
	r.notNegative(at.Child("timeout"), spec.Timeout)
}
