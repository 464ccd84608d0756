package validation

import (
	"maps"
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
	// MaxName is the length of the longest name.
	MaxName = 63
	// maxOwnerName leaves room for the suffixes of deployments, sets and machines.
	maxOwnerName = 40
	maxReplicas  = 100000
)

var namePattern = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`)

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// Metadata checks any object's name, labels and annotations.
func (r *Report) Metadata(o v1.Object) {
	at := field.NewPath("metadata")
	_, isOwner := o.(v1.Owner)
	_, isRun := o.(*v1.ConfigRun)
	_, isMachine := o.(*v1.Machine)
	switch {
	case isOwner:
		r.Name(at.Child("name"), o.GetName(), maxOwnerName)
	case isRun && o.GetName() == "" && o.GetGenerateName() != "":
		r.Name(at.Child("generateName"), o.GetGenerateName()+"x", MaxName)
	case !isMachine: // Skein names machines.
		r.Name(at.Child("name"), o.GetName(), MaxName)
	}
	r.labels(at.Child("labels"), o.GetLabels())
	r.annotations(at.Child("annotations"), o.GetAnnotations())
}

// Name checks the name of an object, or of an entry in a list.
func (r *Report) Name(at *field.Path, name string, limit int) {
	switch {
	case name == "":
		r.Required(at, "give a name")
	case r.Unreplaced(at, name):
	case !namePattern.MatchString(name):
		r.Invalid(at, "%s must be lower-case letters, digits and '-', and start and end with a letter or digit", quote(name))
	case len(name) > limit:
		r.Invalid(at, "has %d characters; the most is %d", len(name), limit)
	}
}

// unique refuses a name that an earlier entry of its list has, and adds it to named.
func (r *Report) unique(at *field.Path, what, name string, named map[string]bool) {
	if named[name] {
		r.Invalid(at, "another %s is already named %s", what, quote(name))
	}
	named[name] = true
}

// TooMany reports a list that is too long, and returns whether it is.
func (r *Report) TooMany(at *field.Path, entries, most int) bool {
	if entries > most {
		r.Invalid(at, "has %d entries; the most is %d", entries, most)
	}
	return entries > most
}

// AtMost returns a list for its entries to be checked, or reports that it is too long and returns none.
func AtMost[T any](r *Report, at *field.Path, list []T, most int) []T {
	if r.TooMany(at, len(list), most) {
		return nil
	}
	return list
}

const keyRule = "a key is up to 63 letters, digits, '-', '_' and '.', starts and ends with a letter or digit, and may follow a prefix such as example.com/"

func (r *Report) labels(at *field.Path, labels map[string]string) {
	for _, key := range sortedKeys(labels) {
		if r.full() {
			return
		}
		if len(k8s.IsQualifiedName(key)) > 0 {
			r.Invalid(at.Key(key), keyRule)
		}
		if len(k8s.IsValidLabelValue(labels[key])) > 0 {
			r.Invalid(at.Key(key), "%s must be up to 63 letters, digits, '-', '_' and '.', and start and end with a letter or digit", quote(labels[key]))
		}
	}
}

func (r *Report) annotations(at *field.Path, annotations map[string]string) {
	for _, key := range sortedKeys(annotations) {
		if r.full() {
			return
		}
		if len(k8s.IsQualifiedName(strings.ToLower(key))) > 0 {
			r.Invalid(at.Key(key), keyRule)
		}
	}
	if err := apivalidation.ValidateAnnotationsSize(annotations); err != nil {
		r.Invalid(at, "%v", err)
	}
}

// SecretKey checks the name of a Secret's key.
func (r *Report) SecretKey(at *field.Path, key string) {
	if len(k8s.IsConfigMapKey(key)) > 0 {
		r.Invalid(at, "a Secret's key is 1 to 253 letters, digits, '-', '_' and '.'")
	}
}

// Run checks a dry run's spec.
func (r *Report) Run(at *field.Path, spec *v1.ConfigRunSpec) {
	OneOf(r, at.Child("target", "kind"), spec.Target.Kind, v1.KindMachinePool, v1.KindMachineDeployment, v1.KindMachineSet, v1.KindMachine)
	if spec.Target.Name == "" {
		r.Required(at.Child("target", "name"), "name what to try the code on")
	}
	if b := spec.Bundle; b != nil {
		at := at.Child("bundle")
		switch {
		case b.Engine == host.EngineFiles:
			r.Invalid(at.Child("engine"), "a bundle of files has nothing to dry-run; write puppet, ansible or exec")
		case b.Digest == "":
			r.Required(at.Child("digest"), "upload the code first, as `skein dry-run --path` does")
		case b.Engine == "" && b.Include == nil && b.Setup == nil && b.Puppet == nil && b.Ansible == nil:
			r.digest(at.Child("digest"), b.Digest)
		default:
			r.Bundle(at, b)
		}
	}
	r.facts(at.Child("facts"), spec.Facts)
	r.groups(at.Child("groups"), spec.Groups)
	r.Between(at.Child("sample"), int(spec.Sample), 0, maxReplicas)
	r.notNegative(at.Child("timeout"), spec.Timeout)
}

// SecretValue checks a reference to a value in a Secret.
func (r *Report) SecretValue(at *field.Path, v v1.SecretValue) {
	if v.Secret == (v1.SecretKey{}) {
		r.Required(at, "put the value in a Secret, and write {secret: {name: NAME, key: KEY}}")
		return
	}
	r.Name(at.Child("secret", "name"), v.Secret.Name, MaxName)
	r.SecretKey(at.Child("secret", "key"), v.Secret.Key)
}
