package agentproto

import (
	"time"

	"github.com/skein-fleet/skein/pkg/api/host"
)

// Upgrading orders the agent to replace itself, once for each ID.
type Upgrading struct {
	ID      string `json:"id"`
	Version string `json:"version"`
	// SHA256 names the package under PathPackages.
	SHA256 string `json:"sha256"`
}

// UpgradePatience is how long a new agent has to connect and stay connected,
// before the machine puts the former one back.
func UpgradePatience(heartbeat host.Duration) host.Duration {
	const least = host.Duration(15 * time.Second)
	return max(12*heartbeat, least)
}

// UpkeepReport is what reboots and upgrades need to know of a machine.
type UpkeepReport struct {
	// Boot differs after each reboot.
	Boot string `json:"boot"`
	// Package is the kind that the agent can upgrade itself with, such as deb-amd64, or is empty.
	Package string `json:"package,omitempty"`
	// RebootRequired is nil unless Orders.WatchReboot is set and the agent has looked.
	RebootRequired *bool `json:"rebootRequired,omitempty"`
	// RebootUnknown says why the host cannot tell. Its flag file is still heeded.
	RebootUnknown string `json:"rebootUnknown,omitempty"`
	// Upgraded is the ID of the last Upgrading that has ended, and Failure says why it failed.
	Upgraded string `json:"upgraded,omitempty"`
	Failure  string `json:"failure,omitempty"`
}
