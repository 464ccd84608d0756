package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Machine is one Linode instance. Its MachineSet creates it.
type Machine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	// Spec is the wanted state. Only protected and standby can be edited.
	Spec MachineSpec `json:"spec"`
	// Status is the observed state. Skein writes it.
	Status MachineStatus `json:"status,omitzero"`
}

// Type returns the plan that the machine's instance has, or is to have.
func (m *Machine) Type() string {
	if value := m.Spec.ProviderSpec.Value; value != nil && m.Status.Instance.Type == "" {
		return value.Type
	}
	return m.Status.Instance.Type
}

// MachineSpec is the owner's template as resolved for one machine, less its user data.
type MachineSpec struct {
	TemplateSpec `json:",inline"`
	// Protected keeps the machine from every automatic removal.
	Protected bool `json:"protected,omitempty"`
	// Standby drains the machine and keeps its instance.
	Standby bool `json:"standby,omitempty"`
}

// Phase is where a machine is in its life.
type Phase string

// The phases.
const (
	PhasePending      Phase = "Pending"
	PhaseProvisioning Phase = "Provisioning"
	PhaseJoining      Phase = "Joining"
	PhaseRunning      Phase = "Running"
	PhaseStandby      Phase = "Standby"
	PhaseStopped      Phase = "Stopped"
	PhaseDraining     Phase = "Draining"
	PhaseDeleting     Phase = "Deleting"
	PhaseFailed       Phase = "Failed"
)

// Conditions of a machine, beside ConditionReady.
const (
	ConditionInstanceRunning = "InstanceRunning"
	ConditionAgentConnected  = "AgentConnected"
	ConditionConfigInSync    = "ConfigInSync"
	ConditionDrained         = "Drained"
	// ConditionSlotReady is True while a machine with a slot has its volumes in place.
	ConditionSlotReady = "SlotReady"
	// ConditionDiscovery is True while a machine's discovery files are up to date.
	ConditionDiscovery = "DiscoveryInSync"
	// ConditionSecretsInSync is False while a Secret's file cannot be written. It is absent until that first happens.
	ConditionSecretsInSync = "SecretsInSync"
	// ConditionKeysInSync is False while root's SSH keys are not as declared. It is absent until that first happens.
	ConditionKeysInSync = "KeysInSync"
)

// MachineStatus is the observed state of a machine.
type MachineStatus struct {
	// Phase is Pending, Provisioning, Joining, Running, Standby, Stopped, Draining, Deleting or Failed.
	Phase Phase `json:"phase,omitempty"`
	// ProviderID is linode:// and the instance's id, once that is known.
	ProviderID string `json:"providerID,omitempty"`
	// Instance is what is known of the Linode instance.
	Instance InstanceStatus `json:"instance,omitzero"`
	// Agent is set once the agent has enrolled.
	Agent *AgentStatus `json:"agent,omitempty"`
	// Revision identifies the template that the machine runs.
	Revision MachineRevision `json:"revision,omitzero"`
	// Withheld is true while a new machine may not serve its revision, which waits for another fleet or for its release command.
	Withheld bool `json:"withheld,omitempty" level:"3"`
	// WithheldUntil is when that ended, or the machine last had other work. startupTimeout counts from then.
	WithheldUntil *metav1.MicroTime `json:"withheldUntil,omitempty" level:"3"`
	// StartedAt is when the machine was first Ready.
	StartedAt *metav1.MicroTime `json:"startedAt,omitempty"`
	// ReadySince is set while the machine is Ready.
	ReadySince *metav1.MicroTime `json:"readySince,omitempty"`
	// Checks has the latest result of each readiness check. It is absent while the agent is silent or too old, or the machine is drained.
	Checks []CheckStatus `json:"checks,omitempty" level:"3"`
	// ReadyRevision names the checks and configuration under which it was last Ready, unless it has been drained since.
	ReadyRevision string `json:"readyRevision,omitempty" level:"2"`
	// CutOff is true while the machine is silent on a revision that failed. It is replaced even if its peers see it.
	CutOff bool `json:"cutOff,omitempty" level:"2"`
	// BrokenAt is when a change in place was blamed for its failing checks. It is then mended in place, and not replaced.
	BrokenAt *metav1.MicroTime `json:"brokenAt,omitempty" level:"3"`
	// Converge is set while an operator's order to apply its bundle again waits for its turn.
	Converge *ConvergeOrder `json:"converge,omitempty" level:"3"`
	// Failure is set once the machine has failed to start.
	Failure *Failure `json:"failure,omitempty"`
	// Replace is true once an operator has asked for a replacement.
	Replace bool `json:"replace,omitempty"`
	// Stranded is true while no successor could start in its slot. It is then never removed automatically.
	Stranded bool `json:"stranded,omitempty" level:"2"`
	// Update is set during the machine's turn: from a change in place until it has been available for minReadySeconds.
	Update *UpdateStatus `json:"update,omitempty"`
	// Upkeep is the reboot or agent upgrade that the machine is due, or is having.
	Upkeep MachineUpkeep `json:"upkeep,omitzero" level:"2"`
	// Drain is set while the machine is out of service or on its way out.
	Drain *DrainStatus `json:"drain,omitempty"`
	// ResumeID names a drain whose resumeSteps have yet to finish.
	ResumeID string `json:"resumeID,omitempty"`
	// Removal is set once the machine is chosen for removal. It is never unset.
	Removal *Removal `json:"removal,omitempty"`
	// Nodes lists the NodeBalancer nodes that the machine has or may have.
	Nodes []NodeStatus `json:"nodes,omitempty"`
	// Waiting says what holds the machine back.
	Waiting []Wait `json:"waiting,omitempty"`
	// Conditions are InstanceRunning, AgentConnected, Ready, ConfigInSync and Drained, with SlotReady, DiscoveryInSync, SecretsInSync and KeysInSync where they apply.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// CheckStatus is the latest result of one readiness check.
type CheckStatus struct {
	// Name is the check's.
	Name string `json:"name"`
	// Passing is true until failureThreshold tries in a row have failed.
	Passing bool `json:"passing"`
	// Message says how the try failed. It is empty if the try passed.
	Message string `json:"message,omitempty"`
	// At is when this result was first reported. Output that differs at every try is reported ever more rarely.
	At metav1.Time `json:"at"`
}

// ConvergeOrder is an operator's order to one machine.
type ConvergeOrder struct {
	// Force drains it even if too few machines would be left available.
	Force bool `json:"force,omitempty"`
}

// InstanceStatus is what is known of a machine's instance.
type InstanceStatus struct {
	// Label is recorded before the create, so that the instance can always be found.
	Label string `json:"label,omitempty"`
	// ID is the instance's id, once found.
	ID int `json:"id,omitempty"`
	// FoundAt is when the id was learnt.
	FoundAt *metav1.MicroTime `json:"foundAt,omitempty"`
	// State is Linode's status for it, such as running.
	State string `json:"state,omitempty"`
	// Type is its plan, if that is not the one in the spec, as with a fallback type.
	Type string `json:"type,omitempty" level:"2"`
	// PublicIPv4 is its public IPv4 address.
	PublicIPv4 string `json:"publicIPv4,omitempty"`
	// PrivateIP is its private IPv4 address.
	PrivateIP string `json:"privateIP,omitempty"`
	// VPCAddress is its address in its VPC subnet.
	VPCAddress string `json:"vpcAddress,omitempty" level:"2"`
	// IPv6 is its public IPv6 address.
	IPv6 string `json:"ipv6,omitempty"`
	// Tags are the template's tags that Skein has set on it.
	Tags []string `json:"tags,omitempty"`
	// PlacementGroup is the label of its placement group.
	PlacementGroup string `json:"placementGroup,omitempty"`
	// Adopted is true if Skein did not create it.
	Adopted bool `json:"adopted,omitempty"`
	// Claiming is true from its adoption until Linode shows the cluster's tag on it.
	Claiming bool `json:"claiming,omitempty" level:"3"`
	// Untagged is true while it lacks the cluster's tag.
	Untagged bool `json:"untagged,omitempty"`
	// Gone is true once Linode has answered 404 for it.
	Gone bool `json:"gone,omitempty"`
}

// AgentStatus describes an enrolled agent.
type AgentStatus struct {
	// Key is the SHA-256 of the one public key that speaks for this machine.
	Key string `json:"key"`
	// Version is the agent's version.
	Version string `json:"version,omitempty"`
	// Upkeep is true if it can confirm a reboot and take part in an upgrade. One that is named as AgentTooOld may not be able to.
	Upkeep bool `json:"upkeep,omitempty" level:"2"`
	// Package is the kind that it can upgrade itself with, such as deb-amd64.
	Package string `json:"package,omitempty" level:"2"`
	// SecondKey is true once another key has tried this machine's join secret.
	SecondKey bool `json:"secondKey,omitempty"`
	// Converged is true once the machine has applied its configuration.
	Converged bool `json:"converged,omitempty"`
}

// MachineRevision identifies a resolved template by hashes of its parts.
type MachineRevision struct {
	// Instance covers the fields whose change replaces the machine.
	Instance string `json:"instance"`
	// InPlace covers the fields whose change moves it in place.
	InPlace string `json:"inPlace"`
	// Live covers the fields that reach every machine at once.
	Live string `json:"live"`
	// Converge counts the fleet's `skein converge` requests and rolled Secrets that reached the machine.
	Converge int64 `json:"converge,omitempty"`
	// Rerun changes each time that this machine alone applies its bundle again.
	Rerun int64 `json:"rerun,omitempty" level:"3"`
	// Labels lists the label keys that came from the template.
	Labels []string `json:"labels,omitempty"`
}

// Failure says why a machine failed to start.
type Failure struct {
	// Reason is one word that the troubleshooting page explains.
	Reason string `json:"reason"`
	// Message gives the particulars.
	Message string `json:"message"`
	// At is when it failed.
	At metav1.MicroTime `json:"at"`
}

// UpdateStatus is a turn that has not finished.
type UpdateStatus struct {
	// Since is when the move began.
	Since metav1.MicroTime `json:"since"`
	// DrainFirst is true if the machine is drained for it.
	DrainFirst bool `json:"drainFirst,omitempty"`
	// Remount is true until the slot's volumes have been unmounted, changed and attached again.
	Remount bool `json:"remount,omitempty" level:"2"`
	// Applied is true once the configuration run has succeeded.
	Applied bool `json:"applied,omitempty"`
	// Failed is true if the configuration run failed.
	Failed bool `json:"failed,omitempty"`
	// CatchUp is true if the machine was not serving when its turn began. Other machines then do not wait for it.
	CatchUp bool `json:"catchUp,omitempty" level:"2"`
}

// DrainStatus is the progress of one drain.
type DrainStatus struct {
	// ID names this drain. Only an acknowledgement of this id counts.
	ID string `json:"id"`
	// OrderedAt is when the agent was told to run the steps. The timeout counts from here.
	OrderedAt *metav1.MicroTime `json:"orderedAt,omitempty"`
	// AcknowledgedAt is when the agent reported every step done.
	AcknowledgedAt *metav1.MicroTime `json:"acknowledgedAt,omitempty"`
	// Waiver says why the delete goes ahead without an acknowledgement.
	Waiver string `json:"waiver,omitempty"`
}

// Removal records the choice of a machine for removal.
type Removal struct {
	// Reason says why, such as ScaleDown or Rollout.
	Reason string `json:"reason"`
	// Force skips the drain and the hooks.
	Force bool `json:"force,omitempty"`
	// Release leaves the instance running and only stops managing it.
	Release bool `json:"release,omitempty"`
	// CommittedAt is when the delete became final. Linode is asked only after this.
	CommittedAt *metav1.MicroTime `json:"committedAt,omitempty"`
}

// NodeStatus is one NodeBalancer node of a machine.
type NodeStatus struct {
	NodeBalancer `json:",inline"`
	// Mode is accept or drain. It is empty until the node is known to exist.
	Mode string `json:"mode,omitempty"`
	// Since is when the node was first seen in this mode.
	Since *metav1.MicroTime `json:"since,omitempty"`
}
