package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Upkeep is what Skein does to a fleet's machines by itself, within the budgets.
type Upkeep struct {
	// Windows say when it may start on a machine. None means at any time. Healing and your own commands ignore them.
	Windows []Window `json:"windows,omitempty"`
	// MaxLifetime has a machine replaced once it is this old. Left out, machines never expire.
	MaxLifetime Duration `json:"maxLifetime,omitempty"`
	// Reboot is Never (the default) or WhenRequired, which reboots a machine when its distribution asks for that.
	Reboot RebootPolicy `json:"reboot,omitempty"`
	// Agent is Manual (the default) or Auto, which upgrades agents that are older than the servers' package.
	Agent AgentPolicy `json:"agent,omitempty"`
}

// RebootPolicy says when Skein reboots a machine unasked.
type RebootPolicy string

// The reboot policies.
const (
	RebootNever        RebootPolicy = "Never"
	RebootWhenRequired RebootPolicy = "WhenRequired"
)

// AgentPolicy says when Skein upgrades an agent unasked.
type AgentPolicy string

// The agent policies.
const (
	AgentManual AgentPolicy = "Manual"
	AgentAuto   AgentPolicy = "Auto"
)

// UpkeepOf returns an owner's upkeep, which is empty if it declares none.
func UpkeepOf(o Owner) Upkeep {
	if o == nil || o.SetSpec().Upkeep == nil {
		return Upkeep{}
	}
	return *o.SetSpec().Upkeep
}

// The actions of upkeep. Each takes a machine, or all that an owner has.
const (
	ActionReboot        Action = "reboot"
	ActionUpgradeAgents Action = "upgrade-agents"
)

// Chore is a kind of upkeep.
type Chore string

// The chores.
const (
	ChoreReboot  Chore = "Reboot"
	ChoreUpgrade Chore = "AgentUpgrade"
	ChoreExpiry  Chore = "Expiry"
)

// MachineUpkeep is the upkeep that a machine is due, or is having.
type MachineUpkeep struct {
	// RebootOrdered is true from an operator's order until its turn begins.
	RebootOrdered bool `json:"rebootOrdered,omitempty"`
	// UpgradeOrdered is the same for an upgrade of its agent.
	UpgradeOrdered bool `json:"upgradeOrdered,omitempty"`
	// RebootRequired is true while its distribution asks for a reboot, under reboot: WhenRequired.
	RebootRequired bool `json:"rebootRequired,omitempty"`
	// JustRebooted is true from a reboot until the distribution is seen to ask for none. It keeps one request from causing two.
	JustRebooted bool `json:"justRebooted,omitempty"`
	// RebootRepeats counts its requests in a row that each came within 12 hours of a reboot. Skein grants only the first.
	RebootRepeats int32 `json:"rebootRepeats,omitempty" level:"3"`
	// RebootUnknown says why its agent cannot tell whether it needs a reboot, under reboot: WhenRequired.
	RebootUnknown string `json:"rebootUnknown,omitempty" level:"3"`
	// RebootedAt is when it last came back from a reboot by Skein.
	RebootedAt *metav1.MicroTime `json:"rebootedAt,omitempty"`
	// Turn is set from the start of the chore until the machine has been available for minReadySeconds.
	Turn *UpkeepTurn `json:"turn,omitempty"`
}

// Drains reports whether a machine is taken out of service for the chore.
func (c Chore) Drains() bool { return c == ChoreReboot }

// Order returns the field that records an operator's order for a chore.
func (u *MachineUpkeep) Order(c Chore) *bool {
	switch c {
	case ChoreReboot:
		return &u.RebootOrdered
	case ChoreUpgrade:
		return &u.UpgradeOrdered
	}
	return new(false)
}

// Pending reports whether a chore is ordered or under way.
func (u MachineUpkeep) Pending(c Chore) bool {
	return *u.Order(c) || u.Turn != nil && u.Turn.Chore == c
}

// UpkeepTurn is a reboot or an agent upgrade that has begun.
type UpkeepTurn struct {
	// Chore is Reboot or AgentUpgrade.
	Chore Chore `json:"chore"`
	// Since is when it began.
	Since metav1.MicroTime `json:"since"`
	// CatchUp is true if the machine was not serving then. Other machines then do not wait for it.
	CatchUp bool `json:"catchUp,omitempty"`
	// Force skips a reboot's drain.
	Force bool `json:"force,omitempty"`
	// Cancelled ends a reboot that is already asked for, if the machine does not return.
	Cancelled bool `json:"cancelled,omitempty"`
	// AskedAt is recorded before Linode is first asked for the reboot.
	AskedAt *metav1.MicroTime `json:"askedAt,omitempty"`
	// Boot names the boot that the reboot is to end.
	Boot string `json:"boot,omitempty"`
	// Version is that of the agent to install.
	Version string `json:"version,omitempty"`
	// SHA256 is the digest of its package.
	SHA256 string `json:"sha256,omitempty"`
	// BackAt is when the agent was heard after the reboot or the upgrade.
	BackAt *metav1.MicroTime `json:"backAt,omitempty"`
	// Failure says why the upgrade failed.
	Failure string `json:"failure,omitempty"`
}

// UpgradeStop records the failure that stopped a fleet's agent upgrade.
type UpgradeStop struct {
	// Version is the one that is no longer installed unasked.
	Version string `json:"version"`
	// Message names the machine, and says what happened.
	Message string `json:"message"`
}
