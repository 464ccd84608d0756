package state

import (
	"net"
	"strconv"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Record is anything stored in a table. A stored record is never changed:
// writers put a copy.
type Record interface{ GetName() string }

// Key names a record that is not an API object.
type Key struct {
	Name string `json:"name"`
}

// GetName implements Record.
func (k Key) GetName() string { return k.Name }

// Cluster is the one record that describes the cluster itself.
type Cluster struct {
	ID     string `json:"id"`
	CACert []byte `json:"caCert"`
	CAKey  []byte `json:"caKey"`
	// Epoch grows with each restore and recover, whose log indexes start over.
	Epoch uint64 `json:"epoch"`
	// Frozen says why Linode writes and agent orders have stopped.
	Frozen string `json:"frozen,omitempty"`
	// Account is the Linode user whose token has been seen to own the fleet.
	Account int `json:"account,omitempty"`
	// GossipKeys holds one key, or two during a rotation. The first encrypts.
	GossipKeys [][]byte `json:"gossipKeys"`
	// NextGossipKey is the key that a rotation is moving to.
	NextGossipKey []byte `json:"nextGossipKey,omitempty"`
	// Removed lists servers whose certificates are refused.
	Removed []string `json:"removed,omitempty"`
	// Level is what every member has announced that it reads. Ask LevelOf.
	Level int `json:"level,omitempty" level:"2"`
	// Succession leads from each earlier CA to the next, oldest first.
	Succession []Succession `json:"succession,omitempty" level:"2"`
}

const singleton = "only"

// GetName implements Record.
func (*Cluster) GetName() string { return singleton }

// Tag is the Linode tag on each of the cluster's instances.
func (c *Cluster) Tag() string { return "skein-" + c.ID }

// KindCluster is the kind of a Cluster's Ref.
const KindCluster = "Cluster"

// Ref is what Events about the cluster itself involve.
func (c *Cluster) Ref() v1.Ref { return v1.Ref{Kind: KindCluster, Name: c.ID} }

// NextEpoch is later than any that the cluster has had, even one that began
// after this record was stored, which only the clock can know.
func (c *Cluster) NextEpoch(now time.Time) uint64 { return max(c.Epoch+1, uint64(now.UnixMilli())) }

// Ports are the ports that a server listens on.
type Ports struct {
	API    int `json:"api"`
	Agent  int `json:"agent"`
	Raft   int `json:"raft"`
	Gossip int `json:"gossip"`
}

// Server is a member of the cluster, keyed by its id.
type Server struct {
	Key
	Title string `json:"title"` // the name in its config file
	Host  string `json:"host"`
	Ports Ports  `json:"ports"`
}

// Address joins the server's host with one of its ports.
func (s *Server) Address(port int) string { return net.JoinHostPort(s.Host, strconv.Itoa(port)) }

// User may call the API with the token whose hash is kept here.
type User struct {
	Key
	Role      v1.Role   `json:"role"`
	TokenHash string    `json:"tokenHash"`
	CreatedAt time.Time `json:"createdAt"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// Scope is nil for a user of the whole cluster.
	Scope     []string      `json:"scope,omitempty" level:"2"`
	RenewedAt time.Time     `json:"renewedAt,omitzero" level:"2"`
	Former    []FormerToken `json:"former,omitempty" level:"2"`
	// MayRunCode is only ever set for a planner.
	MayRunCode bool `json:"mayRunCode,omitempty" level:"3"`
}

// FormerToken still works for a while after a renewal.
type FormerToken struct {
	Hash  string    `json:"hash"`
	Until time.Time `json:"until"`
}

// JoinToken admits one server. It is keyed by the hash of its secret.
type JoinToken struct {
	Key
	ExpiresAt time.Time `json:"expiresAt"`
	// UsedBy is the one server that may present it again, after a lost answer.
	UsedBy string `json:"usedBy,omitempty"`
}

// Tombstone remembers a removed machine, so that an instance or a NodeBalancer
// node that lands late can be recognised. It is keyed by the machine's node label.
type Tombstone struct {
	Key
	Machine string    `json:"machine"`
	At      time.Time `json:"at"`
	// Balancers are where a node of it may have been left.
	Balancers []v1.NodeBalancer `json:"balancers,omitempty"`
}

// Group is a placement group, keyed by its label. It is stored before it is made.
type Group struct {
	Key
	Fleet    v1.Ref `json:"fleet"`
	Region   string `json:"region"`
	ID       int    `json:"id,omitempty"`
	Limit    int    `json:"limit,omitempty"`
	Deleting bool   `json:"deleting,omitempty"`
	// Others counts members that are not machines, such as released instances.
	Others int `json:"others,omitempty"`
	// Asked is true from just before a create until the group is found.
	Asked bool `json:"asked,omitempty" level:"3"`
}

// Blob says that a majority of servers holds the bundle with this digest.
type Blob struct {
	Key
	Size       int64     `json:"size"`
	UploadedAt time.Time `json:"uploadedAt"`
	// Scopes are those of the scoped users who have shown that they have it.
	Scopes []string `json:"scopes,omitempty" level:"2"`
}

// History is what Skein keeps about a fleet beyond its objects. A fleet is a
// top-level owner with all that it owns; the key is that owner's reference.
type History struct {
	Key
	// Revisions run oldest first, each with a template of its own. The last is current.
	Revisions []Revision `json:"revisions"`
	// Restart and Converge change with each `rollout restart` and `converge`.
	Restart  int64 `json:"restart,omitempty"`
	Converge int64 `json:"converge,omitempty"`
	// Converged is the last value of Converge that reached every machine that it could.
	Converged int64 `json:"converged,omitempty" level:"2"`
	// Asked is the last value of Converge that every machine must reach, whatever Secrets it holds. Nil means the newest.
	Asked *int64 `json:"asked,omitempty" level:"3"`
	// Rewritten changes each time that all machines are given a Secret at once. Written is its last value that they have answered.
	Rewritten int64 `json:"rewritten,omitempty" level:"3"`
	Written   int64 `json:"written,omitempty" level:"3"`
	// PruneAfter is set on a pruned fleet, which is deleted once these serve.
	PruneAfter []v1.Ref `json:"pruneAfter,omitempty" level:"3"`
	// FormerSecrets run oldest first.
	FormerSecrets []FormerSecret `json:"formerSecrets,omitempty" level:"2"`
	// After an undo these stand in for the class and the bundle of that name,
	// until the class or bundle is applied again.
	PinnedClass  *Pin[v1.Linode]     `json:"pinnedClass,omitempty"`
	PinnedBundle *Pin[v1.BundleSpec] `json:"pinnedBundle,omitempty"`
	// PinnedProgram does the same for the digest of the application's bundle.
	PinnedProgram *Pin[string] `json:"pinnedProgram,omitempty" level:"3"`
	// Image is the digest that the application's image had when it was last applied, or that an undo returned to.
	Image *Pin[string] `json:"image,omitempty" level:"3"`
	// LostImage is set while a registry says that it will not give out an image of this fleet.
	LostImage LostImage `json:"lostImage,omitzero" level:"3"`
	// RolledBack says why the current revision was returned to automatically.
	RolledBack string `json:"rolledBack,omitempty"`
	// Teardown says how the machines of an owner that is being deleted go.
	Teardown v1.Removal `json:"teardown,omitzero"`
}

// Current returns the revision that the fleet is moving to.
func (h *History) Current() *Revision { return &h.Revisions[len(h.Revisions)-1] }

// Rhythm is the most machines that a predictive fleet's load needed in each of
// the last hours. The key is the fleet's reference.
type Rhythm struct {
	Key
	// Metrics is the hash of the metrics under which it was learnt.
	Metrics string    `json:"metrics"`
	From    time.Time `json:"from"`
	// Needs is -1 for an hour without readings.
	Needs []int32 `json:"needs"`
}

// FormerSecret is what a file holds on the machines that a rolled Secret has yet to reach.
type FormerSecret struct {
	Secret string `json:"secret"`
	Key    string `json:"key"`
	Path   string `json:"path"`
	Data   []byte `json:"data"`
	// Until is the value of Converge from which a machine has a later value.
	Until int64 `json:"until"`
	// Same is true if the fleet is moving to this very value again.
	Same bool `json:"same,omitempty" level:"3"`
}

// EarlierSecret is what the Secret of this name held when it last rolled out, before its present values.
type EarlierSecret struct {
	Key
	Data map[string][]byte `json:"data"`
}

// LostImage is a digest that has left its registry, or to which access is denied.
type LostImage struct {
	Digest string `json:"digest"`
	Denied bool   `json:"denied,omitempty"`
}

// Pin is what a named class or bundle once held.
type Pin[T any] struct {
	Name  string `json:"name"`
	Value T      `json:"value"`
}

// Revision is a template with its class and bundle resolved.
type Revision struct {
	Number    int64     `json:"number"`
	Hash      string    `json:"hash"`
	CreatedAt time.Time `json:"createdAt"`
	Note      string    `json:"note,omitempty"`
	Completed bool      `json:"completed,omitempty"`
	// Failed says why its rollout stopped, if it never completed.
	Failed string `json:"failed,omitempty" level:"2"`
	// Stopped is what Failed said, if it then completed after all.
	Stopped string `json:"stopped,omitempty" level:"3"`
	// Returning is set on a revision that completed before, until it has done so again.
	Returning bool `json:"returning,omitempty" level:"2"`
	// Release is set until its release command has succeeded.
	Release *PendingRelease `json:"release,omitempty" level:"3"`
	// Reverts is true if its template had completed before it was entered.
	Reverts bool `json:"reverts,omitempty" level:"3"`
	// ReturnsTo is the earlier entry that has the same template.
	ReturnsTo int64 `json:"returnsTo,omitempty" level:"3"`
	// User made the entry. Message is what they said of it.
	User    string `json:"user,omitempty" level:"2"`
	Message string `json:"message,omitempty" level:"2"`
	// Changes is how it differed from the revision that it followed.
	Changes []v1.FieldChange `json:"changes,omitempty"`

	// Template has providerSpec.value, config.resolved and app.digest filled in. Class names
	// the class that the value came from.
	Template v1.Template `json:"template"`
	Class    string      `json:"class,omitempty"`
	Restart  int64       `json:"restart,omitempty"`
}

// position is how far the state has come. It is stored beside the records so
// that a view of them always has the matching one.
type position struct {
	// Index is the last Raft entry applied.
	Index uint64 `json:"index"`
	// Version counts writes. Each object's resourceVersion is that of its last.
	Version uint64 `json:"version"`
}

func (*position) GetName() string { return singleton }

// Stray is an instance that the cluster knows not to be a machine's, because it has
// reported or released it. It is named by the instance's id.
type Stray struct {
	Key
	// At is when it was released, or at most a week before it was last listed.
	At time.Time `json:"at"`
}

// StrayKey names the record of an instance.
func StrayKey(instanceID int) Key { return Key{Name: strconv.Itoa(instanceID)} }
