// Package balancer decides about a machine's NodeBalancer nodes, and keeps the
// listings that say what they really are. A write counts only once a later
// listing shows it.
package balancer

import (
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Nodes attaches a machine to the NodeBalancers in its spec.
var Nodes = plan.Attachment{Attach: attach, Detach: detach, Release: release}

// attach makes a Ready machine a node of each NodeBalancer in its spec, and in
// its turn takes it out of those that the spec has dropped.
func attach(p *plan.Step) {
	s, want := &p.M.Status, lifecycle.Provider(p.M).NodeBalancers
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
	keep(p, func(n node) bool {
		switch {
		case lifecycle.Dropped(p.M, n.NodeBalancer):
		case s.ReadySince != nil:
			n.join()
		default:
			n.sideline()
		}
		return true
	})
	mayLeave := s.Update != nil && s.Update.Applied && lifecycle.InBalancers(p.M)
	keep(p, func(n node) bool {
		if !lifecycle.Dropped(p.M, n.NodeBalancer) {
			return true
		}
		if !mayLeave && n.mayGetTraffic() {
			return true
		}
		return !n.quieten() || !n.remove() || n.mayYetAppear()
	})
}

// detach reports whether no node has had new traffic for its drainDelay.
func detach(p *plan.Step) bool {
	quiet := true
	keep(p, func(n node) bool {
		quiet = (p.M.Status.Instance.Gone || n.quieten()) && quiet
		return true
	})
	return quiet
}

// release reports whether the machine has no node left. A forced delete does
// not wait for Linode to recover: the tombstone catches the node.
func release(p *plan.Step) bool {
	left := true
	keep(p, func(n node) bool {
		if failing := p.Seen.Err != nil || n.port != nil && n.port.Err != nil; failing && p.M.Status.Removal.Force {
			return true
		}
		removed := n.remove()
		left = left && removed
		return !removed
	})
	return left
}

// keep visits each node, and forgets those for which visit returns false.
func keep(p *plan.Step, visit func(node) bool) {
	var kept []v1.NodeStatus
	for _, record := range p.M.Status.Nodes {
		if visit(look(p, &record)) {
			kept = append(kept, record)
		}
	}
	p.M.Status.Nodes = kept
}
