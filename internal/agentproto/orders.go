package agentproto

import "github.com/skein-fleet/skein/pkg/api/host"

// Orders is everything that an agent should be doing.
type Orders struct {
	// Epoch and Index place the orders in the cluster's history.
	Epoch uint64 `json:"epoch"`
	Index uint64 `json:"index"`

	Machine    string `json:"machine"`
	InstanceID int    `json:"instanceID"`
	Region     string `json:"region"`

	// TemplateSpec has every field of the machine's template that changes in place,
	// so a new one reaches the agent by itself. Config and Drain below hide its own.
	host.TemplateSpec `json:",inline"`
	// Revision names TemplateSpec and Config together.
	Revision string  `json:"revision"`
	Config   *Config `json:"config,omitempty"`
	// Secrets are written when they change, before any run, and are not kept in
	// the agent's own state.
	Secrets []SecretFile `json:"secrets,omitempty"`
	// SecretsID changes whenever Secrets may have, and tells nothing of their values.
	SecretsID string `json:"secretsID,omitempty" level:"3"`
	// WipeSecrets comes with the drain before a delete, or after a drain that is done
	// already. Once the steps are done, and before it says so, the agent removes every Secret's file.
	WipeSecrets bool `json:"wipeSecrets,omitempty" level:"3"`
	// Keys are root's SSH keys. Nil leaves them all alone.
	Keys *Keys `json:"keys,omitempty" level:"3"`
	// JudgeBoot is set until an instance that Skein created has started. A user script that failed then fails the start.
	JudgeBoot bool `json:"judgeBoot,omitempty" level:"3"`

	// Drain waits for an apply that is running, then starts. If its steps change
	// before it is done, it starts over with the new ones. If it is withdrawn,
	// its running step is ended.
	Drain *Steps `json:"drain,omitempty"`
	// Resume returns a drained machine to service. Checks start afresh after it.
	Resume  *Steps   `json:"resume,omitempty"`
	DryRuns []DryRun `json:"dryRuns,omitempty"`

	// WatchReboot asks whether the distribution wants a reboot.
	WatchReboot bool `json:"watchReboot,omitempty" level:"2"`
	// Upgrade waits for a configuration run to end.
	Upgrade *Upgrading `json:"upgrade,omitempty" level:"2"`

	// Slot's volumes, and the discovery files, are in place before any apply or resume.
	Slot *Slot `json:"slot,omitempty" level:"2"`

	// The application in TemplateSpec runs while the machine is not drained. It starts anew with each
	// Revision, once that one's apply has succeeded. A drain stops it after the steps, and a resume starts it before them.
	//
	// HoldApp leaves whatever runs as it is: nothing is started, replaced or removed. A drain still stops it.
	HoldApp bool `json:"holdApp,omitempty" level:"3"`
	// KeepApp leaves an application that is running as it is, even if it is of another Revision. That is so outside
	// a machine's turn, since a restored cluster would otherwise take every machine back at once.
	KeepApp   bool      `json:"keepApp,omitempty" level:"3"`
	Variables Variables `json:"variables,omitempty" level:"3"`
	// Fetch lists what the machine keeps on its disk, the most urgent first. All else that the agent fetched goes, once nothing runs from it.
	Fetch []Artifact `json:"fetch,omitempty" level:"3"`
	// Runs hold a drain and an upgrade until they have ended.
	Runs []Run `json:"runs,omitempty" level:"3"`

	// Gauges are set only in an autoscaled fleet.
	Gauges []Gauge `json:"gauges,omitempty" level:"2"`
}

// OlderThan reports whether o must be ignored by an agent that has seen other.
func (o *Orders) OlderThan(other *Orders) bool {
	return Position{other.Epoch, other.Index}.After(Position{o.Epoch, o.Index})
}

// Code is a bundle and what a run of it needs.
type Code struct {
	Bundle  host.BundleSpec   `json:"bundle"`
	Facts   map[string]string `json:"facts,omitempty"`
	Timeout host.Duration     `json:"timeout"`
	// Groups are the Ansible groups that the machine is in.
	Groups []string `json:"groups,omitempty" level:"2"`
}

// Config orders an apply.
type Config struct {
	// ID changes when the machine must apply again. A failed apply is retried,
	// with back-off, only on a machine that has never converged; one that was
	// Busy is always retried.
	ID   string `json:"id"`
	Code `json:",inline"`
	// Hold forbids starting an apply or a drift check.
	Hold       bool          `json:"hold,omitempty"`
	DriftCheck host.Duration `json:"driftCheck,omitempty"`
}

// SecretFile is a file to write.
type SecretFile struct {
	Path string `json:"path"`
	Data []byte `json:"data"`
	// Owner and Group are names or numbers. Empty means the agent's own.
	Owner string `json:"owner,omitempty" level:"2"`
	Group string `json:"group,omitempty" level:"2"`
	// Mode is in octal. Empty means 0600.
	Mode string `json:"mode,omitempty" level:"2"`
	// Roll ties the file to Config.ID: while that apply has yet to start, a
	// file that is there already stays as it is.
	Roll bool `json:"roll,omitempty" level:"2"`
}

// Keys says which lines of root's authorized_keys are Skein's.
type Keys struct {
	// Declared are those that the template has now.
	Declared []string `json:"declared,omitempty"`
	// Initial are those that Linode was given at the create. They, and any
	// that the agent has added since, go once they are no longer declared.
	Initial []string `json:"initial,omitempty"`
}

// Steps is a list of steps to run to the end, once for each ID.
type Steps struct {
	ID    string      `json:"id"`
	Steps []host.Step `json:"steps,omitempty"`
}

// DryRun orders one dry run. Its result stays in reports until the order goes.
type DryRun struct {
	ID   string `json:"id"`
	Code `json:",inline"`
	// Diff keeps values and diffs in memory, for a Question.
	Diff bool `json:"diff,omitempty"`
}

// Report is everything that an agent has to say. It holds no times or counters,
// so that it is unchanged while nothing changes.
type Report struct {
	Version string `json:"version"`
	// Capabilities tell which level the agent is at.
	Capabilities []string `json:"capabilities,omitempty" level:"2"`
	// Orders places the orders that the agent holds, so that a server can tell that it is behind them.
	Orders Position `json:"orders,omitzero" level:"2"`
	// Revision is that of the orders under which Ready was decided. The agent
	// takes on a new one only once it has a verdict from each of its checks,
	// made after any apply that the orders asked for has ended.
	Revision string `json:"revision,omitempty"`
	// Ready is true while every readiness check passes.
	Ready bool `json:"ready"`
	// NotReady names a failing check and says how it fails.
	NotReady string `json:"notReady,omitempty"`
	// Checks has the result of each readiness check, once all have been tried.
	Checks []CheckResult `json:"checks,omitempty" level:"3"`
	// Faltering names a check that still counts as passing, though its latest try failed.
	Faltering string `json:"faltering,omitempty" level:"3"`
	// BootFailure says, under JudgeBoot, how the user's script failed, with its last lines. Ready is then false.
	BootFailure string `json:"bootFailure,omitempty" level:"3"`
	// Secrets is the state of the Secrets' files. It is absent until the agent has had orders since it started.
	Secrets *SecretsReport `json:"secrets,omitempty" level:"3"`
	// KeysError says why root's SSH keys are not as ordered.
	KeysError string `json:"keysError,omitempty" level:"3"`

	Config *ConfigReport `json:"config,omitempty"`
	Drain  *StepsReport  `json:"drain,omitempty"`
	// Resume is Done only once Ready reflects checks made after its last step.
	Resume  *StepsReport           `json:"resume,omitempty"`
	DryRuns map[string]host.Result `json:"dryRuns,omitempty"`
	// GossipKeys names the gossip keys in use, as gossip.KeyringID gives it.
	GossipKeys string `json:"gossipKeys,omitempty"`
	// GossipPort is set if the agent could not have the port that it was given.
	GossipPort int `json:"gossipPort,omitempty" level:"2"`

	// AppKept is true while KeepApp keeps the application from being as ordered.
	AppKept bool `json:"appKept,omitempty" level:"3"`
	// NoRoom, if set, says which disk is too full for the application to be started again.
	NoRoom string `json:"noRoom,omitempty" level:"3"`
	// AppStarting is true from the agent's start of the application until that fails, or is up and has been checked.
	AppStarting bool        `json:"appStarting,omitempty" level:"3"`
	AppFailure  *AppFailure `json:"appFailure,omitempty" level:"3"`
	Fetched     []Fetched   `json:"fetched,omitempty" level:"3"`
	Runs        []RunReport `json:"runs,omitempty" level:"3"`

	Upkeep *UpkeepReport `json:"upkeep,omitempty" level:"2"`

	Slot      *SlotReport      `json:"slot,omitempty" level:"2"`
	Discovery *DiscoveryReport `json:"discovery,omitempty" level:"2"`
}

// CheckResult is how one readiness check stands.
type CheckResult struct {
	Name string `json:"name"`
	// Failing is true once its failures count.
	Failing bool `json:"failing,omitempty"`
	// Message says how a recent try failed. The agent changes it ever more rarely if each try differs.
	Message string `json:"message,omitempty"`
}

// MaxCheckMessage bounds the Message of a CheckResult.
const MaxCheckMessage = 400

// Position is a place in the cluster's history.
type Position struct {
	Epoch uint64 `json:"epoch"`
	Index uint64 `json:"index"`
}

// After reports whether p comes later than other.
func (p Position) After(other Position) bool {
	return p.Epoch > other.Epoch || p.Epoch == other.Epoch && p.Index > other.Index
}

// ConfigReport is the state of the apply that Config ordered.
type ConfigReport struct {
	ID string `json:"id"`
	// Result is nil until the first try ends. Clean means converged.
	Result *host.Result `json:"result,omitempty"`
	// Drift is the result of the last drift check since then.
	Drift *host.Result `json:"drift,omitempty"`
	// OwnerMissing marks an apply that failed with a Secret's user or group still absent.
	OwnerMissing bool `json:"ownerMissing,omitempty" level:"2"`
}

// SecretsReport is the state of the Secrets' files.
type SecretsReport struct {
	// ID is the SecretsID of the orders that the agent last acted on.
	ID string `json:"id,omitempty"`
	// Error says why a file could not be written or removed. The agent keeps trying.
	Error string `json:"error,omitempty"`
	// Wiped is true once the agent has acted on WipeSecrets. Error names what it could not remove.
	Wiped bool `json:"wiped,omitempty"`
}

// StepsReport is the progress of Steps.
type StepsReport struct {
	ID string `json:"id"`
	// Done acknowledges that every step succeeded.
	Done bool `json:"done,omitempty"`
	// Message names the step that is running, and its last failure if it had one.
	Message string `json:"message,omitempty"`
	Failing bool   `json:"failing,omitempty"`
}
