// Package state owns the agent's state folder: its lock, and the one versioned
// file that lets a restarted agent carry on.
package state

import (
	"time"

	"github.com/skein-fleet/skein/agent/internal/cloudinit"
	"github.com/skein-fleet/skein/agent/internal/discovery"
	"github.com/skein-fleet/skein/agent/internal/secret"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// version is the state file's format. Adding a field does not change it.
const version = 1

// defaultHeartbeat serves until a server has given the real one.
const defaultHeartbeat = 10 * time.Second

// State is everything that survives a restart. What its fields point to is
// replaced, never changed, so a copy is safe to read anywhere.
type State struct {
	Version  int                `json:"version"`
	Identity Identity           `json:"identity"`
	Cluster  agentproto.Cluster `json:"cluster"`
	// Gone is set while the cluster says that this machine no longer exists.
	Gone   bool   `json:"gone,omitempty"`
	Work   Work   `json:"work"`
	Placed Placed `json:"placed,omitzero" level:"3"`
}

// Placed is what the agent has put on the machine, and must take away again.
type Placed struct {
	Secrets []secret.Place `json:"files,omitempty"`
	// Keys are the SSH keys that were declared for root, whoever wrote them.
	Keys []string `json:"keys,omitempty"`
}

// Identity is who the agent is. Keys and certificates are in DER form.
type Identity struct {
	UID string `json:"uid"`
	Key []byte `json:"key"`
	// Certificate and CA are empty until the agent has enrolled.
	Certificate []byte `json:"certificate,omitempty"`
	CA          []byte `json:"ca,omitempty"`
	// Instance is the id of the instance that it belongs to, by who said so.
	Instance map[string]string `json:"instance,omitempty"`
}

// Work is what the agent was told to do, and how far it has come.
type Work struct {
	// Orders never holds Secrets.
	Orders *agentproto.Orders `json:"orders,omitempty"`
	// Checks lags behind Orders while an apply is outstanding.
	Checks *Checks                 `json:"checks,omitempty"`
	Apply  agentproto.ConfigReport `json:"apply,omitzero"`
	// Converged and WasReady are set for good, the first time that each is so.
	Converged bool `json:"converged,omitempty"`
	WasReady  bool `json:"wasReady,omitempty"`
	// BootFailure is kept because a reboot clears cloud-init's own record.
	BootFailure *cloudinit.Failure `json:"bootFailure,omitempty" level:"3"`
	// Wiped is set from when the Secrets' files were wiped until that order is withdrawn.
	Wiped   bool                   `json:"wiped,omitempty" level:"3"`
	Drain   Progress               `json:"drain,omitzero"`
	Resume  Progress               `json:"resume,omitzero"`
	DryRuns map[string]host.Result `json:"dryRuns,omitempty"`
	Lists   discovery.Files        `json:"lists,omitempty"`
	// ListsAt is when a server was last known to be keeping them up to date.
	ListsAt time.Time `json:"listsAt,omitzero"`
}

// Checks is the readiness checks of one revision.
type Checks struct {
	Revision string       `json:"revision"`
	List     []host.Check `json:"list,omitempty"`
}

// Progress is how far a drain or a resume has come.
type Progress struct {
	ID    string      `json:"id"`
	Steps []host.Step `json:"steps,omitempty"`
	// Next counts the steps that have succeeded.
	Next int  `json:"next"`
	Done bool `json:"done,omitempty"`
}

// Heartbeat is the cluster's heartbeat, as far as the agent knows.
func (s State) Heartbeat() time.Duration {
	if s.Cluster.Heartbeat <= 0 {
		return defaultHeartbeat
	}
	return s.Cluster.Heartbeat.Std()
}
