// Package cloud describes calls to Linode, and their answers, as plain values.
//
// The leader's loop emits a Call and later receives its Result, so it stays
// free of I/O and can run against a model. Package linode carries calls out.
package cloud

import "time"

// PageSize is the number of instances in one page of OpList.
const PageSize = 500

// Call is one thing to ask of Linode.
type Call struct {
	Op Op
	// Account is the Linode user that the token must belong to. With any other
	// token the call is not sent and fails with WrongAccount. Zero accepts any.
	Account int
	// Wanted, if set, is asked when the call's turn comes. If it reports false, the call is never sent.
	Wanted func() bool

	Tag        string
	Page       int
	Label      string
	InstanceID int
	Create     *CreateSpec
	AddTags    []string
	RemoveTags []string
	Balancer   Balancer
	Node       Node
	Backend    Backend
	Group      Group
	Question   *Question
	Volume     Volume
	Address    Address
	Record     Record
}

// CreateSpec is everything that goes into the one create call.
type CreateSpec struct {
	Region, Type, Image string
	Tags                []string
	AuthorizedKeys      []string
	AuthorizedUsers     []string
	PrivateIP           bool
	FirewallID          int
	SubnetID            int
	NAT1To1             bool
	GroupID             int
	ReservedIP          string
	DiskEncryption      string // "enabled", "disabled", or empty for Linode's default
	BackupsEnabled      bool
	UserData            string // not yet base64
	Hostname            string // set at first boot, unless the user's data sets one
}

// Network is what the create asks of its interfaces.
func (s *CreateSpec) Network() Network {
	return Network{PrivateIP: s.PrivateIP, Firewall: s.FirewallID != 0, VPC: s.SubnetID != 0, NAT: s.NAT1To1, Reserved: s.ReservedIP != ""}
}

// Result is Linode's answer to a Call.
type Result struct {
	Err     *Error
	Account int // the token's user; zero if it could not be learnt
	Rate    Rate

	Instance    Instance
	Instances   []Instance
	Pages       int
	Maintenance []int // instances whose maintenance has started or is due
	Catalog     *Catalog
	Node        Node
	Nodes       []Node
	Port        Port
	Groups      []Group
	Token       Token
	Survey      *Survey
	Volumes     []Volume
	Addresses   []Address
	Records     []Record
	Prices      Prices
	VPCAddress  string
}

// Rate is what the rate headers of a call's last response said. Limit is zero
// when there were none.
type Rate struct {
	Limit, Remaining int
	// Reset is when the window ends, on the local clock.
	Reset time.Time
}

// Instance is the part of a Linode instance that Skein acts on.
type Instance struct {
	ID                          int
	Label                       string
	Status                      string
	Region, Type, Image         string
	Tags                        []string
	PublicIPv4, PrivateIP, IPv6 string // bare addresses; empty if it has none
	Created                     time.Time
}

// Group is a strict anti-affinity placement group.
type Group struct {
	ID            int
	Label, Region string
	Limit         int // members allowed in this region
	Members       int
}
