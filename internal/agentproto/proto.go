// Package agentproto is the protocol between skein-agent and skein-controld.
//
// An agent calls any server's agent port over HTTPS (HTTP/1.1). It enrols once,
// then upgrades a request to a link on which each side sends JSON messages, one
// to a line. Both directions carry whole states, never deltas, so a lost or
// repeated message does no harm. Unknown fields are ignored: that is how the
// protocol grows.
package agentproto

import "github.com/skein-fleet/skein/pkg/api/host"

// Routes on the agent port. An error is a status with one line of plain text:
// 403 for a wrong secret or key, 410 if the machine no longer exists, 429 and
// 503 for "try again, elsewhere if possible".
const (
	// PathEnrol takes a POST of EnrolRequest, without a client certificate.
	PathEnrol = "/v1/enrol"
	// PathRenew takes an empty POST with the current certificate, even an
	// expired one, and answers with an EnrolResponse for the same key.
	PathRenew = "/v1/renew"
	// PathLink takes a GET with "Connection: Upgrade" and "Upgrade: " + Upgrade,
	// and answers 101. It answers 401 to a certificate that has expired or
	// whose CA is being replaced; a renewal then brings the new CA.
	PathLink = "/v1/link"
	// PathBundles, followed by a digest, serves a bundle that the agent's orders name.
	PathBundles = "/v1/bundles/"
	// PathPackages, followed by a SHA-256 in hex, serves an agent package to anyone.
	PathPackages = "/v1/packages/"

	Upgrade = "skein-agent/1"
)

// SilentAfter is the number of heartbeats without a message after which each
// side gives the other up.
const SilentAfter = 3

// EnrolRequest binds a key to a machine.
type EnrolRequest struct {
	UID    string `json:"uid"`
	Secret string `json:"secret"`
	// PublicKey is in PKIX DER form.
	PublicKey []byte `json:"publicKey"`
}

// EnrolResponse carries certificates in DER form.
type EnrolResponse struct {
	Certificate []byte `json:"certificate"`
	CA          []byte `json:"ca"`
}

// FromAgent is a message to a server. The first on a link has a Report. The
// agent sends another whenever its report changes, and an empty message each
// heartbeat, which the server answers with an empty one.
type FromAgent struct {
	Report *Report `json:"report,omitempty"`
	Answer *Answer `json:"answer,omitempty"`
	Piece  *Piece  `json:"piece,omitempty" level:"2"`
	// Samples come once a heartbeat while the orders have gauges.
	Samples *Samples `json:"samples,omitempty" level:"2"`
}

// FromServer is a message to an agent. The first on a link has a Cluster. A
// frozen cluster sends no Orders, and the agent keeps to the last that it had.
type FromServer struct {
	Cluster  *Cluster  `json:"cluster,omitempty"`
	Orders   *Orders   `json:"orders,omitempty"`
	Question *Question `json:"question,omitempty"`
	Members  *Members  `json:"members,omitempty" level:"2"`
	Task     *Task     `json:"task,omitempty" level:"2"`
}

// Cluster tells an agent how to stay in touch.
type Cluster struct {
	// Endpoints are the agent ports to dial, as host:port.
	Endpoints []string      `json:"endpoints"`
	Heartbeat host.Duration `json:"heartbeat"`
	Gossip    Gossip        `json:"gossip,omitzero"`
	// Frozen stops the agent from starting work by itself: retries of a failed
	// apply, and drift checks.
	Frozen bool `json:"frozen,omitempty"`
}

// Gossip lets an agent answer on the gossip port, and try other machines on theirs.
type Gossip struct {
	// The first of the Keys encrypts.
	Keys [][]byte `json:"keys"`
	// Seeds is always empty, so that no agent of any release finds a pool to join.
	Seeds []string `json:"seeds"`
	// Port is the port to listen on. If it is taken, any free one will do.
	Port int `json:"port"`
	// Advertise is the address that peers reach this machine on.
	Advertise string `json:"advertise"`
	// OnCall is always true. Without it, an agent of the previous release would start a pool.
	OnCall bool `json:"onCall,omitempty" level:"2"`
}

// Question asks for text that is never stored in the cluster.
type Question struct {
	ID uint64 `json:"id"`
	// Diff names the dry run whose values and diffs are wanted. If it is empty,
	// the question is for recent config, readiness and drain output.
	Diff string `json:"diff,omitempty"`
	// Reach, if set, asks instead which of these machines answer on their gossip ports.
	Reach *Reach `json:"reach,omitempty" level:"2"`
}

// MaxReach is the most machines that one Question names.
const MaxReach = 32

// Reach names machines that no server hears.
type Reach struct {
	// Machines are gossip addresses, as host:port, by uid.
	Machines map[string]string `json:"machines"`
	// Ports are those of the machines' readiness checks, as address:port, by uid. One that accepts a connection counts too.
	Ports map[string][]string `json:"ports,omitempty" level:"3"`
	// Servers are agent ports, by server id, to pass on to them.
	Servers map[string]string `json:"servers"`
}

// Answer replies to a Question.
type Answer struct {
	ID    uint64 `json:"id"`
	Text  string `json:"text,omitempty"`
	Error string `json:"error,omitempty"`
	// Reached are the uids of those that answered.
	Reached []string `json:"reached,omitempty" level:"2"`
}
