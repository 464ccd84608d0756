package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// MachineSet keeps a number of machines running. It does not replace them when
// its template changes; a MachineDeployment does.
type MachineSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	// Spec is the wanted state.
	Spec MachineSetSpec `json:"spec"`
	// Status is the observed state. Skein writes it.
	Status OwnerStatus `json:"status,omitzero"`
}

// MachineSetSpec is what every owner of machines declares.
type MachineSetSpec struct {
	// Replicas is the number of machines. Left out, it keeps the live value, or is 1 for a new object.
	Replicas *int32 `json:"replicas,omitempty"`
	// MinReadySeconds is how long a machine must be Ready without a break to count as available.
	MinReadySeconds int32 `json:"minReadySeconds,omitempty"`
	// DeletePolicy orders a scale-down, after machines that are not ready: Oldest (the default), Newest or Random.
	DeletePolicy DeletePolicy `json:"deletePolicy,omitempty"`
	// Health says when an unhealthy machine is replaced.
	Health Health `json:"health,omitzero"`
	// Upkeep has machines rebooted, replaced for their age, or given new agents, without an operator.
	Upkeep *Upkeep `json:"upkeep,omitempty" level:"2"`
	// Template describes each machine.
	Template Template `json:"template"`
}

// DeletePolicy orders the victims of a scale-down.
type DeletePolicy string

// The delete policies.
const (
	DeleteOldest DeletePolicy = "Oldest"
	DeleteNewest DeletePolicy = "Newest"
	DeleteRandom DeletePolicy = "Random"
)

// Health says when an unhealthy machine is replaced.
type Health struct {
	// Action is Replace (the default) or Report, which leaves an unhealthy machine in place.
	Action HealthAction `json:"action,omitempty"`
	// StartupTimeout is how long a new instance has to become Ready. Default 15m.
	StartupTimeout Duration `json:"startupTimeout,omitempty"`
	// ReplaceAfter is how long a machine may be lost or not ready. Default 5m, and never less than five heartbeats.
	ReplaceAfter Duration `json:"replaceAfter,omitempty"`
	// MaxUnhealthy stops replacement when more machines than this are unhealthy: a number or a percentage, rounded down, at least 1. Default 40%.
	MaxUnhealthy *intstr.IntOrString `json:"maxUnhealthy,omitempty"`
	// KeepFailed keeps machines that never started, for inspection. They are billed.
	KeepFailed KeepFailed `json:"keepFailed,omitzero"`
}

// HealthAction is what happens to an unhealthy machine.
type HealthAction string

// The health actions.
const (
	HealthReplace HealthAction = "Replace"
	HealthReport  HealthAction = "Report"
)

// KeepFailed keeps machines that never started.
type KeepFailed struct {
	// Count is how many to keep at once. Default 0.
	Count int32 `json:"count"`
	// For is how long to keep each. Default 4h.
	For Duration `json:"for,omitempty"`
}

// MachineDeployment keeps a number of machines running and rolls them to each new revision.
type MachineDeployment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	// Spec is the wanted state.
	Spec MachineDeploymentSpec `json:"spec"`
	// Status is the observed state. Skein writes it.
	Status OwnerStatus `json:"status,omitzero"`
}

// MachineDeploymentSpec adds rollouts to a MachineSetSpec.
type MachineDeploymentSpec struct {
	MachineSetSpec `json:",inline"`
	// ProgressDeadline stops, or rolls back, a rollout that makes no progress for this long. A running drain is progress. Default 20m.
	ProgressDeadline Duration `json:"progressDeadline,omitempty"`
	// Strategy says how machines move to a new revision.
	Strategy Strategy `json:"strategy,omitzero"`
	// After names fleets. A change waits until they have no rollout under way or stopped. An undo does not wait.
	After []string `json:"after,omitempty" level:"3"`
	// Release is a command that runs once before each new revision, such as a migration.
	Release *Release `json:"release,omitempty" level:"3"`
	// Paused holds rollouts; scaling and healing go on. Left out, it keeps the live value.
	Paused *bool `json:"paused,omitempty"`
	// Slots, even empty, has the machines fill numbered slots that outlive them. maxSurge is then 0, maxUnavailable defaults to 1, and the highest number goes first.
	Slots *Slots `json:"slots,omitempty" level:"2"`
	// Autoscale has the size follow the load. Replicas is then only the starting size.
	Autoscale *Autoscale `json:"autoscale,omitempty" level:"2"`
}

// Strategy says how machines move to a new revision.
type Strategy struct {
	// Type is RollingUpdate (the default) or OnDelete, which replaces a machine only when you delete or replace it.
	Type StrategyType `json:"type,omitempty"`
	// RollingUpdate holds the budgets.
	RollingUpdate RollingUpdate `json:"rollingUpdate,omitzero"`
	// Soak is how long the first machine to take a change must stay healthy before a second takes it. Default: six heartbeats. 0s turns it off.
	Soak *Duration `json:"soak,omitempty" level:"3"`
	// Canary pauses a rollout after this many machines, until `skein rollout resume` or a passed analysis.
	Canary int32 `json:"canary,omitempty"`
	// Analysis judges the canary, and resumes or stops the rollout with no operator.
	Analysis *Analysis `json:"analysis,omitempty" level:"2"`
	// AutoRollback returns to the last good revision, and to the Secrets' last good values, when a rollout stops.
	AutoRollback bool `json:"autoRollback,omitempty"`
}

// StrategyType names a rollout strategy.
type StrategyType string

// The strategies.
const (
	StrategyRollingUpdate StrategyType = "RollingUpdate"
	StrategyOnDelete      StrategyType = "OnDelete"
)

// RollingUpdate holds a rollout's budgets.
type RollingUpdate struct {
	// MaxSurge is how many instances may exist above replicas: a number, or a percentage rounded up. Default 1.
	MaxSurge *intstr.IntOrString `json:"maxSurge,omitempty"`
	// MaxUnavailable is how far available machines may fall below replicas: a number, or a percentage rounded down. Default 0, or 1 with app.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
}

// MachinePool spreads machines over regions, with a MachineDeployment in each.
// Its replicas, budgets and canary are pool-wide.
type MachinePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	// Spec is the wanted state.
	Spec MachinePoolSpec `json:"spec"`
	// Status is the observed state. Skein writes it.
	Status OwnerStatus `json:"status,omitzero"`
}

// MachinePoolSpec adds failure domains to a MachineDeploymentSpec.
type MachinePoolSpec struct {
	MachineDeploymentSpec `json:",inline"`
	// FailureDomains lists the Linode regions to spread over, in the order that they roll.
	FailureDomains []string `json:"failureDomains"`
	// Weights gives a domain a larger share. Each defaults to 1.
	Weights map[string]int32 `json:"weights,omitempty"`
}

// Owner is a MachinePool, MachineDeployment or MachineSet.
type Owner interface {
	Object
	// SetSpec returns the part of the spec that all owners have.
	SetSpec() *MachineSetSpec
	// RolloutSpec returns nil for a MachineSet.
	RolloutSpec() *MachineDeploymentSpec
	// OwnerStatus returns the status.
	OwnerStatus() *OwnerStatus
}

// SetSpec implements Owner.
func (s *MachineSet) SetSpec() *MachineSetSpec { return &s.Spec }

// RolloutSpec implements Owner.
func (s *MachineSet) RolloutSpec() *MachineDeploymentSpec { return nil }

// OwnerStatus implements Owner.
func (s *MachineSet) OwnerStatus() *OwnerStatus { return &s.Status }

// SetSpec implements Owner.
func (d *MachineDeployment) SetSpec() *MachineSetSpec { return &d.Spec.MachineSetSpec }

// RolloutSpec implements Owner.
func (d *MachineDeployment) RolloutSpec() *MachineDeploymentSpec { return &d.Spec }

// OwnerStatus implements Owner.
func (d *MachineDeployment) OwnerStatus() *OwnerStatus { return &d.Status }

// SetSpec implements Owner.
func (p *MachinePool) SetSpec() *MachineSetSpec { return &p.Spec.MachineSetSpec }

// RolloutSpec implements Owner.
func (p *MachinePool) RolloutSpec() *MachineDeploymentSpec { return &p.Spec.MachineDeploymentSpec }

// OwnerStatus implements Owner.
func (p *MachinePool) OwnerStatus() *OwnerStatus { return &p.Status }
