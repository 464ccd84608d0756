package linodesim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
)

const (
	generationLegacy = "legacy_config"
	generationLinode = "linode"
)

type subnet struct {
	region    string
	addresses addressPool
}

// AddFirewall makes a firewall that instances can attach.
func (s *Sim) AddFirewall(id int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.firewalls[id] = true
}

// AddSubnet makes a VPC subnet in a region.
func (s *Sim) AddSubnet(id int, region string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addSubnet(id, region)
}

func (s *Sim) addSubnet(id int, region string) {
	first := netip.AddrFrom4([4]byte{10, byte(len(s.subnets)), 0, 2})
	s.subnets[id] = &subnet{region: region, addresses: addressPool{next: first}}
}

type networkBody struct {
	PrivateIP  bool            `json:"private_ip"`
	FirewallID int             `json:"firewall_id"`
	Generation string          `json:"interface_generation"`
	Interfaces []interfaceBody `json:"interfaces"`
}

// interfaceBody holds the fields of both generations.
type interfaceBody struct {
	Purpose  string `json:"purpose"`
	Primary  bool   `json:"primary"`
	SubnetID int    `json:"subnet_id"`
	IPv4     struct {
		NAT string `json:"nat_1_1"`
	} `json:"ipv4"`

	FirewallID   *int            `json:"firewall_id"` // null is the same as absent
	DefaultRoute map[string]bool `json:"default_route"`
	Public       *struct {
		IPv4 struct {
			Addresses []struct {
				Address string `json:"address"`
				Primary bool   `json:"primary"`
			} `json:"addresses"`
		} `json:"ipv4"`
	} `json:"public"`
	VPC *struct {
		SubnetID int `json:"subnet_id"`
		IPv4     struct {
			Addresses []struct {
				Address string `json:"address"`
				Primary bool   `json:"primary"`
				NAT     string `json:"nat_1_1_address"`
			} `json:"addresses"`
		} `json:"ipv4"`
	} `json:"vpc"`
}

// readNetwork checks a create's networking and writes the outcome to spec.
func (s *Sim) readNetwork(who Credential, body networkBody, spec *Instance) reply {
	setting := s.opts.Interfaces
	spec.InterfaceGeneration = cmp.Or(body.Generation, generationLegacy)
	if setting == LinodeByDefault || setting == LinodeOnly {
		spec.InterfaceGeneration = cmp.Or(body.Generation, generationLinode)
	}
	var refusal reply
	switch {
	case spec.InterfaceGeneration == generationLegacy && setting != LinodeOnly:
		refusal = s.readLegacyInterfaces(body, spec)
	case spec.InterfaceGeneration == generationLinode && setting != LegacyOnly:
		refusal = s.readLinodeInterfaces(body, spec)
	default:
		refusal = s.reworded(
			invalid("interface_generation", "Not allowed by the account's settings"),
			invalid("", "Your account settings do not allow this type of network interface."))
	}
	if refusal.refused() {
		return refusal
	}

	needScopes := s.opts.Switches.AttachNeedsScopes
	namesFirewall := body.FirewallID > 0 || slices.ContainsFunc(body.Interfaces, func(nic interfaceBody) bool {
		return nic.FirewallID != nil && *nic.FirewallID > 0
	})
	switch sub := s.subnets[spec.SubnetID]; {
	case needScopes && namesFirewall && !who.can("firewall:read_write"),
		needScopes && spec.SubnetID != 0 && !who.can("vpc:read_write"):
		return missingScope()
	case spec.FirewallID != 0 && !s.hasFirewall(spec.FirewallID):
		return invalid("firewall_id", "Firewall not found")
	case spec.SubnetID != 0 && !region(spec.Region).vpcs():
		return invalid("region", "This region does not support VPCs")
	case spec.SubnetID != 0 && (sub == nil || sub.region != spec.Region):
		return invalid("interfaces.subnet_id", "No such subnet in this region")
	}
	return reply{}
}

func (s *Sim) readLegacyInterfaces(body networkBody, spec *Instance) reply {
	spec.FirewallID = max(cmp.Or(body.FirewallID, s.defaultFirewalls().Linode), 0)
	for i, nic := range body.Interfaces {
		name := fmt.Sprintf("interfaces[%d]", i)
		switch {
		case nic.Public != nil || nic.VPC != nil || nic.FirewallID != nil || nic.DefaultRoute != nil:
			return invalid(name, "Not a configuration profile interface")
		case nic.Purpose == "vpc" && nic.SubnetID != 0:
			spec.SubnetID, spec.NAT1To1 = nic.SubnetID, nic.IPv4.NAT == "any"
		case nic.Purpose != "public":
			return invalid(name+".purpose", "Must be public, or vpc with a subnet_id")
		}
	}
	return reply{}
}

func (s *Sim) readLinodeInterfaces(body networkBody, spec *Instance) reply {
	if body.FirewallID != 0 {
		return invalid("firewall_id", "Set the firewall on each Linode interface")
	}
	if body.PrivateIP && s.opts.Switches.PrivateIPNeedsLegacy {
		return invalid("private_ip", "Linode interfaces do not support private IP addresses")
	}
	if len(body.Interfaces) == 0 && spec.Image != "" {
		return s.reworded(
			invalid("", "Linode must have at least 1 interface defined to boot"),
			failure(422, "interfaces", "must have at least 1 interface defined to boot"))
	}
	for i, nic := range body.Interfaces {
		name := fmt.Sprintf("interfaces[%d]", i)
		if nic.Purpose != "" || (nic.Public == nil) == (nic.VPC == nil) {
			return invalid(name, "Must hold exactly one of public, vpc")
		}
		firewall := s.defaultFirewalls().PublicInterface
		if nic.VPC != nil {
			firewall = s.defaultFirewalls().VPCInterface
		}
		switch {
		case nic.FirewallID != nil && *nic.FirewallID == 0:
			return invalid(name+".firewall_id", "Firewall not found")
		case nic.FirewallID != nil:
			firewall = max(*nic.FirewallID, 0)
		case firewall == 0 && (nic.Public != nil || s.opts.Switches.VPCInterfaceNeedsFirewall):
			return s.reworded(
				invalid(name+".firewall_id", "Required when there is no default firewall"),
				invalid("", "A Firewall must be chosen for this interface."))
		}
		if i == 0 {
			spec.FirewallID = firewall
		}
		if nic.VPC != nil {
			spec.SubnetID = nic.VPC.SubnetID
			for _, address := range nic.VPC.IPv4.Addresses {
				spec.NAT1To1 = spec.NAT1To1 || address.NAT == "auto"
			}
		}
	}
	return reply{}
}
