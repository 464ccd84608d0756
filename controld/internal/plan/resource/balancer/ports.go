package balancer

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// A port is still listed after its last use, in case a node lands late or was
// left by a forced delete: for some inventories after a template drops it, and
// for a day after a machine's removal.
const (
	idleListings = 5
	orphanWatch  = 24 * time.Hour
)

// Linode allows 200 listings a minute. After a burst, those of nodes keep to
// 120 in all, which leaves room for the rest.
const (
	listingPause = 500 * time.Millisecond
	listingBurst = 30
)

// ports lists the nodes of the ports that are asked about.
type ports struct {
	usedAt map[cloud.Balancer]time.Time
	// paidUntil is how far ahead the listings so far have used the allowance.
	paidUntil time.Time
}

// Planner lists a port's nodes whenever that port is planned. The subject
// without a name plans every port that is in use.
func Planner() plan.Planner {
	ps := &ports{usedAt: map[cloud.Balancer]time.Time{}}
	return plan.Planner{Kind: plan.OfPort, Plan: func(d *state.Draft, w *plan.World, name string) plan.Next {
		var b cloud.Balancer
		if _, err := fmt.Sscanf(name, "%d/%d", &b.ID, &b.ConfigID); err != nil {
			return ps.refresh(d, w)
		}
		if w.Ports[b] == nil {
			w.Ports[b], ps.usedAt[b] = &plan.Port{Writes: map[string]plan.Writes{}}, w.Now
		}
		return w.Retry(w.Ports[b].Trouble, plan.Request{Call: cloud.Call{Op: cloud.OpListNodes, Balancer: b}, Queue: "/nodes", Paced: ps.paced, Answered: ps.listed})
	}}
}

func (ps *ports) refresh(r state.Reader, w *plan.World) (next plan.Next) {
	for _, t := range state.Tombstones.List(r) {
		for _, nb := range t.Balancers {
			if w.Now.Sub(t.At) < orphanWatch {
				ps.usedAt[lifecycle.PortOf(nb)] = w.Now
			}
		}
	}
	for _, m := range state.Machines.List(r) {
		for _, n := range m.Status.Nodes {
			ps.usedAt[lifecycle.PortOf(n.NodeBalancer)] = w.Now
		}
	}
	for b, at := range ps.usedAt {
		if w.Now.Sub(at) > idleListings*w.Inventory {
			delete(ps.usedAt, b)
			delete(w.Ports, b)
		} else {
			next.Wake = append(next.Wake, plan.PortSubject(b))
		}
	}
	slices.SortFunc(next.Wake, func(a, b plan.Subject) int { return cmp.Compare(a.Name, b.Name) })
	return next
}

func (ps *ports) paced(w *plan.World, _ *plan.Request, out int) (bool, time.Time) {
	at := ps.paidUntil.Add(time.Duration(out-listingBurst) * listingPause)
	return !w.Now.Before(at), plan.Latest(at, w.Now)
}

func (ps *ports) listed(d *state.Draft, w *plan.World, a plan.Answer) (next plan.Next) {
	ps.paidUntil = plan.Latest(ps.paidUntil, a.AskedAt).Add(listingPause)
	port := w.Ports[a.Call.Balancer]
	if port == nil {
		return next
	}
	if a.Err != nil && !a.Is(cloud.NotFound) { // A port that is gone has no nodes.
		port.Trouble = w.Failed(port.Trouble, a.Err)
		return next
	}
	before := *port
	port.Port, port.Trouble, port.ListedAt, port.Nodes = a.Port, plan.Trouble{}, a.AskedAt, map[string][]cloud.Node{}
	maps.DeleteFunc(port.Writes, func(_ string, write plan.Writes) bool { return a.AskedAt.Sub(write.At) > plan.WriteMemory })
	port.UpAt = map[string]time.Time{}
	for _, node := range a.Nodes {
		port.Nodes[node.Label] = append(port.Nodes[node.Label], node)
		if port.UpAt[node.Label] = plan.Latest(port.UpAt[node.Label], before.UpAt[node.Label]); node.Status == cloud.NodeUp && port.Check != cloud.CheckNone {
			port.UpAt[node.Label] = a.AskedAt
		}
		// A node that matches no tombstone is never touched here.
		if state.Tombstones.Get(d, node.Label) != nil && state.ClusterOf(d).Frozen == "" {
			next.Requests = append(next.Requests, plan.Request{
				Call: cloud.Call{Op: cloud.OpRemoveNode, Balancer: a.Call.Balancer, Node: node}, For: plan.Subject{Kind: "orphan", Name: strconv.Itoa(node.ID)},
			})
		}
	}
	if before.Port != port.Port || !reflect.DeepEqual(before.Nodes, port.Nodes) {
		next.WakeMachines(state.Machines.List(d), func(m *v1.Machine) bool {
			if len(m.Status.Nodes) == 0 {
				return false
			}
			label := names.NodeLabel(m.Status.Instance.Label)
			// Whether an unready machine gets traffic depends on the other nodes too.
			return before.Port != port.Port || m.Status.ReadySince == nil || !slices.Equal(before.Nodes[label], port.Nodes[label])
		})
	}
	return next
}
