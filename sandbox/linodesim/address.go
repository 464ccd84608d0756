package linodesim

import (
	"fmt"
	"net/netip"
)

// reuseAfter is how many addresses must be free before one is used again. Short
// runs never see an address twice, and long ones do not run out.
const reuseAfter = 1000

type addressPool struct {
	next netip.Addr
	free []string
}

func (p *addressPool) take() string {
	if len(p.free) > reuseAfter {
		address := p.free[0]
		p.free = p.free[1:]
		return address
	}
	for last := p.next.As4()[3]; last == 0 || last == 255; last = p.next.As4()[3] {
		p.next = p.next.Next()
	}
	address := p.next
	p.next = address.Next()
	return address.String()
}

func (p *addressPool) release(address string) {
	if address != "" {
		p.free = append(p.free, address)
	}
}

func ipv6For(id int) string { return fmt.Sprintf("2001:db8::%x:%x", id>>16, id&0xffff) }

func (s *Sim) assignAddresses(in *instance, private bool) {
	if private {
		in.PrivateIP = s.private.take()
	}
	if sub := s.subnets[in.SubnetID]; sub != nil {
		in.VPCAddress = sub.addresses.take()
	}
}

func (s *Sim) releaseAddresses(in *instance) {
	s.takePublic(in)
	s.private.release(in.PrivateIP)
	if sub := s.subnets[in.SubnetID]; sub != nil {
		sub.addresses.release(in.VPCAddress)
	}
}

func (in *instance) ipv4() []string {
	if in.PrivateIP == "" {
		return []string{in.PublicIPv4}
	}
	return []string{in.PublicIPv4, in.PrivateIP}
}

func (s *Sim) getAddresses(_ *request, in *instance) reply {
	entry := func(address string, more object) []object {
		if address == "" {
			return []object{}
		}
		more["address"], more["linode_id"], more["region"] = address, in.ID, in.Region
		return []object{more}
	}
	return ok(object{
		"ipv4": object{
			"public":  entry(in.PublicIPv4, object{"type": "ipv4", "public": true}),
			"private": entry(in.PrivateIP, object{"type": "ipv4", "public": false}),
			"vpc":     entry(in.VPCAddress, object{"subnet_id": in.SubnetID, "active": true}),
		},
		"ipv6": object{"slaac": entry(in.IPv6, object{"type": "ipv6", "public": true})[0]},
	})
}
