package server

import (
	"context"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/gossip"
)

// machineSeeds is how many machines a server also joins through, so that agents
// hear of it even if every server has moved.
const machineSeeds = 3

// gossiper passes the pool's opinion of each member to the leader's loop.
type gossiper struct {
	pool atomic.Pointer[gossip.Pool]

	mu    sync.Mutex
	alive map[string]bool
	loop  *leader.Loop
}

func (g *gossiper) changed(name string, alive bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.alive == nil {
		g.alive = map[string]bool{}
	}
	if g.alive[name] = true; !alive {
		delete(g.alive, name)
	}
	if g.loop != nil {
		g.loop.Tell(leader.Vouched{UID: name, Alive: alive})
	}
}

// tell brings a new term's loop up to date, and keeps it so.
func (g *gossiper) tell(loop *leader.Loop) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.loop = loop
	for name := range g.alive {
		loop.Tell(leader.Vouched{UID: name, Alive: true})
	}
}

// hints lists Raft addresses that other servers may have moved to.
func (s *server) hints() []string {
	hints := slices.Clone(s.config.Peers)
	if pool := s.gossip.pool.Load(); pool != nil {
		for id, meta := range pool.Servers() {
			if state.Servers.Get(s.store.View(), id) != nil && id != s.dir.Identity.ID {
				hints = append(hints, meta.Raft)
			}
		}
	}
	return hints
}

// runGossip keeps this server in the pool. Nothing else depends on its success.
func (s *server) runGossip(ctx context.Context) {
	news := make(chan struct{}, 1)
	s.store.Listen(func(_ state.View, changes []state.Change) {
		if changes == nil || slices.ContainsFunc(changes, concernsGossip) {
			select {
			case news <- struct{}{}:
			default:
			}
		}
	})
	for warned := false; ctx.Err() == nil; {
		if err := s.syncGossip(); err != nil && !warned {
			warned = true
			s.log.Warn("gossip is off for now; all else works without it", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-news:
		case <-time.After(s.config.Timing.Inventory.Std()):
		}
	}
	if pool := s.gossip.pool.Load(); pool != nil {
		pool.Close()
	}
}

func concernsGossip(c state.Change) bool {
	switch c.Record().(type) {
	case *state.Cluster, *state.Server:
		return true
	}
	return false
}

func (s *server) syncGossip() error {
	view, self := s.store.View(), &s.node.Self
	c := state.ClusterOf(view)
	if c == nil {
		return nil
	}
	var seeds []string
	for _, other := range state.Servers.List(view) {
		if other.Name != self.Name {
			seeds = append(seeds, other.Address(other.Ports.Gossip))
		}
	}
	gossiping := slices.DeleteFunc(state.Machines.List(view), func(m *v1.Machine) bool {
		return m.Status.Agent == nil || m.Status.Instance.PublicIPv4 == "" || lifecycle.Silent(m)
	})
	for _, m := range gossiping[:min(machineSeeds, len(gossiping))] {
		seeds = append(seeds, net.JoinHostPort(m.Status.Instance.PublicIPv4, strconv.Itoa(self.Ports.Gossip)))
	}
	if pool := s.gossip.pool.Load(); pool != nil {
		pool.SetSeeds(seeds)
		return pool.SetKeys(c.GossipKeys)
	}
	pool, err := gossip.Start(gossip.Config{
		Name: self.Name, Bind: s.config.Bind, Advertise: self.Host, Port: self.Ports.Gossip, Keys: c.GossipKeys, Seeds: seeds,
		Heartbeat: s.config.Timing.Heartbeat.Std(), OnChange: s.gossip.changed, Log: s.log,
		Server: &gossip.ServerMeta{Agent: self.Address(self.Ports.Agent), Raft: self.Address(self.Ports.Raft)},
	})
	if err == nil {
		s.gossip.pool.Store(pool)
	}
	return err
}
