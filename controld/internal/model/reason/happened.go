package reason

import "github.com/skein-fleet/skein/controld/internal/store/state"

// These reasons are of Events only. The manual lists them under Monitoring.

// Resolved records the end of any trouble that has no word of its own for that.
const Resolved Reason = "Resolved"

// A machine's life.
const (
	Created       Reason = "Created"
	FellBack      Reason = "FellBack"
	Ready         Reason = "Ready"
	Updated       Reason = "Updated"
	Mending       Reason = "Mending"
	Rebooted      Reason = "Rebooted"
	AgentUpgraded Reason = "AgentUpgraded"
	Borrowed      Reason = "Borrowed"
	Drained       Reason = "Drained"
	Released      Reason = "Released"
	Deleted       Reason = "Deleted"
)

// Something is wrong with a machine.
const (
	AgentSilent     Reason = "AgentSilent"
	CutOff          Reason = "CutOff"
	DrainWaived     Reason = "DrainWaived"
	SecretsLeft     Reason = "SecretsLeft"
	SecondAgent     Reason = "SecondAgent"
	SecondEnrolment Reason = "SecondEnrolment"
)

// A fleet changes.
const (
	RolloutStarted     Reason = "RolloutStarted"
	ReleaseStarted     Reason = "ReleaseStarted"
	ReleaseSucceeded   Reason = "ReleaseSucceeded"
	Soaked             Reason = "Soaked"
	AnalysisPassed     Reason = "AnalysisPassed"
	RolloutComplete    Reason = "RolloutComplete"
	SecretsRolledOut   Reason = "SecretsRolledOut"
	ScaledOut          Reason = "ScaledOut"
	ScaledIn           Reason = "ScaledIn"
	SpillEnded         Reason = "SpillEnded"
	ReplacementResumed Reason = "ReplacementResumed"
	Pruned             Reason = "Pruned"
	PruneCancelled     Reason = "PruneCancelled"
)

// JobSucceeded is the end of a job's run.
const JobSucceeded Reason = "JobSucceeded"

// What Skein keeps at Linode.
const (
	VolumeCreated      Reason = "VolumeCreated"
	VolumeDeleted      Reason = "VolumeDeleted"
	AddressReserved    Reason = "AddressReserved"
	AddressReleased    Reason = "AddressReleased"
	PlacementGroupKept Reason = "PlacementGroupKept"
	StrayInstance      Reason = "StrayInstance"
	LateInstance       Reason = "LateInstance"
)

// The cluster changes.
const (
	ServerJoined     Reason = "ServerJoined"
	ServerMoved      Reason = "ServerMoved"
	LevelRaised      Reason = "LevelRaised"
	GossipKeyRotated Reason = "GossipKeyRotated"
	KeyRotated       Reason = "KeyRotated"
	CARotated        Reason = "CARotated"
	Restored         Reason = "Restored"
	Recovered        Reason = "Recovered"
	AgentAhead       Reason = "AgentAhead"
)

// What users do through the API. Neither is a cause for waiting.
const (
	// Audit is the reason of the Event that each write leaves.
	Audit = state.AuditReason
	// Test is the reason of the message that `skein notifier test` sends.
	Test = "Test"
)
