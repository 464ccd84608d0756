package linodesim

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/skein-fleet/skein/internal/each"
)

// ReservedIP is a public address that outlives the instances that have it.
type ReservedIP struct {
	Address, Account, Region string
	Tags                     []string
	InstanceID               int
}

// ReservedIPs returns every reserved address, oldest first.
func (s *Sim) ReservedIPs() []ReservedIP {
	s.mu.Lock()
	defer s.mu.Unlock()
	return each.Map(s.kept.reserved, func(ip *ReservedIP) ReservedIP { return *ip })
}

// DeleteReservedIP gives an address up, with no call in the ledger.
func (s *Sim) DeleteReservedIP(address string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	ip := s.findReserved(address)
	if ip == nil {
		return fmt.Errorf("%s is not reserved", address)
	}
	s.unreserve(ip)
	return nil
}

func (s *Sim) findReserved(address string) *ReservedIP {
	ip, _ := each.Find(s.kept.reserved, func(ip *ReservedIP) bool { return ip.Address == address })
	return ip
}

// unreserve leaves an address that is in use with its instance, as an ordinary one.
func (s *Sim) unreserve(ip *ReservedIP) {
	s.kept.reserved = slices.DeleteFunc(s.kept.reserved, func(other *ReservedIP) bool { return other == ip })
	if ip.InstanceID == 0 {
		s.public.release(ip.Address)
	}
}

// mayReserve refuses an account that does not have the feature.
func mayReserve(handle func(*Sim, *request) reply) func(*Sim, *request) reply {
	return func(s *Sim, r *request) reply {
		if s.opts.Kept.NoReservedIPs {
			return s.reworded(failure(http.StatusForbidden, "", "Reserved IPs are not available on your account."), notFound())
		}
		return handle(s, r)
	}
}

func onReserved(handle func(*Sim, *ReservedIP) reply) func(*Sim, *request) reply {
	return mayReserve(func(s *Sim, r *request) reply {
		ip := s.findReserved(r.PathValue("address"))
		if ip == nil || ip.Account != r.who.Account {
			return notFound()
		}
		return handle(s, ip)
	})
}

func (s *Sim) renderReserved(ip *ReservedIP) object {
	out := object{
		"address": ip.Address, "gateway": "192.0.2.1", "subnet_mask": "255.255.255.0", "prefix": 24, "type": "ipv4", "public": true, "rdns": nil,
		"linode_id": nil, "interface_id": nil, "region": ip.Region, "vpc_nat_1_1": nil, "reserved": true, "assigned_entity": nil,
		"tags": append([]string{}, ip.Tags...),
	}
	if in := s.find(ip.InstanceID); in != nil {
		out["linode_id"] = in.ID
		out["assigned_entity"] = object{"id": in.ID, "label": in.Label, "type": "linode", "url": fmt.Sprintf("/v4/linode/instances/%d", in.ID)}
	}
	return out
}

func (s *Sim) listReserved(r *request) reply {
	own := slices.DeleteFunc(slices.Clone(s.kept.reserved), func(ip *ReservedIP) bool { return ip.Account != r.who.Account })
	return page(r, own, fields[*ReservedIP]{"tags": tagField(s, func(ip *ReservedIP) []string { return ip.Tags })}, s.renderReserved)
}

func (s *Sim) getReserved(ip *ReservedIP) reply { return ok(s.renderReserved(ip)) }

func (s *Sim) deleteReserved(ip *ReservedIP) reply {
	s.unreserve(ip)
	return ok(object{})
}

func (s *Sim) reserve(r *request) reply {
	body, refusal := decode[struct {
		Region string   `json:"region"`
		Tags   []string `json:"tags"`
	}](r)
	_, knownRegion := findRegion(body.Region)
	switch tags := s.checkTags(r.who, body.Tags); {
	case refusal.refused():
		return refusal
	case !knownRegion:
		return invalid("region", "region is not valid")
	case tags.refused():
		return tags
	case s.opts.Kept.MaxReservedIPs > 0 && len(s.kept.reserved) >= s.opts.Kept.MaxReservedIPs:
		return invalid("", "Additional Reserved IPv4 addresses require technical justification. Please contact support describing your requirement.")
	}
	ip := &ReservedIP{Address: s.public.take(), Account: r.who.Account, Region: body.Region, Tags: body.Tags}
	s.kept.reserved = append(s.kept.reserved, ip)
	return ok(s.renderReserved(ip))
}

// readReserved checks the address that a create asks for, and writes it to spec.
// It follows readNetwork.
func (s *Sim) readReserved(body createBody, spec *Instance) reply {
	asked := body.IPv4
	for _, nic := range body.Interfaces {
		if nic.Public != nil {
			for _, a := range nic.Public.IPv4.Addresses {
				asked = append(asked, a.Address)
			}
		} else if nic.VPC != nil {
			for _, a := range nic.VPC.IPv4.Addresses {
				asked, spec.NAT1To1 = append(asked, a.NAT), spec.NAT1To1 || a.NAT != ""
			}
		}
	}
	if asked = slices.DeleteFunc(asked, func(a string) bool { return a == "" || a == "auto" }); len(asked) == 0 {
		return reply{}
	}
	switch ip := s.findReserved(asked[0]); {
	case spec.InterfaceGeneration == generationLinode && s.opts.Kept.ReservedNeedsLegacy:
		return invalid("ipv4", "Reserved addresses are not supported with Linode interfaces")
	case len(asked) > 1 || ip == nil || ip.Account != spec.Account || ip.Region != spec.Region:
		return invalid("ipv4", "Must provide a single valid reserved ipv4 address")
	case ip.InstanceID != 0:
		return invalid("ipv4", "Address must be currently unassigned.")
	}
	spec.PublicIPv4 = asked[0]
	return reply{}
}

// givePublic gives a new instance the reserved address that it names, or else any.
func (s *Sim) givePublic(in *instance) {
	if ip := s.findReserved(in.PublicIPv4); ip != nil {
		ip.InstanceID = in.ID
	} else {
		in.PublicIPv4 = s.public.take()
	}
}

func (s *Sim) takePublic(in *instance) {
	if ip := s.findReserved(in.PublicIPv4); ip != nil {
		ip.InstanceID = 0
	} else {
		s.public.release(in.PublicIPv4)
	}
}
