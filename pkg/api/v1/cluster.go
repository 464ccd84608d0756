package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Response headers beyond Kubernetes' own.
const (
	// HeaderServers lists every server's API address, as host:port separated by commas.
	HeaderServers = "Skein-Servers"
	// HeaderNotApplied marks a 503 whose request certainly changed nothing, so any method may be sent again.
	HeaderNotApplied = "Skein-Not-Applied"
	// HeaderKeyID, on a backup, names the cluster key that opens it.
	HeaderKeyID = "Skein-Key-Id"
	// HeaderKeepEarlier marks a backup that cannot take the place of an earlier one. Its value is one word for the cause.
	HeaderKeepEarlier = "Skein-Keep-Earlier"
)

// ClusterStatus describes the control plane. A server gives it even without quorum.
type ClusterStatus struct {
	ID string `json:"id"`
	// Tag is on every instance of this cluster.
	Tag     string         `json:"tag"`
	Servers []ServerStatus `json:"servers"`
	Quorum  bool           `json:"quorum"`
	// FailureTolerance is how many more servers can fail without losing quorum.
	FailureTolerance int `json:"failureTolerance"`
	// Level says which features the cluster has. It rises once every server is
	// upgraded.
	Level int `json:"level,omitempty"`
	// Frozen says why the cluster is frozen, and is empty if it is not.
	Frozen   string   `json:"frozen,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Backups is nil if none are scheduled.
	Backups *BackupStatus `json:"backups,omitempty" level:"2"`
	// Rotation is the latest change of the cluster key or the CA, finished or not.
	Rotation *RotationStatus `json:"rotation,omitempty" level:"2"`
}

// ServerStatus describes one server.
type ServerStatus struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Address string `json:"address"`
	Version string `json:"version,omitempty"`
	// Level is the highest that it has announced.
	Level   int  `json:"level,omitempty"`
	Leader  bool `json:"leader"`
	Voter   bool `json:"voter"`
	Healthy bool `json:"healthy"`
	// Index is the last log entry that it applied, and Lag how far that is behind the others.
	Index  uint64 `json:"index"`
	Lag    uint64 `json:"lag"`
	Agents int    `json:"agents"`
	// CertificateExpires is when its current certificate lapses unless renewed.
	CertificateExpires metav1.Time `json:"certificateExpires,omitzero"`
}

// ClusterRequest holds the options of a cluster operation.
type ClusterRequest struct {
	// Server names the server to remove, or to hand leadership to.
	Server string `json:"server,omitempty"`
	// TTL is the life of a join token. Default 1h.
	TTL Duration `json:"ttl,omitempty"`
	// InstanceIDs are the strays to delete.
	InstanceIDs []int `json:"instanceIDs,omitempty"`
	// RequestID lets the start of a rotation be sent again without starting another.
	RequestID string `json:"requestID,omitempty" level:"2"`
	// Hold starts a rotation of the CA that keeps both working until a request with Finish.
	Hold   bool `json:"hold,omitempty" level:"2"`
	Finish bool `json:"finish,omitempty" level:"2"`
	// Force is Finish, and also stops waiting for agents that have not confirmed.
	Force bool `json:"force,omitempty" level:"2"`
	// Copied, on rotate-key, starts nothing. It says that the operator knows of the present key, so that earlier backups may be pruned.
	Copied bool `json:"copied,omitempty" level:"3"`
}

// ClusterResult is what a cluster operation did.
type ClusterResult struct {
	Message string `json:"message"`
	// Token is a single-use server join token.
	Token string `json:"token,omitempty"`
	// Rotation is the one that was started or let go on.
	Rotation *RotationStatus `json:"rotation,omitempty" level:"2"`
}

// Stray is a difference between the cluster's machines and Linode.
type Stray struct {
	InstanceID int    `json:"instanceID"`
	Label      string `json:"label"`
	Region     string `json:"region,omitempty"`
	Type       string `json:"type,omitempty"`
	// Problem is Unknown (it has the cluster's tag and no machine) or Missing (its machine exists and Linode does not list it).
	Problem string `json:"problem"`
	Machine string `json:"machine,omitempty"`
	// VolumeID or Address is set, in place of InstanceID, for what a slot would own.
	VolumeID int    `json:"volumeID,omitempty" level:"2"`
	Address  string `json:"address,omitempty" level:"2"`
	Slot     string `json:"slot,omitempty" level:"2"`
}

// The values of Stray.Problem.
const (
	StrayUnknown = "Unknown"
	StrayMissing = "Missing"
)

// Role is what a user may do. Each includes the ones before it.
type Role string

// The roles.
const (
	RoleViewer   Role = "viewer"
	RolePlanner  Role = "planner"
	RoleOperator Role = "operator"
	RoleAdmin    Role = "admin"
)

// UserRequest adds a user.
type UserRequest struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// TTL is the credential's life. Zero means that it lasts until revoked.
	TTL Duration `json:"ttl,omitempty"`
	// Scope limits the user to the objects whose names match one of these patterns, and all that those own.
	Scope []string `json:"scope,omitzero" level:"2"`
	// MayRunCode lets a planner dry-run code and facts that no operator has applied, and read diffs. They can then read their machines' Secrets.
	MayRunCode bool `json:"mayRunCode,omitempty" level:"3"`
}

// RenewRequest gives a user a new credential, with the same role and scope.
type RenewRequest struct {
	// TTL is the new credential's life. Zero means as long as the last one's.
	TTL Duration `json:"ttl,omitempty"`
	// Grace is how long the earlier credentials go on working. Default 24h.
	Grace *Duration `json:"grace,omitempty"`
}

// User is someone who may call the API.
type User struct {
	Name      string       `json:"name"`
	Role      Role         `json:"role"`
	CreatedAt metav1.Time  `json:"createdAt"`
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// Scope is empty for a user of the whole cluster.
	Scope []string `json:"scope,omitempty" level:"2"`
	// MayRunCode is set for a planner who may dry-run any code. Operators and admins always may.
	MayRunCode bool `json:"mayRunCode,omitempty" level:"3"`
	// GraceUntil is when the last of their earlier credentials ends, after a renewal.
	GraceUntil *metav1.Time `json:"graceUntil,omitempty" level:"2"`
	// Config is the user's kubeconfig file. It is given once, when the user is added or renewed.
	Config string `json:"config,omitempty"`
}
