package linodesim

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// The values of backend_connectivity.
const (
	ConnectivityUndefined = "undefined"
	ConnectivityLegacy    = "legacy"
	ConnectivityIPv6      = "ipv6"
	ConnectivityVPC       = "vpc"
)

// What a port's checks can find of a node.
const (
	NodeUp      = "UP"
	NodeDown    = "DOWN"
	NodeUnknown = "Unknown"
)

// PortSpec describes a NodeBalancer port. With only a Region it is what Linode
// makes by default: HTTP with no check, and no kind of address fixed yet.
type PortSpec struct {
	Region       string
	Connectivity string
	SubnetID     int // the subnet that it was made with, for ConnectivityVPC
	UDP          bool
	Check        string // "none", "connection", "http" or "http_body"
	CheckPath    string
}

// AddBalancer makes a default NodeBalancer port in the default account, holding
// the given nodes of some other owner.
func (s *Sim) AddBalancer(port BalancerPort, region string, foreign ...Node) {
	s.AddPort(port, PortSpec{Region: region}, foreign...)
}

// AddPort is AddBalancer for any kind of port.
func (s *Sim) AddPort(port BalancerPort, spec PortSpec, foreign ...Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	spec.Connectivity, spec.Check = cmp.Or(spec.Connectivity, ConnectivityUndefined), cmp.Or(spec.Check, "none")
	b := &balancer{port: port, PortSpec: spec}
	for _, n := range foreign {
		n.ID, n.Mode, n.Weight = s.nextID(), cmp.Or(n.Mode, b.firstMode()), cmp.Or(n.Weight, 100)
		b.nodes = append(b.nodes, n)
		if strings.HasPrefix(n.Address, "192.168.") {
			s.settleConnectivity(b, ConnectivityLegacy)
		}
	}
	s.balancers[port] = b
}

// DeleteBalancer removes a port behind the client's back.
func (s *Sim) DeleteBalancer(port BalancerPort) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.balancers, port)
}

func (b *balancer) firstMode() string {
	if b.UDP {
		return "none"
	}
	return "accept"
}

// settleConnectivity lets the first node decide for every port of the NodeBalancer.
func (s *Sim) settleConnectivity(b *balancer, kind string) {
	if b.Connectivity != ConnectivityUndefined || s.opts.Switches.UndefinedStaysOpen {
		return
	}
	b.Connectivity = kind
	for port, other := range s.balancers {
		if port.ID == b.port.ID {
			other.Connectivity = kind
		}
	}
}

// SetNodeStatus fixes what checks find of an instance's nodes, present and
// future. An empty status leaves it to the checks again.
func (s *Sim) SetNodeStatus(instanceID int, status string) error {
	return s.meddle(instanceID, func(in *instance) { in.nodeStatus = status })
}

// SetNewNodeStatus fixes what checks find of every node added from now on. An
// empty status leaves all such nodes to the checks again.
func (s *Sim) SetNewNodeStatus(status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.newNodeStatus, s.newNodesAfter = status, s.lastID
}

func (s *Sim) nodeStatus(b *balancer, n Node) string {
	in := s.find(n.InstanceID)
	switch {
	case in != nil && in.nodeStatus != "":
		return in.nodeStatus
	case s.newNodeStatus != "" && n.ID > s.newNodesAfter:
		return s.newNodeStatus
	case time.Since(n.added) < s.lagIf(s.opts.Switches.NodesStayUnknown),
		b.Check == "none" && s.opts.Switches.UncheckedNeverUp:
		return NodeUnknown
	case b.Check != "none" && n.InstanceID != 0 && (in == nil || in.Status != StatusRunning):
		return NodeDown
	}
	return NodeUp
}

func (s *Sim) findBalancer(r *request) *balancer {
	for port, b := range s.balancers {
		if port.ID == r.pathID("balancer") && r.who.Account == DefaultAccount {
			return b
		}
	}
	return nil
}

func (s *Sim) getBalancer(r *request) reply {
	b := s.findBalancer(r)
	if b == nil {
		return notFound()
	}
	return ok(s.renderBalancer(r, b))
}

func (s *Sim) renderBalancer(r *request, b *balancer) object {
	out := object{"id": b.port.ID, "label": s.labelOf("balancer", b.port.ID), "region": b.Region, "type": "common"}
	if !s.opts.Switches.ConnectivityNeedsBeta || strings.HasPrefix(r.URL.Path, "/v4beta/") {
		out["backend_connectivity"] = b.Connectivity
	}
	return out
}

func (s *Sim) listBalancerVPCs(r *request) reply {
	b := s.findBalancer(r)
	if b == nil {
		return notFound()
	}
	subnets := slices.DeleteFunc([]int{b.SubnetID}, func(id int) bool { return id == 0 })
	return page(r, subnets, nil, func(id int) object {
		return object{"id": id, "nodebalancer_id": b.port.ID, "subnet_id": id, "vpc_id": id}
	})
}

func (s *Sim) getConfig(_ *request, b *balancer) reply {
	protocol := "http"
	if b.UDP {
		protocol = "udp"
	}
	return ok(object{
		"id": b.port.ConfigID, "nodebalancer_id": b.port.ID, "port": 80, "protocol": protocol,
		"check": b.Check, "check_path": b.CheckPath, "check_interval": 5, "check_attempts": 3, "check_passive": !b.UDP,
	})
}
