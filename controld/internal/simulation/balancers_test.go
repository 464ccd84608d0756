package simulation

import (
	"cmp"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// The NodeBalancers that there are. 1 and 2 check their nodes.
const (
	udpBalancer       = 3
	uncheckedBalancer = 4
	// wrongBalancer checks a port on which nothing listens, and missingBalancer does not exist.
	wrongBalancer   = 8
	missingBalancer = 9

	checkInterval = 3 * time.Second
)

type node struct {
	cloud.Node
	balancer int
	// uid is the machine that it was added for.
	uid     string
	backend *instance
	// since is when it was added, or last changed its mode.
	addedAt, since time.Time
	// listedUpAt is the first of the listings, up to the last, in which it passed a real check.
	listedUpAt time.Time
}

func (w *world) nodeStatus(n *node) string {
	switch {
	case n.balancer == uncheckedBalancer || w.now.Sub(n.addedAt) < checkInterval:
		return cloud.NodeUnknown
	case n.balancer != wrongBalancer && n.backend != nil && w.listens(n.backend):
		return cloud.NodeUp
	}
	return cloud.NodeDown
}

func (w *world) nodesOf(in *instance) []*node {
	return slices.DeleteFunc(slices.Clone(w.linode.nodes), func(n *node) bool { return n.backend != in })
}

// longUp reports whether an instance serves, as an answer that has had time to arrive said too.
func (w *world) longUp(in *instance) bool {
	return !w.forgotten[in.uid] && !in.wasOffline && slices.ContainsFunc(w.nodesOf(in), func(n *node) bool {
		return !n.listedUpAt.IsZero() && w.now.Sub(n.listedUpAt) > time.Second && w.nodeStatus(n) == cloud.NodeUp
	})
}

func (w *world) getsTraffic(in *instance) bool {
	return slices.ContainsFunc(w.nodesOf(in), func(n *node) bool {
		return n.Mode != cloud.ModeDrain && n.Mode != cloud.ModeReject && (w.nodeStatus(n) == cloud.NodeUp || n.balancer == uncheckedBalancer)
	})
}

func (w *world) node(job leader.Job) (r cloud.Result) {
	l, call, balancer := &w.linode, job.Call, job.Call.Balancer.ID
	i := slices.IndexFunc(l.nodes, func(n *node) bool { return n.ID == call.Node.ID && n.balancer == balancer })
	switch {
	case balancer == missingBalancer:
		return failure(cloud.NotFound)
	case balancer == udpBalancer && (call.Op == cloud.OpSetNodeMode || call.Op == cloud.OpAddNode && call.Node.Mode != ""):
		w.stuck("%s gives a UDP node a mode", call.Op)
	case call.Op == cloud.OpListNodes:
		r.Port = cloud.Port{UDP: balancer == udpBalancer, Check: cloud.CheckConnection, CheckInterval: checkInterval}
		if balancer == uncheckedBalancer {
			r.Port.Check = cloud.CheckNone
		}
		for _, n := range l.nodes {
			if n.Status = w.nodeStatus(n); n.balancer == balancer {
				if r.Nodes = append(r.Nodes, n.Node); n.Status != cloud.NodeUp {
					n.listedUpAt = time.Time{}
				} else if n.listedUpAt.IsZero() {
					n.listedUpAt = w.now
				}
			}
		}
	case call.Op == cloud.OpAddNode:
		l.lastID++
		r.Node = call.Node
		r.Node.ID, r.Node.Mode, r.Node.Host = l.lastID, cmp.Or(r.Node.Mode, "none"), call.Backend.PrivateIP
		w.logf("NodeBalancer %d adds %d", balancer, call.InstanceID)
		l.nodes = append(l.nodes, &node{r.Node, balancer, job.UID, l.find(call.InstanceID), w.now, w.now, time.Time{}})
	case i < 0:
		return failure(cloud.NotFound)
	case i == 0:
		w.broken(4, "%s on a NodeBalancer node that is not Skein's", call.Op)
	case call.Op == cloud.OpSetNodeMode:
		if n := l.nodes[i]; n.Mode != call.Node.Mode {
			w.logf("NodeBalancer %d sets %s to %s", balancer, n.Label, call.Node.Mode)
			n.Mode, n.since = call.Node.Mode, w.now
		}
	default:
		w.logf("NodeBalancer %d removes %s", balancer, l.nodes[i].Label)
		l.nodes = slices.Delete(l.nodes, i, i+1)
	}
	return r
}
