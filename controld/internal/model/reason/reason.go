// Package reason owns how decisions are put to operators: the reason codes, and
// the waits, conditions and Events that carry them. Scripts match on the codes,
// and a test checks that the manual explains each. Linode's own failures are in
// cloud.Fault.
package reason

// Reason is one word that the troubleshooting page explains.
type Reason string

// Is reports whether a stored reason is r.
func (r Reason) Is(stored string) bool { return string(r) == stored }

// A machine does not start.
const (
	Creating           Reason = "Creating"
	PlacementGroup     Reason = "PlacementGroup"
	LabelTaken         Reason = "LabelTaken"
	MaxMachines        Reason = "MaxMachines"
	AwaitingAgent      Reason = "AwaitingAgent"
	NotEnrolled        Reason = "NotEnrolled"
	Starting           Reason = "Starting"
	ConfigFailed       Reason = "ConfigFailed"
	SecretOwnerMissing Reason = "SecretOwnerMissing"
	UserDataFailed     Reason = "UserDataFailed"
	JoiningBalancer    Reason = "JoiningBalancer"
	FailedStart        Reason = "FailedStart"
	KeptForInspection  Reason = "KeptForInspection"
	CreatesSlowed      Reason = "CreatesSlowed"
	CreatesStopped     Reason = "CreatesStopped"
)

// A machine is unhealthy, or out of service.
const (
	Silent             Reason = "Silent"
	CheckFailing       Reason = "CheckFailing"
	LeaderStarved      Reason = "LeaderStarved"
	InstanceGone       Reason = "InstanceGone"
	Untagged           Reason = "Untagged"
	ReplacementStopped Reason = "ReplacementStopped"
	Drifted            Reason = "Drifted"
	DriftCheckFailed   Reason = "DriftCheckFailed"
	SecretUnwritten    Reason = "SecretUnwritten"
	KeysUnwritten      Reason = "KeysUnwritten"
	FormerUserAdmitted Reason = "FormerUserAdmitted"
	Standby            Reason = "Standby"
	Resuming           Reason = "Resuming"
	ResumeFailing      Reason = "ResumeFailing"
)

// A rollout does not move.
const (
	SurgeBudget              Reason = "SurgeBudget"
	AvailabilityBudget       Reason = "AvailabilityBudget"
	MinReadySeconds          Reason = "MinReadySeconds"
	Soaking                  Reason = "Soaking"
	WritingSecrets           Reason = "WritingSecrets"
	MovingInPlace            Reason = "MovingInPlace"
	Updating                 Reason = "Updating"
	AgentTooOld              Reason = "AgentTooOld"
	ServersTooOld            Reason = "ServersTooOld"
	PlannerFailed            Reason = "PlannerFailed"
	UpdateFailed             Reason = "UpdateFailed"
	MachineFailed            Reason = "MachineFailed"
	MachineSuspect           Reason = "MachineSuspect"
	LeftBehind               Reason = "LeftBehind"
	ChangingBalancers        Reason = "ChangingBalancers"
	Paused                   Reason = "Paused"
	CanaryPaused             Reason = "CanaryPaused"
	ProgressDeadlineExceeded Reason = "ProgressDeadlineExceeded"
	RolledBack               Reason = "RolledBack"
	SecretRolledBack         Reason = "SecretRolledBack"
	OnDelete                 Reason = "OnDelete"
	Protected                Reason = "Protected"
	SpilledOver              Reason = "SpilledOver"
	Frozen                   Reason = "Frozen"
)

// A delete does not finish.
const (
	BalancerDrain    Reason = "BalancerDrain"
	LeavingBalancer  Reason = "LeavingBalancer"
	PreDrainHook     Reason = "PreDrainHook"
	PreTerminateHook Reason = "PreTerminateHook"
	Draining         Reason = "Draining"
	DrainFailing     Reason = "DrainFailing"
	DrainUnreachable Reason = "DrainUnreachable"
	DrainTimedOut    Reason = "DrainTimedOut"
	CreateUnsettled  Reason = "CreateUnsettled"
	PruneWaiting     Reason = "PruneWaiting"
	ShuttingDown     Reason = "ShuttingDown"
	Deleting         Reason = "Deleting"
	Releasing        Reason = "Releasing"
)

// Queued is the wait of an operator's order to one machine, until its turn.
const Queued Reason = "Queued"

// Why a machine is chosen for removal, beside FailedStart and InstanceGone.
const (
	ScaleDown Reason = "ScaleDown"
	Rollout   Reason = "Rollout"
	Replace   Reason = "Replace"
	Rebalance Reason = "Rebalance"
	SpillOver Reason = "SpillOver"
	Unhealthy Reason = "Unhealthy"
	Returned  Reason = "Returned"
)

// An autoscaled fleet does not have the size that its load calls for.
const (
	MetricMissing  Reason = "MetricMissing"
	MaxMonthlyCost Reason = "MaxMonthlyCost"
	BilledHour     Reason = "BilledHour"
)

// Scheduled backups have stopped, or go on again.
const (
	BackupFailed   Reason = "BackupFailed"
	BackupsResumed Reason = "BackupsResumed"
	BackupOverdue  Reason = "BackupOverdue"
	BackupCaughtUp Reason = "BackupCaughtUp"
	// BackupIncomplete says that backups go on without a bundle that is lost.
	BackupIncomplete Reason = "BackupIncomplete"
)

// The servers need an operator.
const (
	ServerDown    Reason = "ServerDown"
	TokenExpiring Reason = "TokenExpiring"
	CAExpiring    Reason = "CAExpiring"
	KeyNotCopied  Reason = "KeyNotCopied"
)

// A notifier's messages do not arrive.
const (
	DeliveryFailing      Reason = "DeliveryFailing"
	NotificationRefused  Reason = "NotificationRefused"
	NotificationsDropped Reason = "NotificationsDropped"
)

// A canary is being judged, or has been.
const (
	Analysing      Reason = "Analysing"
	AnalysisNoData Reason = "AnalysisNoData"
	AnalysisFailed Reason = "AnalysisFailed"
)

// A slot, or a discovery file, is not as declared.
const (
	AwaitingSlot     Reason = "AwaitingSlot"
	AwaitingVolume   Reason = "AwaitingVolume"
	VolumeBusy       Reason = "VolumeBusy"
	VolumeMissing    Reason = "VolumeMissing"
	VolumeAmbiguous  Reason = "VolumeAmbiguous"
	VolumeFailing    Reason = "VolumeFailing"
	ChangingVolumes  Reason = "ChangingVolumes"
	AddressBusy      Reason = "AddressBusy"
	AddressMissing   Reason = "AddressMissing"
	NoReservedIPs    Reason = "NoReservedIPs"
	RecordTaken      Reason = "RecordTaken"
	SlotRegion       Reason = "SlotRegion"
	FleetAbsent      Reason = "FleetAbsent"
	DiscoveryFailing Reason = "DiscoveryFailing"
	TellingWatchers  Reason = "TellingWatchers"
)

// A reboot, an expiry or an agent upgrade is under way, or waits.
const (
	Rebooting      Reason = "Rebooting"
	RebootOverdue  Reason = "RebootOverdue"
	RebootUnknown  Reason = "RebootUnknown"
	RebootFutile   Reason = "RebootFutile"
	UpgradingAgent Reason = "UpgradingAgent"
	UpgradeFailed  Reason = "UpgradeFailed"
	NoAgentPackage Reason = "NoAgentPackage"
	Expired        Reason = "Expired"
	WindowShut     Reason = "WindowShut"
	UpkeepHeld     Reason = "UpkeepHeld"
)
