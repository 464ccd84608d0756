package linodesim

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"time"
)

// BalancerPort names one config of a NodeBalancer.
type BalancerPort struct{ ID, ConfigID int }

// Node is a NodeBalancer backend.
type Node struct {
	ID         int
	Label      string
	Address    string // host:port
	Mode       string
	Weight     int
	InstanceID int // whose address it was when the node was added

	added time.Time
}

type balancer struct {
	port BalancerPort
	PortSpec
	nodes   []Node
	backend lane
}

type nodeBody struct {
	Label    string `json:"label"`
	Address  string `json:"address"`
	Mode     string `json:"mode"`
	Weight   int    `json:"weight"`
	SubnetID int    `json:"subnet_id"`
}

var nodeLabel = regexp.MustCompile(`^[a-zA-Z0-9_.-]{3,32}$`)

// Nodes returns the nodes of a port.
func (s *Sim) Nodes(port BalancerPort) []Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.balancers[port]; b != nil {
		return slices.Clone(b.nodes)
	}
	return nil
}

// DeleteNode removes a node behind the client's back.
func (s *Sim) DeleteNode(port BalancerPort, id int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.balancers[port]; b != nil {
		s.dropNodes(b, func(n Node) bool { return n.ID == id })
	}
}

func onBalancer(handle func(*Sim, *request, *balancer) reply) func(*Sim, *request) reply {
	return func(s *Sim, r *request) reply {
		b := s.balancers[BalancerPort{r.pathID("balancer"), r.pathID("config")}]
		if b == nil || r.who.Account != DefaultAccount {
			return notFound()
		}
		return handle(s, r, b)
	}
}

func (s *Sim) renderNode(b *balancer, n Node, status string) object {
	if status == NodeUnknown && s.opts.Switches.LowercaseUnknown {
		status = "unknown"
	}
	return object{
		"id": n.ID, "label": n.Label, "address": n.Address, "mode": n.Mode, "weight": n.Weight,
		"status": status, "nodebalancer_id": b.port.ID, "config_id": b.port.ConfigID,
	}
}

func (s *Sim) listNodes(r *request, b *balancer) reply {
	return page(r, b.nodes, nil, func(n Node) object { return s.renderNode(b, n, s.nodeStatus(b, n)) })
}

func (s *Sim) addNode(r *request, b *balancer) reply {
	n, refusal := s.editNode(r, b, Node{Mode: b.firstMode(), Weight: 100, added: time.Now()})
	if refusal.refused() {
		return refusal
	}
	n.ID = s.nextID()
	if !r.ignored() {
		b.nodes = append(b.nodes, n)
	}
	return s.nodesChanged(b, s.renderNode(b, n, NodeUnknown))
}

func (s *Sim) setNode(r *request, b *balancer) reply {
	i := slices.IndexFunc(b.nodes, func(n Node) bool { return n.ID == r.pathID("id") })
	if i < 0 {
		return notFound()
	}
	n, refusal := s.editNode(r, b, b.nodes[i])
	if refusal.refused() {
		return refusal
	}
	if !r.ignored() {
		b.nodes[i] = n
	}
	return s.nodesChanged(b, s.renderNode(b, n, s.nodeStatus(b, n)))
}

func (s *Sim) removeNode(r *request, b *balancer) reply {
	return s.dropNodes(b, func(n Node) bool { return n.ID == r.pathID("id") })
}

func (s *Sim) dropNodesOf(instanceID int) {
	for _, b := range s.balancers {
		s.dropNodes(b, func(n Node) bool { return n.InstanceID == instanceID })
	}
}

func (s *Sim) dropNodes(b *balancer, drop func(Node) bool) reply {
	if !slices.ContainsFunc(b.nodes, drop) {
		return notFound()
	}
	b.nodes = slices.DeleteFunc(b.nodes, drop)
	return s.nodesChanged(b, object{})
}

func (s *Sim) nodesChanged(b *balancer, body object) reply {
	nodes := slices.Clone(b.nodes)
	answer := ok(body)
	answer.applied = s.notify(&b.backend, func(backend Backend) { backend.SetNodes(b.port, nodes) })
	return answer
}

// editNode lays the request's fields over n and checks the outcome.
func (s *Sim) editNode(r *request, b *balancer, n Node) (Node, reply) {
	body, refusal := decode[nodeBody](r)
	if b.UDP && body.Mode != "" {
		if s.opts.Switches.UDPRefusesMode {
			return n, invalid("mode", "Not valid for a UDP config")
		}
		body.Mode = ""
	}
	n.Label, n.Mode, n.Weight = cmp.Or(body.Label, n.Label), cmp.Or(body.Mode, n.Mode), cmp.Or(body.Weight, n.Weight)
	switch {
	case refusal.refused():
		return n, refusal
	case !nodeLabel.MatchString(n.Label):
		return n, invalid("label", "Must be 3-32 letters, digits, dashes, underscores or periods")
	case !b.UDP && !slices.Contains([]string{"accept", "reject", "drain", "backup"}, n.Mode):
		return n, invalid("mode", "Must be one of accept, reject, drain, backup")
	case n.Weight < 1 || n.Weight > 255:
		return n, invalid("weight", "Must be 1-255")
	case n.Address != "" && cmp.Or(body.Address, n.Address) == n.Address:
		return n, reply{}
	}
	target, kind := s.nodeTarget(b, body)
	n.Address, n.InstanceID = body.Address, target
	if n.InstanceID == 0 {
		return n, invalid("address", "Must be the private IPv4, VPC or public IPv6 address of a Linode in this region, with a port")
	}
	if b.Connectivity != ConnectivityUndefined && b.Connectivity != kind {
		return n, invalid("address", "Not valid for this NodeBalancer")
	}
	if s.opts.Switches.UniqueNodeAddresses && slices.ContainsFunc(b.nodes, func(o Node) bool { return o.Address == n.Address }) {
		return n, invalid("address", "A node with this address already exists")
	}
	s.settleConnectivity(b, kind)
	return n, reply{}
}

// nodeTarget returns the instance that a node points at, if any, and the kind
// of connectivity that its address needs.
func (s *Sim) nodeTarget(b *balancer, body nodeBody) (instanceID int, kind string) {
	address, err := netip.ParseAddrPort(body.Address)
	if err != nil || address.Port() == 0 {
		return 0, ""
	}
	host := address.Addr().String()
	for _, in := range s.instances {
		switch {
		case in.Account != DefaultAccount, in.Region != b.Region && !s.opts.Switches.NodesCrossRegions:
		case body.SubnetID != 0:
			if host == in.VPCAddress && body.SubnetID == in.SubnetID && body.SubnetID == b.SubnetID {
				return in.ID, ConnectivityVPC
			}
		case host == in.PrivateIP:
			return in.ID, ConnectivityLegacy
		case host == in.IPv6:
			return in.ID, ConnectivityIPv6
		}
	}
	return 0, ""
}
