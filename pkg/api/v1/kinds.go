// Package v1 holds the types of the skein.dev/v1 API.
//
// Field comments are the source of the OpenAPI document and of the manifest
// reference, so they are written for operators.
package v1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skein-fleet/skein/pkg/api/host"
)

// The API's group and version.
const (
	Group      = "skein.dev"
	Version    = "v1"
	APIVersion = Group + "/" + Version
)

// The kinds.
const (
	KindMachinePool       = "MachinePool"
	KindMachineDeployment = "MachineDeployment"
	KindMachineSet        = "MachineSet"
	KindMachine           = "Machine"
	KindMachineClass      = "MachineClass"
	KindConfigBundle      = "ConfigBundle"
	KindSecret            = "Secret"
	KindConfigRun         = "ConfigRun"
	KindEvent             = "Event"
	KindSlot              = "Slot"
	KindNotifier          = "Notifier"
	KindJob               = "Job"
)

// Labels and annotations that have a meaning to Skein.
const (
	LabelPool       = "skein.dev/pool"
	LabelDeployment = "skein.dev/deployment"
	LabelSet        = "skein.dev/set"
	LabelSlot       = "skein.dev/slot"

	// A machine's delete waits while it has an annotation with one of these prefixes.
	PreDrainHookPrefix     = "pre-drain.hook.skein.dev/"
	PreTerminateHookPrefix = "pre-terminate.hook.skein.dev/"
)

// Limits on what the API accepts.
const (
	MaxObjectBytes  = 1 << 20
	MaxApplyBytes   = 16 << 20
	MaxApplyObjects = 5000
	MaxNesting      = 100
)

// Types shared with the agent.
type (
	// Duration is [host.Duration].
	Duration = host.Duration
	// Check is [host.Check].
	Check = host.Check
	// HTTPCheck is [host.HTTPCheck].
	HTTPCheck = host.HTTPCheck
	// Headers is [host.Headers].
	Headers = host.Headers
	// Port is [host.Port].
	Port = host.Port
	// Step is [host.Step].
	Step = host.Step
	// BundleSpec is [host.BundleSpec].
	BundleSpec = host.BundleSpec
	// Result is [host.Result].
	Result = host.Result
	// Change is [host.Change].
	Change = host.Change
	// Discovery is [host.Discovery].
	Discovery = host.Discovery
)

// Object is a pointer to a value of any kind.
type Object interface {
	metav1.Object
	GetObjectKind() schema.ObjectKind
}

// List is the answer to a list request.
type List[T Object] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []T `json:"items"`
}

// Ref names an object.
type Ref struct {
	// Kind is the object's kind.
	Kind string `json:"kind"`
	// Name is the object's name.
	Name string `json:"name"`
}

// String gives the form that the skein command takes, such as "machineset/web".
func (r Ref) String() string { return strings.ToLower(r.Kind) + "/" + r.Name }

// RefOf names o.
func RefOf(o Object) Ref {
	return Ref{Kind: o.GetObjectKind().GroupVersionKind().Kind, Name: o.GetName()}
}

// Resource describes how a kind is served.
type Resource struct {
	Kind       string
	Plural     string
	ShortNames []string
	// Declared kinds are the ones that operators write in manifests.
	Declared bool
	// Owner kinds hold machines, and implement Owner.
	Owner bool
	// Label is the label that names an owner of this kind on all that is below it.
	Label string
	// Owned kinds can belong to a fleet of another name.
	Owned bool
	// Writes lists the verbs that change an object of the kind.
	Writes []string
	// Level is the lowest ClusterStatus.Level at which the kind exists. Zero means any.
	Level int

	empty func() Object
}

func empty[S any, T interface {
	*S
	Object
}]() Object {
	return T(new(S))
}

var everyWrite = []string{"create", "update", "patch", "delete"}

// A kind's name is also that of its Go type.
var resources = []Resource{
	{Kind: KindMachinePool, Plural: "machinepools", ShortNames: []string{"mp", "pool", "pools"}, Declared: true, Writes: everyWrite, Owner: true, Label: LabelPool, empty: empty[MachinePool]},
	{Kind: KindMachineDeployment, Plural: "machinedeployments", ShortNames: []string{"md", "deployment", "deployments"}, Declared: true, Writes: everyWrite, Owner: true, Label: LabelDeployment, Owned: true, empty: empty[MachineDeployment]},
	{Kind: KindMachineSet, Plural: "machinesets", ShortNames: []string{"ms", "set", "sets"}, Declared: true, Writes: everyWrite, Owner: true, Label: LabelSet, Owned: true, empty: empty[MachineSet]},
	{Kind: KindMachine, Plural: "machines", ShortNames: []string{"ma", "m"}, Writes: []string{"update", "patch", "delete"}, Owned: true, empty: empty[Machine]},
	{Kind: KindMachineClass, Plural: "machineclasses", ShortNames: []string{"mc", "class", "classes"}, Declared: true, Writes: everyWrite, empty: empty[MachineClass]},
	{Kind: KindConfigBundle, Plural: "configbundles", ShortNames: []string{"cb", "bundle", "bundles"}, Declared: true, Writes: everyWrite, empty: empty[ConfigBundle]},
	{Kind: KindSecret, Plural: "secrets", Declared: true, Writes: everyWrite, empty: empty[Secret]},
	{Kind: KindConfigRun, Plural: "configruns", ShortNames: []string{"cr", "run", "runs"}, Writes: []string{"create", "delete"}, Owned: true, empty: empty[ConfigRun]},
	{Kind: KindEvent, Plural: "events", ShortNames: []string{"ev"}, empty: empty[Event]},
	{Kind: KindSlot, Plural: "slots", Writes: []string{"delete"}, Owned: true, Level: 2, empty: empty[Slot]},
	{Kind: KindNotifier, Plural: "notifiers", Declared: true, Writes: everyWrite, Level: 2, empty: empty[Notifier]},
	{Kind: KindJob, Plural: "jobs", Declared: true, Writes: everyWrite, Level: 3, empty: empty[Job]},
}

// Resources lists every kind.
func Resources() []Resource { return append([]Resource(nil), resources...) }

// FindResource looks a kind up by its singular, plural or short name, in any case.
func FindResource(name string) (Resource, bool) {
	for _, r := range resources {
		if strings.EqualFold(name, r.Kind) || strings.EqualFold(name, r.Plural) {
			return r, true
		}
		for _, short := range r.ShortNames {
			if strings.EqualFold(name, short) {
				return r, true
			}
		}
	}
	return Resource{}, false
}

// New returns an empty object with its apiVersion and kind set.
func (r Resource) New() Object {
	o := r.empty()
	o.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{Group: Group, Version: Version, Kind: r.Kind})
	return o
}

// TypeOf returns the apiVersion and kind fields for a kind.
func TypeOf(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: APIVersion, Kind: kind} }
