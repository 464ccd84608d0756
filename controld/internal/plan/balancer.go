package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/names"
	"github.com/skein-fleet/skein/controld/internal/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// joinBalancers makes a Ready machine a node of each NodeBalancer in its spec,
// and takes it out of those that the spec has dropped. A machine that stops
// being Ready stays in: the NodeBalancer has its own checks, and may see what
// a blind control plane cannot.
func (p *machinePlan) joinBalancers() {
	s, want := &p.m.Status, lifecycle.Provider(p.m).NodeBalancers
	if len(want)+len(s.Nodes) == 0 || s.Instance.Gone {
		return
	}
	s.Nodes = slices.Clone(s.Nodes)
	for _, nb := range want {
		if i := slices.IndexFunc(s.Nodes, func(n v1.NodeStatus) bool { return lifecycle.SameNode(n.NodeBalancer, nb) }); i >= 0 {
			s.Nodes[i].NodeBalancer = nb
		} else if s.ReadySince != nil {
			s.Nodes = append(s.Nodes, v1.NodeStatus{NodeBalancer: nb})
		}
	}
	p.keepNodes(func(n *v1.NodeStatus) bool {
		if !slices.ContainsFunc(want, func(nb v1.NodeBalancer) bool { return lifecycle.SameNode(n.NodeBalancer, nb) }) {
			return !p.drainNode(n) || !p.removeNode(n)
		}
		if s.ReadySince != nil {
			p.acceptNode(n)
		}
		return true
	})
}

// keepNodes visits each node and forgets those for which keep returns false.
func (p *machinePlan) keepNodes(keep func(*v1.NodeStatus) bool) {
	var kept []v1.NodeStatus
	for _, n := range p.m.Status.Nodes {
		if keep(&n) {
			kept = append(kept, n)
		}
	}
	p.m.Status.Nodes = kept
}

// live returns the machine's nodes at Linode, and records their mode. There can
// be two after a create whose answer was lost.
func (p *machinePlan) live(n *v1.NodeStatus) (nodes []cloud.Node, known bool) {
	b := p.Balancers[lifecycle.PortOf(n.NodeBalancer)]
	if b == nil || b.Nodes == nil {
		p.Nodes = append(p.Nodes, lifecycle.PortOf(n.NodeBalancer))
		if b != nil && b.Err != nil {
			p.CallFailed(fmt.Sprintf("listing the nodes of NodeBalancer %d", n.ID), b.Err)
		}
		return nil, false
	}
	for _, node := range b.Nodes[names.NodeLabel(p.m.Status.Instance.Label)] {
		if node.Port == n.Port {
			nodes = append(nodes, node)
		}
	}
	if len(nodes) == 0 {
		n.Mode, n.Since = "", nil
	} else if n.Mode != nodes[0].Mode {
		n.Mode, n.Since = nodes[0].Mode, stamp(p.Now)
	}
	if len(nodes) > 1 {
		p.call(cloud.Call{Op: cloud.OpRemoveNode, Balancer: lifecycle.PortOf(n.NodeBalancer), Node: nodes[1]})
	}
	return nodes, !p.seen.Busy
}

func (p *machinePlan) acceptNode(n *v1.NodeStatus) {
	nodes, known := p.live(n)
	if n.Mode == cloud.ModeAccept {
		return
	}
	p.Wait(reason.JoiningBalancer, fmt.Sprintf("NodeBalancer %d does not send it traffic yet", n.ID), "Linode has its node in accept mode")
	if !known {
		return
	}
	if len(nodes) > 0 {
		p.setMode(n, nodes[0], cloud.ModeAccept)
		return
	}
	instance := &p.m.Status.Instance
	c := cloud.Call{Op: cloud.OpAddNode, Balancer: lifecycle.PortOf(n.NodeBalancer), Node: cloud.Node{
		Label: names.NodeLabel(instance.Label), Host: cmp.Or(instance.PrivateIP, instance.IPv6), Port: n.Port, Mode: cloud.ModeAccept,
	}}
	if vpc := lifecycle.Provider(p.m).VPC; vpc != nil && instance.PrivateIP == "" {
		c.Node.Host, c.SubnetID = "", vpc.SubnetID
	}
	p.call(c)
}

func (p *machinePlan) setMode(n *v1.NodeStatus, node cloud.Node, mode string) {
	node.Mode = mode
	p.call(cloud.Call{Op: cloud.OpSetNodeMode, Balancer: lifecycle.PortOf(n.NodeBalancer), Node: node})
}

// drainNode reports whether the node has had no new traffic for its drainDelay.
func (p *machinePlan) drainNode(n *v1.NodeStatus) bool {
	nodes, known := p.live(n)
	switch {
	case known && len(nodes) == 0:
		return true
	case n.Mode == cloud.ModeDrain:
		end := n.Since.Add(n.DrainDelay.Std())
		if p.passed(p.Now, end) {
			return true
		}
		p.Wait(reason.BalancerDrain, fmt.Sprintf("its node of NodeBalancer %d is in drain mode", n.ID), "drainDelay ends at "+explain.Clock(end))
		return false
	case known:
		p.setMode(n, nodes[0], cloud.ModeDrain)
	}
	p.Wait(reason.BalancerDrain, fmt.Sprintf("NodeBalancer %d still sends it traffic", n.ID), "Linode has its node in drain mode")
	return false
}

// removeNode reports whether the node is known not to exist.
func (p *machinePlan) removeNode(n *v1.NodeStatus) bool {
	nodes, known := p.live(n)
	if known && len(nodes) == 0 {
		return true
	}
	if known {
		p.call(cloud.Call{Op: cloud.OpRemoveNode, Balancer: lifecycle.PortOf(n.NodeBalancer), Node: nodes[0]})
	}
	p.Wait(reason.LeavingBalancer, fmt.Sprintf("it is still a node of NodeBalancer %d", n.ID), "Linode has removed the node")
	return false
}
