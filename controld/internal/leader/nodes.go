package leader

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// A NodeBalancer port is still listed after its last use, in case a node lands
// late or was left by a forced delete: for some inventories after a template
// drops it, and for a day after a machine's removal.
const (
	idleListings = 5
	orphanWatch  = 24 * time.Hour
)

// balancers tracks NodeBalancer ports, by the name of their subject.
type balancers map[string]*port

type port struct {
	cloud.Balancer
	idle int
	// A listing can be overtaken by a write. These hold the last job id given
	// out when a write ended: for the whole port if its outcome is unknown, and
	// otherwise for its label.
	doubted uint64
	written map[string]uint64
}

func portSubject(b cloud.Balancer) subject {
	return subject{ofNodes, fmt.Sprintf("%d/%d", b.ID, b.ConfigID)}
}

func (c *Core) needNodes(b cloud.Balancer) {
	s := portSubject(b)
	if c.balancers[s.name] == nil {
		c.balancers[s.name], c.world.Balancers[b] = &port{Balancer: b, written: map[string]uint64{}}, &plan.Balancer{}
	}
	c.balancers[s.name].idle = 0
	c.others.push(s)
}

func (c *Core) planNodes(s subject) plan.Next {
	p := c.balancers[s.name]
	if p == nil {
		return plan.Next{}
	}
	return c.retry(c.world.Balancers[p.Balancer].Trouble, &Job{Call: cloud.Call{Op: cloud.OpListNodes, Balancer: p.Balancer}, key: s})
}

func (c *Core) refreshNodes() {
	for _, t := range state.Tombstones.List(c.d) {
		for _, nb := range t.Balancers {
			if c.world.Now.Sub(t.At) < orphanWatch {
				c.needNodes(lifecycle.PortOf(nb))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.balancers)) {
		if p := c.balancers[name]; p.idle > idleListings {
			delete(c.balancers, name)
			delete(c.world.Balancers, p.Balancer)
		} else {
			c.others.push(subject{ofNodes, name})
		}
	}
}

func (c *Core) nodesDone(job *Job, r cloud.Result) {
	p := c.balancers[job.key.name]
	if p == nil {
		return
	}
	known := c.world.Balancers[p.Balancer]
	switch {
	case r.Err != nil && !r.Is(cloud.NotFound): // A port that is gone has no nodes.
		known.Trouble = c.failed(known.Trouble, r.Err)
	case job.ID > p.doubted:
		known.Trouble, known.Nodes = plan.Trouble{}, c.sortNodes(p, known.Nodes, job.ID, r.Nodes)
	}
	p.idle++
	c.wakeMachines(func(m *v1.Machine) bool {
		uses := slices.ContainsFunc(m.Status.Nodes, func(n v1.NodeStatus) bool { return lifecycle.PortOf(n.NodeBalancer) == p.Balancer })
		if uses {
			p.idle = 0
		}
		return uses
	})
}

// sortNodes files a listing by label, and removes nodes whose machine is gone.
// A node that matches no tombstone is never touched here.
func (c *Core) sortNodes(p *port, cached map[string][]cloud.Node, listing uint64, nodes []cloud.Node) map[string][]cloud.Node {
	byLabel := map[string][]cloud.Node{}
	for _, node := range nodes {
		byLabel[node.Label] = append(byLabel[node.Label], node)
		if state.Tombstones.Get(c.d, node.Label) != nil && state.ClusterOf(c.d).Frozen == "" {
			c.scheduler.want(&Job{Call: cloud.Call{Op: cloud.OpRemoveNode, Balancer: p.Balancer, Node: node}, key: subject{ofOrphan, itoa(node.ID)}})
		}
	}
	for label, id := range p.written {
		if id >= listing {
			byLabel[label] = cached[label]
		}
	}
	clear(p.written)
	return byLabel
}

func (c *Core) nodeDone(job *Job, r cloud.Result) {
	p := c.balancers[portSubject(job.Call.Balancer).name]
	if p == nil {
		return
	}
	known, node := c.world.Balancers[p.Balancer], job.Call.Node
	if r.Err != nil || known.Nodes == nil {
		known.Nodes, p.doubted = nil, c.scheduler.lastID
		return
	}
	p.written[node.Label] = c.scheduler.lastID
	if job.Call.Op == cloud.OpAddNode {
		node.ID = r.Node.ID
	}
	nodes := slices.DeleteFunc(known.Nodes[node.Label], func(n cloud.Node) bool { return n.ID == node.ID })
	if job.Call.Op != cloud.OpRemoveNode {
		nodes = slices.Insert(nodes, 0, node)
	}
	known.Nodes[node.Label] = nodes
}
