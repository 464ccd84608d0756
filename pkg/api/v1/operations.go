package v1

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ApplyRequest writes several objects, all or none.
type ApplyRequest struct {
	Items []json.RawMessage `json:"items"`
	// MaxDeletes refuses a change that deletes or replaces more machines.
	MaxDeletes *int `json:"maxDeletes,omitempty"`
	// Message is kept with each revision that the apply makes. It is no part of them, and has at most 4096 bytes.
	Message string `json:"message,omitempty" level:"2"`
	// Prune is a label selector. What matches it and is not among the items is deleted.
	Prune string `json:"prune,omitempty" level:"2"`
}

// Pruned is an object that an apply deletes, or would, because its items lack it.
type Pruned struct {
	Ref `json:",inline"`
	// Machines are those that go with it, each through its drain.
	Machines []string `json:"machines,omitempty"`
	// UsedBy, if set, names what still needs it. It then stays, for a later apply to prune.
	UsedBy string `json:"usedBy,omitempty"`
	// After names the new fleets that must serve before this one is deleted.
	After []Ref `json:"after,omitempty" level:"3"`
}

// ApplyResult is what an apply did.
type ApplyResult struct {
	Items []Applied `json:"items"`
	// Owners lists the applied owners, and the users of applied classes and bundles.
	Owners []OwnerGeneration `json:"owners,omitempty"`
	Pruned []Pruned          `json:"pruned,omitempty" level:"2"`
}

// Applied is what an apply did, or would do, to one object.
type Applied struct {
	Ref `json:",inline"`
	// Action is created, configured or unchanged.
	Action string `json:"action"`
	// Fields is the difference from the live object. Only a plan fills it.
	Fields []FieldChange `json:"fields,omitempty"`
}

// The values of Applied.Action.
const (
	Created    = "created"
	Configured = "configured"
	Unchanged  = "unchanged"
)

// OwnerGeneration is the generation whose status will reflect a change.
type OwnerGeneration struct {
	Ref        `json:",inline"`
	Generation int64 `json:"generation"`
	// Revision is the number of the revision that the change asks for.
	Revision int64 `json:"revision,omitempty"`
	// Release is the attempt of that revision's release command which it waits for, if any.
	Release int32 `json:"release,omitempty" level:"3"`
}

// FieldChange is one changed field. Old or New is empty if the field is absent.
// User data and Secret values are never shown.
type FieldChange struct {
	Path string `json:"path"`
	Old  string `json:"old,omitempty"`
	New  string `json:"new,omitempty"`
	// Effect is one of the Effect constants, or empty for a field that is not part of a template.
	Effect string `json:"effect,omitempty"`
}

// What a change to a template field does.
const (
	EffectReplace = "replaces machines"
	EffectInPlace = "moves machines in place"
	EffectLive    = "reaches every machine"
	EffectNewOnly = "new machines only"
)

// Plan is what an apply would do.
type Plan struct {
	Items  []Applied   `json:"items"`
	Owners []OwnerPlan `json:"owners,omitempty"`
	Pruned []Pruned    `json:"pruned,omitempty" level:"2"`
	// EffectID is for the apply's option ifEffect, as in an Effect.
	EffectID string `json:"effectID,omitempty" level:"3"`
}

// OwnerPlan is what an apply would do to the machines of one top-level owner,
// if nothing fails and no further order is given.
type OwnerPlan struct {
	Ref `json:",inline"`
	// Create counts machines made beyond those that replace others.
	Create  int      `json:"create"`
	Replace []string `json:"replace,omitempty"`
	InPlace []string `json:"inPlace,omitempty"`
	Delete  []string `json:"delete,omitempty"`
	// Causes lists the changed template fields, with classes and bundles resolved.
	Causes []FieldChange `json:"causes,omitempty"`
	// WaitsFor has the reason of each wait at which the fleet then stops.
	WaitsFor []string `json:"waitsFor,omitempty" level:"3"`
	// Resumed is set if a pause, a canary, a stop or a freeze holds more back. Paces, Peak and the slots include that.
	Resumed *Resumed `json:"resumed,omitempty" level:"3"`
	// Paces says, for each kind of change, how many machines it disturbs at a time.
	Paces []Pace `json:"paces,omitempty"`
	// Before, Peak and After count instances.
	Before int `json:"before"`
	Peak   int `json:"peak"`
	After  int `json:"after"`
	// The costs are in US dollars, and absent if Linode's prices are unknown.
	MonthlyCostBefore *float64 `json:"monthlyCostBefore,omitempty"`
	MonthlyCostAfter  *float64 `json:"monthlyCostAfter,omitempty"`
	// NewSlots are the slots that it makes, and RetainedSlots those that it leaves without a machine, with their data, and billed. The costs include all its slots.
	NewSlots      []string `json:"newSlots,omitempty" level:"2"`
	RetainedSlots []string `json:"retainedSlots,omitempty" level:"2"`
	// Autoscale is how far the size and the cost may move afterwards.
	Autoscale *AutoscaleRange `json:"autoscale,omitempty" level:"2"`
	// DryRun is the ConfigRun to create to see what changed code would do.
	DryRun *ConfigRunSpec `json:"dryRun,omitempty"`
	// Notes name what will hold the change back, such as a canary.
	Notes []string `json:"notes,omitempty"`
}

// Pace is how quickly one kind of change goes through a fleet.
type Pace struct {
	// Change is one of the Change constants.
	Change string `json:"change"`
	// Machines is how many it reaches, and AtOnce how many of them at a time.
	Machines int `json:"machines"`
	AtOnce   int `json:"atOnce"`
}

// The kinds of change that disturb machines.
const (
	ChangeReplace       = "replace"
	ChangeInPlace       = "move in place"
	ChangeDelete        = "delete"
	ChangeNodeBalancers = "leave a NodeBalancer"
	ChangeRewrite       = "rewrite a Secret's file"
)

// Action is a verb that is posted to an object.
type Action string

// The actions.
const (
	ActionPause    Action = "pause"
	ActionResume   Action = "resume"
	ActionRestart  Action = "restart"
	ActionUndo     Action = "undo"
	ActionConverge Action = "converge"
	ActionAdopt    Action = "adopt"
	ActionRelease  Action = "release"
	ActionReplace  Action = "replace"
	ActionStandby  Action = "standby"
	ActionActivate Action = "activate"
)

// ActionRequest holds an action's options.
type ActionRequest struct {
	// Force overrides a budget or a machine's protection.
	Force bool `json:"force,omitempty"`
	// ToRevision is the revision to undo to. Zero means the newest earlier one that completed.
	ToRevision int64 `json:"toRevision,omitempty"`
	// Cancel withdraws a reboot or an agent upgrade.
	Cancel bool `json:"cancel,omitempty" level:"2"`
	// InstanceID is the instance to adopt.
	InstanceID int `json:"instanceID,omitempty"`
}

// ActionResult is what an action did.
type ActionResult struct {
	// Message is a line for the operator.
	Message string `json:"message"`
	// Owner is the top-level owner that carries the action out.
	Owner OwnerGeneration `json:"owner,omitzero"`
	// Owners take the place of Owner for the undo of a Secret, which several fleets may use.
	Owners []OwnerGeneration `json:"owners,omitempty" level:"3"`
	// Skipped names the machines that a reboot or an agent upgrade cannot reach, with the reasons.
	Skipped []string `json:"skipped,omitempty" level:"2"`
	// Run is the id of the run that a job was given.
	Run string `json:"run,omitempty" level:"3"`
	// Machine and EnrolCommand are set by adopt. The command holds a secret.
	Machine      string `json:"machine,omitempty"`
	EnrolCommand string `json:"enrolCommand,omitempty"`
}

// Items is a list of things that are not objects.
type Items[T any] struct {
	Items []T `json:"items"`
}

// Revision is one entry of an owner's history.
type Revision struct {
	Number    int64       `json:"revision"`
	CreatedAt metav1.Time `json:"createdAt"`
	Current   bool        `json:"current,omitempty"`
	// Completed is true if it once reached every machine that it could, and they were available.
	Completed bool `json:"completed,omitempty"`
	// Failed says why its rollout stopped, if it never completed.
	Failed string `json:"failed,omitempty"`
	// Stopped says why its rollout stopped, if it then completed after all.
	Stopped string `json:"stopped,omitempty" level:"3"`
	// User made the entry, and is "skein" for an automatic rollback. Message is what they said of it.
	User    string `json:"user,omitempty" level:"2"`
	Message string `json:"message,omitempty" level:"2"`
	// ReturnsTo is the earlier revision that has the same template, if there is one.
	ReturnsTo int64 `json:"returnsTo,omitempty" level:"3"`
	// Note says how it came about, such as "return to revision 2".
	Note    string        `json:"note,omitempty"`
	Changes []FieldChange `json:"changes,omitempty"`
}

// Output is text that came straight from an agent.
type Output struct {
	Machine string `json:"machine"`
	Text    string `json:"text"`
}

// Cost is the monthly price, in US dollars, of a top-level owner's instances and slots.
type Cost struct {
	Ref     `json:",inline"`
	Monthly float64 `json:"monthly"`
	// Slots is the part of that which pays for its slots' volumes and addresses.
	Slots float64 `json:"slots,omitempty" level:"3"`
}

// Scale is the /scale subresource, in the shape of Kubernetes' autoscaling/v1.
type Scale struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              ScaleSpec   `json:"spec"`
	Status            ScaleStatus `json:"status"`
}

// ScaleSpec is the wanted size.
type ScaleSpec struct {
	Replicas int32 `json:"replicas"`
}

// ScaleStatus is the present size.
type ScaleStatus struct {
	Replicas int32  `json:"replicas"`
	Selector string `json:"selector,omitempty"`
}
