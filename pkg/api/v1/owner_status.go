package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// OwnerStatus is the observed state of a pool, deployment or set.
type OwnerStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Replicas counts machines, including those being created or deleted.
	Replicas int32 `json:"replicas"`
	// ReadyReplicas counts machines that are Ready and not being deleted.
	ReadyReplicas int32 `json:"readyReplicas"`
	// AvailableReplicas counts machines that have been Ready for minReadySeconds.
	AvailableReplicas int32 `json:"availableReplicas"`
	// UpToDateReplicas counts machines on the current revision.
	UpToDateReplicas int32 `json:"upToDateReplicas"`
	// DeletingReplicas counts machines on their way out.
	DeletingReplicas int32 `json:"deletingReplicas,omitempty"`
	// DriftedReplicas counts machines whose last drift check found changes or failed.
	DriftedReplicas int32 `json:"driftedReplicas,omitempty"`
	// Revision is the number of the current revision.
	Revision int64 `json:"revision,omitempty"`
	// Rollout is set while machines are moving to the current revision or to the wanted count.
	Rollout *RolloutStatus `json:"rollout,omitempty"`
	// FailedStarts is set while new machines keep failing to become Ready.
	FailedStarts *FailedStarts `json:"failedStarts,omitempty"`
	// Relapses is set once a machine has been replaced for its health within an hour of its start.
	Relapses *Relapses `json:"relapses,omitempty" level:"3"`
	// UpgradeStop is set once a failure has stopped the upgrade of the agents.
	UpgradeStop *UpgradeStop `json:"upgradeStop,omitempty" level:"2"`
	// Domains gives each failure domain's share of a pool.
	Domains []DomainStatus `json:"domains,omitempty"`
	// Autoscale explains the size of an autoscaled fleet.
	Autoscale *AutoscaleStatus `json:"autoscale,omitempty" level:"2"`
	// Waiting says what holds the object back.
	Waiting []Wait `json:"waiting,omitempty"`
	// Conditions are Ready, Available, Progressing, Paused, RolledBack and ReplacementStopped.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Conditions of an owner. The last three are present only on a top-level owner.
const (
	// ConditionReady is True on an owner that has exactly replicas machines, all up
	// to date and available, and none being deleted; and on a machine that serves.
	ConditionReady = "Ready"
	// ConditionAvailable is True while at least replicas - maxUnavailable machines are available.
	ConditionAvailable = "Available"
	// ConditionProgressing is False when the owner will not become Ready without an operator.
	ConditionProgressing = "Progressing"
	// ConditionPaused is True with reason Paused or CanaryPaused.
	ConditionPaused = "Paused"
	// ConditionRolledBack is True from an automatic rollback until a manifest of the fleet is applied.
	ConditionRolledBack = "RolledBack"
	// ConditionReplacementStopped is True while too many machines are unhealthy to trust the verdict.
	ConditionReplacementStopped = "ReplacementStopped"
)

// ProgressComplete is the reason of Progressing once Skein has done all that it
// may. If the owner is not Ready even so, its waits name the machines left behind.
const ProgressComplete = "Complete"

// RolloutStatus is the progress of a rollout or of a change in size.
type RolloutStatus struct {
	// ProgressAt is when the rollout last advanced. It is absent while progressDeadline does not run, as during a pause or a drain.
	ProgressAt metav1.MicroTime `json:"progressAt,omitzero"`
	// Updated is the most machines that have been up to date and available at once.
	Updated int32 `json:"updated,omitempty"`
	// Domain is the failure domain that is rolling.
	Domain string `json:"domain,omitempty"`
	// Rebalancing is true once machines have had to move between failure domains.
	Rebalancing bool `json:"rebalancing,omitempty"`
	// AwaitsSince is when the change began to wait for the fleets under after. It is absent once that wait is over.
	AwaitsSince metav1.MicroTime `json:"awaitsSince,omitzero" level:"3"`
	// Preparation is how far the change has come with what precedes its first machine.
	Preparation *Preparation `json:"preparation,omitempty" level:"3"`
	// Soak is the progress of the first machine to take the change.
	Soak *SoakStatus `json:"soak,omitempty" level:"3"`
	// CanaryPassed is true once an operator or an analysis has let the rollout go on after the canary.
	CanaryPassed bool `json:"canaryPassed,omitempty"`
	// Analysis is the progress of the canary's analysis.
	Analysis *AnalysisStatus `json:"analysis,omitempty" level:"2"`
	// Stalled is true once progressDeadline has passed.
	Stalled bool `json:"stalled,omitempty"`
	// Blame says which machine failed after the change reached it. It stops the rollout.
	Blame string `json:"blame,omitempty" level:"2"`
	// ResumedAt is when an operator last had the rollout go on. Earlier failures no longer stop it.
	ResumedAt metav1.MicroTime `json:"resumedAt,omitzero" level:"2"`
	// HeldSurge is the number of machines above replicas that a paused or stalled rollout keeps.
	HeldSurge *int32 `json:"heldSurge,omitempty"`
}

// Preparation is set once a change no longer waits for the fleets under after.
type Preparation struct {
	// Converge tells the changes within one revision apart, such as a Secret's new values.
	Converge int64 `json:"converge,omitempty"`
	// Fetched is true once every machine has had the new application on its disk.
	Fetched bool `json:"fetched,omitempty"`
}

// SoakStatus is the trial of a change on one machine.
type SoakStatus struct {
	// Converge tells the changes within one revision apart, such as a Secret's new values.
	Converge int64 `json:"converge,omitempty"`
	// Machine is the one that is being watched.
	Machine string `json:"machine,omitempty"`
	// Passed is true once it has stayed healthy for strategy.soak.
	Passed bool `json:"passed,omitempty"`
}

// FailedStarts counts rounds of new machines that never became Ready.
type FailedStarts struct {
	// Rounds is the number of tries in a row that failed. Machines started together count once.
	Rounds int32 `json:"rounds"`
	// LastAt is when the last round failed.
	LastAt metav1.MicroTime `json:"lastAt"`
	// Message says how the last round failed.
	Message string `json:"message,omitempty"`
}

// Relapses counts rounds of machines that started, and were soon replaced for their health.
type Relapses struct {
	// Rounds is how many there were, each within three hours of the last. Machines that fail together count once.
	Rounds int32 `json:"rounds"`
	// LastAt is when the last round was replaced.
	LastAt metav1.MicroTime `json:"lastAt"`
	// Vanished counts the machines of the last round whose instances were deleted outside Skein.
	Vanished int32 `json:"vanished,omitempty"`
}

// DomainStatus is one failure domain of a pool.
type DomainStatus struct {
	// Name is the region.
	Name string `json:"name"`
	// Share is the number of machines that its weight gives it.
	Share int32 `json:"share"`
	// Wanted is its share after spill-over.
	Wanted int32 `json:"wanted"`
	// Spill is set while the region is short of capacity, or its new machines do not start.
	Spill *Spill `json:"spill,omitempty"`
}

// Spill records that a region refused machines for lack of capacity, or that they failed to start there.
type Spill struct {
	// Since is when it first refused.
	Since metav1.MicroTime `json:"since"`
	// Limit is how many machines the region is asked to hold for now.
	Limit int32 `json:"limit"`
	// RetryAt is when one more will be tried.
	RetryAt metav1.MicroTime `json:"retryAt"`
	// Message is Linode's reason, or says how the last machine failed.
	Message string `json:"message,omitempty"`
	// FailedStarts is true if the region takes creates, and its machines then do not start.
	FailedStarts bool `json:"failedStarts,omitempty" level:"3"`
}

// Wait says why something is not happening yet.
type Wait struct {
	// Reason is one word that the troubleshooting page explains.
	Reason string `json:"reason"`
	// Message gives the particulars.
	Message string `json:"message"`
	// Since is when the wait began.
	Since metav1.Time `json:"since"`
	// Until says what ends it.
	Until string `json:"until"`
	// Trouble is true if the wait is not part of normal progress.
	Trouble bool `json:"trouble,omitempty"`
	// Of names the machine or slot whose wait this is, if it is not the object's own.
	Of Ref `json:"of,omitzero" level:"3"`
}
