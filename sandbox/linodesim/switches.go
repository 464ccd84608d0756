package linodesim

import "reflect"

// Switches holds the behaviours that no source confirms. False is the likelier
// answer in each case, and a client must work under both.
type Switches struct {
	SharedRateBudget     bool // a user's tokens share one budget
	NewestFirst          bool // an unordered listing runs from the highest id down
	LooseTagFilter       bool // a tag filter also matches tags that merely contain the text
	ListingLags          bool // a new instance is missing from listings for Options.Lag
	LabelsIgnoreCase     bool // labels that differ only in case collide
	DeletedLabelLingers  bool // a label stays taken for Options.Lag after its instance is gone
	DeletedStaysVisible  bool // a deleted instance shows as deleting for at least Options.Lag
	TagLimit             bool // an instance takes at most 16 tags
	PrivateIPNeedsLegacy bool // private_ip is refused with Linode interfaces, not ignored
	OtherRefusals        bool // a full region or group, a lock, a bad login, an expired token and interfaces get another status and text
	UniqueNodeAddresses  bool // a NodeBalancer port refuses a second node with the same address
	NodesFollowInstance  bool // deleting an instance removes its NodeBalancer nodes
	AttachNeedsScopes    bool // attaching a firewall or VPC needs firewall:read_write or vpc:read_write

	VPCInterfaceNeedsFirewall bool // a VPC interface, like a public one, is refused without a firewall or a default
	NodesStayUnknown          bool // a new node is unknown for at least Options.Lag
	UncheckedNeverUp          bool // under check: none a node stays unknown for good
	LowercaseUnknown          bool // that status is spelt "unknown"
	UndefinedStaysOpen        bool // the first node does not fix a backend_connectivity that is undefined
	ConnectivityNeedsBeta     bool // backend_connectivity shows only under /v4beta
	NodesCrossRegions         bool // a NodeBalancer accepts an address in another region
	UDPRefusesMode            bool // a mode for a UDP node is refused, not ignored
}

// Flipped returns the less likely answer to every open question.
func Flipped() (all Switches) {
	for _, value := range reflect.ValueOf(&all).Elem().Fields() {
		value.SetBool(true)
	}
	return all
}

// BothAnswers names the two extremes, for a test to range over.
func BothAnswers() map[string]Switches {
	return map[string]Switches{"likely": {}, "flipped": Flipped()}
}

// reworded picks between two refusals whose real form is unknown.
func (s *Sim) reworded(likely, other reply) reply {
	if s.opts.Switches.OtherRefusals {
		return other
	}
	return likely
}
