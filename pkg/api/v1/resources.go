package v1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MachineClass is a providerSpec that several owners share. Editing it rolls them.
type MachineClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	// Spec is the wanted state.
	Spec MachineClassSpec `json:"spec"`
}

// MachineClassSpec describes an instance.
type MachineClassSpec struct {
	// ProviderSpec describes the instance, under value.
	ProviderSpec ProviderSpec `json:"providerSpec,omitzero"`
	// ProviderConfig is the former name of providerSpec. It is accepted with a warning.
	ProviderConfig *ProviderSpec `json:"providerConfig,omitempty"`
}

// ConfigBundle is a packed folder of Puppet, Ansible or other configuration code.
type ConfigBundle struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	// Spec is the code and how to run it.
	Spec BundleSpec `json:"spec"`
}

// Secret holds files for machines. Nobody can read its values back.
type Secret struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	// Data maps keys to base64 values.
	Data map[string][]byte `json:"data,omitempty"`
	// StringData maps keys to plain values. It is merged over data.
	StringData map[string]string `json:"stringData,omitempty"`
	// Status is what may be read back. Skein writes it.
	Status SecretStatus `json:"status,omitzero"`
}

// SecretStatus is what may be read of a Secret.
type SecretStatus struct {
	// Keys lists the keys that it holds.
	Keys []string `json:"keys,omitempty"`
}

// ConfigRun is one dry run over the machines of an owner.
type ConfigRun struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	// Spec says what to try. It cannot be changed.
	Spec ConfigRunSpec `json:"spec"`
	// Status holds the answers. Skein writes it.
	Status ConfigRunStatus `json:"status,omitzero"`
}

// ConfigRunSpec says what a dry run tries.
type ConfigRunSpec struct {
	// Target is a pool, deployment, set or machine.
	Target Ref `json:"target"`
	// Bundle is the code to try. Left out, it is the target's current bundle; with only a digest, that code under the current bundle's settings.
	Bundle *BundleSpec `json:"bundle,omitempty"`
	// Facts replace the target's current facts.
	Facts map[string]string `json:"facts,omitempty"`
	// Groups replace the target's current Ansible groups.
	Groups []string `json:"groups,omitzero" level:"2"`
	// Sample asks only this many machines.
	Sample int32 `json:"sample,omitempty"`
	// Diff has each agent keep values and diffs for a while, to be fetched from it.
	Diff bool `json:"diff,omitempty"`
	// Timeout bounds the run on one machine. Default: the target's config.timeout.
	Timeout Duration `json:"timeout,omitempty"`
}

// ConfigRunStatus holds the answers to a dry run.
type ConfigRunStatus struct {
	// Total is the number of machines asked.
	Total int32 `json:"total"`
	// Pending lists the machines that have yet to answer, sorted.
	Pending []string `json:"pending,omitempty"`
	// Groups gathers machines with equal results, odd ones first.
	Groups []ResultGroup `json:"groups,omitempty"`
	// Deadline is when machines that have not answered count as unreachable.
	Deadline metav1.MicroTime `json:"deadline,omitzero"`
	// CompletedAt is set once every machine has a result.
	CompletedAt *metav1.Time `json:"completedAt,omitempty"`
}

// ResultGroup is a result and the machines that gave it.
type ResultGroup struct {
	Result `json:",inline"`
	// Machines lists them, sorted.
	Machines []string `json:"machines"`
}

// Event records something that happened. Names sort in the order of occurrence.
type Event struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	// Type is Normal or Warning.
	Type string `json:"type"`
	// Reason is one word for what happened.
	Reason string `json:"reason"`
	// Message gives the particulars.
	Message string `json:"message"`
	// InvolvedObject is what it happened to.
	InvolvedObject Ref `json:"involvedObject"`
	// User is who did it. Only audit events have one.
	User string `json:"user,omitempty"`
	// Fleet is the top-level owner that the object belonged to, if it is of a kind that can have one.
	Fleet Ref `json:"fleet,omitzero" level:"2"`
	// Ends is the reason of the trouble whose end this records.
	Ends string `json:"ends,omitempty" level:"3"`
	// Command is what an exec ran. Only an admin's audit shows it.
	Command string `json:"command,omitempty" level:"3"`
	// FirstTimestamp is when it happened, as Kubernetes names that. It is served, and not stored.
	FirstTimestamp *metav1.Time `json:"firstTimestamp,omitempty" level:"3"`
	// LastTimestamp is the same, since each occurrence is an Event of its own.
	LastTimestamp *metav1.Time `json:"lastTimestamp,omitempty" level:"3"`
	// EventTime is the same again.
	EventTime *metav1.MicroTime `json:"eventTime,omitempty" level:"3"`
	// Count is always 1 as it is served.
	Count int32 `json:"count,omitempty" level:"3"`
}

// Concerns reports whether it happened to an object or, if that is a fleet, to anything that the fleet owns or once owned.
func (e *Event) Concerns(o Ref) bool {
	is := func(r Ref) bool { return r.Name == o.Name && strings.EqualFold(r.Kind, o.Kind) }
	return is(e.InvolvedObject) || is(e.Fleet)
}

// The types of Event.
const (
	EventNormal  = "Normal"
	EventWarning = "Warning"
)
