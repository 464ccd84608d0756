package liveness

import (
	"context"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/chans"
	"github.com/skein-fleet/skein/internal/gossip"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// meetingPlaces returns the few machines through which servers find each other,
// even if every one of them has moved. All servers choose the same.
func meetingPlaces(view state.View) []*v1.Machine {
	machines := slices.DeleteFunc(state.Machines.List(view), func(m *v1.Machine) bool {
		return m.Status.Agent == nil || m.Status.Instance.PublicIPv4 == "" || lifecycle.Silent(m)
	})
	return machines[:min(3, len(machines))]
}

// Hints lists Raft addresses that other servers may have moved to.
func (p *Prober) Hints() []string {
	hints := slices.Clone(p.config.Peers)
	if pool := p.pool.Load(); pool != nil {
		for id, meta := range pool.Servers() {
			if state.Servers.Get(p.node.Store.View(), id) != nil && id != p.node.Self.Name && meta.Raft != "" {
				hints = append(hints, meta.Raft)
			}
		}
	}
	return hints
}

// RunGossip keeps this server in the pool. Nothing else depends on its success.
func (p *Prober) RunGossip(ctx context.Context) {
	news := cluster.Watch[*state.Cluster](p.node)
	for warned := false; ctx.Err() == nil; {
		if err := p.syncGossip(); err != nil && !warned {
			warned = true
			p.node.Log.Warn("cannot start gossip yet; everything else works without it", "error", err)
		}
		chans.WaitAtMost(ctx, news, p.config.Timing.Inventory.Std())
	}
	if pool := p.pool.Load(); pool != nil {
		pool.Close()
	}
}

func portsOf(s *state.Server) gossip.ServerMeta {
	return gossip.ServerMeta{Agent: s.Address(s.Ports.Agent), Raft: s.Address(s.Ports.Raft)}
}

func (p *Prober) seeds() (addresses []string) {
	for _, other := range state.Servers.List(p.node.Store.View()) {
		if other.Name != p.node.Self.Name {
			addresses = append(addresses, other.Address(other.Ports.Gossip))
		}
	}
	return addresses
}

func (p *Prober) syncGossip() error {
	c, self := state.ClusterOf(p.node.Store.View()), &p.node.Self
	if c == nil {
		return nil
	} else if pool := p.pool.Load(); pool != nil {
		return pool.SetKeys(c.GossipKeys)
	}
	pool, err := gossip.Start(gossip.Config{
		Name: self.Name, Bind: p.config.Bind, Advertise: self.Host, Port: self.Ports.Gossip, Keys: c.GossipKeys, Seeds: p.seeds,
		Heartbeat: p.heartbeat, Log: p.node.Log, Server: new(portsOf(self)),
	})
	p.pool.Store(pool)
	return err
}
