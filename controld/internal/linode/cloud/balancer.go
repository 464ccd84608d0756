package cloud

import (
	"slices"
	"time"
)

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
	// ModeReject also turns away the clients that are pinned to the node.
	ModeReject = "reject"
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
	Region          string
	PrivateIP, IPv6 string
	SubnetID        int // the address in this subnet is looked up
}

// NodeBalancer is what all the ports of one NodeBalancer share.
type NodeBalancer struct {
	Region       string
	Connectivity string // backend_connectivity; empty if Linode does not show it
	Premium      bool
	VPCs         []int // those that it was made with; nil if unknown
}

// AddressKind is a kind of address that a node can have.
type AddressKind string

// The kinds are named as backend_connectivity names them.
const (
	PrivateAddress AddressKind = "legacy"
	VPCAddress     AddressKind = "vpc"
	IPv6Address    AddressKind = "ipv6"
)

// Addresses lists the kinds of address by which the NodeBalancer might reach
// an instance, best first. There are several only while Linode has not said.
// With none, the error names the setting to change.
func (nb NodeBalancer) Addresses(n Network) ([]AddressKind, error) {
	takes := []AddressKind{PrivateAddress, VPCAddress, IPv6Address}
	switch kind := AddressKind(nb.Connectivity); {
	case slices.Contains(takes, kind):
		takes = []AddressKind{kind}
	case nb.Connectivity == "undefined": // It was made without a VPC.
		takes = []AddressKind{PrivateAddress, IPv6Address}
	case nb.Premium || nb.Connectivity == "ipv6_and_vpc":
		takes = []AddressKind{VPCAddress, IPv6Address}
	}
	// Only a public interface has an IPv6 address.
	has := map[AddressKind]bool{PrivateAddress: n.PrivateIP, VPCAddress: n.VPC, IPv6Address: !n.NAT || n.PrivateIP}
	if fits := slices.DeleteFunc(slices.Clone(takes), func(kind AddressKind) bool { return !has[kind] }); len(fits) > 0 {
		return fits, nil
	}
	only := map[AddressKind]Obstacle{
		PrivateAddress: {"private IPv4 addresses", "set privateIP: true"},
		VPCAddress:     {"addresses in its VPC", "set vpc.subnetID to a subnet of that VPC"},
		IPv6Address:    {"public IPv6 addresses, which an instance behind 1:1 NAT lacks", "remove vpc.nat1to1"},
	}[takes[0]]
	return nil, &Obstacle{"its backend_connectivity is " + string(takes[0]) + ", so it reaches only " + only.Cause, only.NextStep}
}
