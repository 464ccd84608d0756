package cloud

import "time"

// Balancer names one port of a NodeBalancer.
type Balancer struct{ ID, ConfigID int }

// Port is how one port of a NodeBalancer treats its nodes.
type Port struct {
	// UDP ports have no modes: their nodes never read accept or drain.
	UDP           bool
	Check         string // one of the Check constants
	CheckPath     string
	CheckInterval time.Duration
}

// The checks that a port can make of its nodes.
const (
	CheckNone       = "none"
	CheckConnection = "connection"
	CheckHTTP       = "http"
	CheckHTTPBody   = "http_body"
)

// Node modes that Skein sets.
const (
	ModeAccept = "accept"
	ModeDrain  = "drain"
)

// What a port's checks have found of a node.
const (
	NodeUp      = "UP"
	NodeDown    = "DOWN"
	NodeUnknown = "Unknown"
)

// Node is a NodeBalancer backend.
type Node struct {
	ID    int
	Label string
	// Host is left empty in OpAddNode, which picks it from the Backend.
	Host   string
	Port   int
	Mode   string
	Status string // NodeUp, NodeDown or NodeUnknown
}

// Backend is every address at which a NodeBalancer might reach an instance.
// Which one it can use is fixed when the NodeBalancer is made.
type Backend struct {
	PrivateIP, IPv6 string
	SubnetID        int // the address in this subnet is looked up
}
