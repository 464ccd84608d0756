package host

// TemplateSpec describes a machine.
type TemplateSpec struct {
	// ProviderSpec describes the Linode instance.
	ProviderSpec ProviderSpec `json:"providerSpec,omitzero"`
	// ProviderConfig is the former name of providerSpec. It is accepted with a warning.
	ProviderConfig *ProviderSpec `json:"providerConfig,omitempty"`
	// FailureDomain pins the region, in place of the one in providerSpec.
	FailureDomain string `json:"failureDomain,omitempty"`
	// Readiness lists checks that must all pass. With none, an enrolled machine is ready.
	Readiness []Check `json:"readiness,omitempty"`
	// Drain says how a machine is emptied before it is deleted.
	Drain Drain `json:"drain,omitzero"`
	// Config names the configuration code that each machine applies.
	Config *Config `json:"config,omitempty"`
	// App is the application that each machine runs, after any config.
	App *App `json:"app,omitempty" level:"3"`
	// Discovery keeps files on each machine that list the members of fleets.
	Discovery []Discovery `json:"discovery,omitempty" level:"2"`
}

// Converges reports whether a machine has a bundle to apply again, or an application to restart.
func (s *TemplateSpec) Converges() bool { return s.Config != nil || s.App != nil }

// DrainsFirst reports whether a machine is drained before it moves in place.
func (s *TemplateSpec) DrainsFirst() bool {
	return s.App != nil || s.Config != nil && s.Config.DrainFirst
}

// ProviderSpec holds exactly one of value and valueFrom.
type ProviderSpec struct {
	// Value describes the instance in place.
	Value *Linode `json:"value,omitempty"`
	// ValueFrom takes the description from a MachineClass.
	ValueFrom *ProviderSource `json:"valueFrom,omitempty"`
}

// ProviderSource says where a providerSpec comes from.
type ProviderSource struct {
	// MachineClass names the class.
	MachineClass NameRef `json:"machineClass"`
}

// NameRef names an object whose kind is implied.
type NameRef struct {
	// Name is the object's name.
	Name string `json:"name"`
}

// Linode describes an instance.
type Linode struct {
	// Region is the Linode region, such as us-ord. A failure domain takes its place.
	Region         string `json:"region,omitempty"`
	LinodeSettings `json:",inline"`
	// Regions overrides settings for machines in one region. A field that is set there replaces the general one, and an empty list means none.
	Regions map[string]LinodeSettings `json:"regions,omitempty"`
}

// LinodeSettings are the settings that a region can override.
type LinodeSettings struct {
	// Type is the plan, such as g6-standard-1.
	Type string `json:"type,omitempty"`
	// FallbackTypes are tried in order when type is sold out. A machine of such a type is up to date.
	FallbackTypes []string `json:"fallbackTypes,omitzero" level:"2" empty:"3"`
	// Image is an image with cloud-init, such as linode/debian12.
	Image string `json:"image,omitempty"`
	// Tags are added to every instance, beside the cluster's own tag.
	Tags []string `json:"tags,omitzero" empty:"3"`
	// AuthorizedKeys are SSH public keys for root. The agent adds and removes them on running machines, and touches no others.
	AuthorizedKeys []string `json:"authorizedKeys,omitzero" empty:"3"`
	// AuthorizedUsers are Linode users whose SSH keys new machines accept.
	AuthorizedUsers []string `json:"authorizedUsers,omitzero" empty:"3"`
	// PrivateIP adds a private IPv4 address.
	PrivateIP *bool `json:"privateIP,omitempty"`
	// FirewallID attaches a Cloud Firewall.
	FirewallID int `json:"firewallID,omitempty"`
	// VPC puts the instance in a VPC subnet.
	VPC *VPC `json:"vpc,omitempty"`
	// AntiAffinity spreads instances over hosts, with placement groups that Skein makes and removes.
	AntiAffinity *bool `json:"antiAffinity,omitempty"`
	// DiskEncryption is enabled or disabled. Left out, Linode decides.
	DiskEncryption string `json:"diskEncryption,omitempty"`
	// BackupsEnabled turns on Linode's paid backups.
	BackupsEnabled *bool `json:"backupsEnabled,omitempty"`
	// UserData is your own cloud-init user data. With Skein's part it must fit in 16,384 bytes.
	UserData string `json:"userData,omitempty"`
	// NodeBalancers lists the NodeBalancer ports that a Ready machine serves.
	NodeBalancers []NodeBalancer `json:"nodeBalancers,omitzero" empty:"3"`
}

// VPC places an instance in a subnet.
type VPC struct {
	// SubnetID is the subnet's id.
	SubnetID int `json:"subnetID"`
	// NAT1To1 maps the instance's public address to its VPC address.
	NAT1To1 bool `json:"nat1to1,omitempty"`
}

// NodeBalancer names a NodeBalancer port that machines serve.
type NodeBalancer struct {
	// ID is the NodeBalancer's id.
	ID int `json:"id"`
	// ConfigID is the id of its port configuration.
	ConfigID int `json:"configID"`
	// Port is the port on the machine.
	Port int `json:"port"`
	// DrainDelay is how long the node is in drain mode before the machine's own drain starts. Default 30s.
	DrainDelay *Duration `json:"drainDelay,omitempty"`
}

// Drain says how a machine is emptied.
type Drain struct {
	// Timeout is how long the steps may take before onTimeout applies. Default 1h.
	Timeout Duration `json:"timeout,omitempty"`
	// OnTimeout is DeleteIfLost (the default), Hold or Delete.
	OnTimeout OnTimeout `json:"onTimeout,omitempty"`
	// Steps run in order. One that fails is retried.
	Steps []Step `json:"steps,omitempty"`
	// ResumeSteps return a drained machine to service, after standby or an update with drainFirst.
	ResumeSteps []Step `json:"resumeSteps,omitempty"`
}

// OnTimeout says what happens to a machine whose drain is not acknowledged.
type OnTimeout string

// The timeout policies.
const (
	OnTimeoutDeleteIfLost OnTimeout = "DeleteIfLost"
	OnTimeoutHold         OnTimeout = "Hold"
	OnTimeoutDelete       OnTimeout = "Delete"
)

// Config says which configuration code a machine applies.
type Config struct {
	// Bundle names a ConfigBundle.
	Bundle string `json:"bundle"`
	// Facts reach the engine as facts or variables.
	Facts map[string]string `json:"facts,omitempty"`
	// Groups are the Ansible groups that each machine is in, for plays and group_vars.
	Groups []string `json:"groups,omitempty" level:"2"`
	// Secrets are written to the machine before each run.
	Secrets []SecretFile `json:"secrets,omitempty"`
	// Timeout bounds one run. Default 30m.
	Timeout Duration `json:"timeout,omitempty"`
	// DriftCheck runs a dry run about this often and sets ConfigInSync. It never applies. Left out, there is none.
	DriftCheck Duration `json:"driftCheck,omitempty"`
	// MaxParallel is how many machines move in place at once. Default 1.
	MaxParallel int32 `json:"maxParallel,omitempty"`
	// DrainFirst drains a machine before it moves in place. If maxUnavailable is 0, Skein adds a stand-in meanwhile.
	DrainFirst bool `json:"drainFirst,omitempty"`
	// Resolved is the bundle as this revision pinned it. Skein writes it on owned sets and on machines.
	Resolved *BundleSpec `json:"resolved,omitempty"`
}

// SecretFile writes one key of a Secret to a file.
type SecretFile struct {
	// Name is the Secret's name.
	Name string `json:"name"`
	// Key is the key inside it.
	Key string `json:"key"`
	// Path is the file to write. A relative path is under the agent's state folder.
	Path string `json:"path"`
	// Owner is the file's user, by name or number. The bundle may create it. Default root.
	Owner string `json:"owner,omitempty" level:"2"`
	// Group is the file's group, by name or number. The bundle may create it. Default root.
	Group string `json:"group,omitempty" level:"2"`
	// Mode is the file's permissions, in octal and in quotes. Default "0600".
	Mode string `json:"mode,omitempty" level:"2"`
	// OnChange is Roll (the default), which moves machines to a new value in place, each with a config run, or Rewrite, which gives it to all at once.
	OnChange OnChange `json:"onChange,omitempty" level:"2"`
}

// OnChange says how a Secret's new value reaches machines. Empty means OnChangeRoll.
type OnChange string

// The ways for a new value to reach machines.
const (
	OnChangeRewrite OnChange = "Rewrite"
	OnChangeRoll    OnChange = "Roll"
)
