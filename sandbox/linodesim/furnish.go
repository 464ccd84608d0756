package linodesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// These calls make and delete what Skein only attaches to. The live test sends them.

// noConfig keeps the place of a NodeBalancer, which the API makes without a port.
const noConfig = -1

func furnishEndpoints() []endpoint {
	const writeVPCs, writeFirewalls = "vpc:read_write", "firewall:read_write"
	return []endpoint{
		{"GET", "/nodebalancers", OpFurnish, classList, readBalancers, inDefaultAccount((*Sim).listBalancers)},
		{"POST", "/nodebalancers", OpFurnish, classOther, writeBalancers, inDefaultAccount((*Sim).createBalancer)},
		{"POST", "/nodebalancers/{balancer}/configs", OpFurnish, classOther, writeBalancers, inDefaultAccount((*Sim).createConfig)},
		{"DELETE", "/nodebalancers/{balancer}", OpFurnish, classOther, writeBalancers, inDefaultAccount((*Sim).deleteBalancer)},
		{"POST", "/vpcs", OpFurnish, classOther, writeVPCs, inDefaultAccount((*Sim).createVPC)},
		{"DELETE", "/vpcs/{id}", OpFurnish, classOther, writeVPCs, inDefaultAccount((*Sim).deleteVPC)},
		{"GET", "/networking/firewalls", OpFurnish, classList, readFirewalls, inDefaultAccount((*Sim).listFirewalls)},
		{"POST", "/networking/firewalls", OpFurnish, classOther, writeFirewalls, inDefaultAccount((*Sim).createFirewall)},
		{"DELETE", "/networking/firewalls/{id}", OpFurnish, classOther, writeFirewalls, inDefaultAccount((*Sim).deleteFirewall)},
	}
}

func inDefaultAccount(handle func(*Sim, *request) reply) func(*Sim, *request) reply {
	return func(s *Sim, r *request) reply {
		if r.who.Account != DefaultAccount {
			return forbidden()
		}
		return handle(s, r)
	}
}

// name gives an id to a new NodeBalancer, VPC or firewall.
func (s *Sim) name(label string) int {
	id := s.nextID()
	s.names[id] = label
	return id
}

func (s *Sim) labelOf(kind string, id int) string {
	return cmp.Or(s.names[id], fmt.Sprint(kind, "-", id))
}

func (s *Sim) listBalancers(r *request) reply {
	byID := map[int]*balancer{}
	for port, b := range s.balancers {
		byID[port.ID] = b
	}
	return page(r, slices.Sorted(maps.Keys(byID)), nil, func(id int) object { return s.renderBalancer(r, byID[id]) })
}

func (s *Sim) createBalancer(r *request) reply {
	body, refusal := decode[struct{ Label, Region string }](r)
	if refusal.refused() {
		return refusal
	}
	if _, known := findRegion(body.Region); !known {
		return invalid("region", "region is not valid")
	}
	b := &balancer{port: BalancerPort{s.name(body.Label), noConfig}, PortSpec: PortSpec{Region: body.Region, Connectivity: ConnectivityUndefined}}
	s.balancers[b.port] = b
	return ok(s.renderBalancer(r, b))
}

func (s *Sim) createConfig(r *request) reply {
	body, refusal := decode[struct {
		Port            int
		Protocol, Check string
	}](r)
	sibling := s.findBalancer(r)
	switch {
	case sibling == nil:
		return notFound()
	case refusal.refused():
		return refusal
	}
	b := &balancer{port: BalancerPort{sibling.port.ID, s.nextID()}, PortSpec: sibling.PortSpec}
	b.UDP, b.Check, b.CheckPath = body.Protocol == "udp", cmp.Or(body.Check, "none"), ""
	s.balancers[b.port] = b
	return s.getConfig(r, b)
}

func (s *Sim) deleteBalancer(r *request) reply {
	if s.findBalancer(r) == nil {
		return notFound()
	}
	maps.DeleteFunc(s.balancers, func(port BalancerPort, _ *balancer) bool { return port.ID == r.pathID("balancer") })
	return ok(object{})
}

func (s *Sim) createVPC(r *request) reply {
	body, refusal := decode[struct {
		Label, Region string
		Subnets       []struct{ Label, IPv4 string }
	}](r)
	switch region, known := findRegion(body.Region); {
	case refusal.refused():
		return refusal
	case !known || !region.vpcs():
		return invalid("region", "This region does not support VPCs")
	case len(body.Subnets) != 1:
		return invalid("subnets", "The simulator's VPCs have exactly one subnet")
	}
	id := s.name(body.Label)
	s.addSubnet(id, body.Region)
	return ok(s.renderVPC(id))
}

func (s *Sim) deleteVPC(r *request) reply {
	id := r.pathID("id")
	switch {
	case s.subnets[id] == nil:
		return notFound()
	case slices.ContainsFunc(s.instances, func(in *instance) bool { return in.SubnetID == id }):
		return invalid("", "Cannot delete a VPC that has Linodes")
	}
	delete(s.subnets, id)
	return ok(object{})
}

func (s *Sim) listFirewalls(r *request) reply {
	return page(r, slices.Sorted(maps.Keys(s.firewalls)), nil, s.renderFirewall)
}

func (s *Sim) createFirewall(r *request) reply {
	body, refusal := decode[struct {
		Label string
		Rules map[string]string
	}](r)
	if refusal.refused() {
		return refusal
	}
	id := s.name(body.Label)
	s.firewalls[id] = true
	return ok(s.renderFirewall(id))
}

func (s *Sim) deleteFirewall(r *request) reply {
	if !s.firewalls[r.pathID("id")] {
		return notFound()
	}
	delete(s.firewalls, r.pathID("id"))
	return ok(object{})
}
