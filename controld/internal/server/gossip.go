package server

import (
	"context"
	"slices"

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

// hints lists Raft addresses that other servers may have moved to.
func (s *server) hints() []string {
	hints := slices.Clone(s.config.Peers)
	if pool := s.pool.Load(); pool != nil {
		for id, meta := range pool.Servers() {
			if state.Servers.Get(s.store.View(), id) != nil && id != s.dir.Identity.ID && meta.Raft != "" {
				hints = append(hints, meta.Raft)
			}
		}
	}
	return hints
}

// runGossip keeps this server in the pool. Nothing else depends on its success.
func (s *server) runGossip(ctx context.Context) {
	news := s.node.Watch(concernsGossip)
	for warned := false; ctx.Err() == nil; {
		if err := s.syncGossip(); err != nil && !warned {
			warned = true
			s.log.Warn("gossip is off for now; all else works without it", "error", err)
		}
		chans.WaitAtMost(ctx, news, s.config.Timing.Inventory.Std())
	}
	if pool := s.pool.Load(); pool != nil {
		pool.Close()
	}
}

func portsOf(s *state.Server) gossip.ServerMeta {
	return gossip.ServerMeta{Agent: s.Address(s.Ports.Agent), Raft: s.Address(s.Ports.Raft)}
}

func concernsGossip(c state.Change) bool {
	switch c.Record().(type) {
	case *state.Cluster, *state.Server:
		return true
	}
	return false
}

func (s *server) syncGossip() (err error) {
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
	pool := s.pool.Load()
	if pool == nil {
		pool, err = gossip.Start(gossip.Config{
			Name: self.Name, Bind: s.config.Bind, Advertise: self.Host, Port: self.Ports.Gossip, Keys: c.GossipKeys,
			Heartbeat: s.config.Timing.Heartbeat.Std(), Log: s.log, Server: new(portsOf(self)),
		})
		if err != nil {
			return err
		}
		s.pool.Store(pool)
	}
	pool.SetSeeds(seeds)
	return pool.SetKeys(c.GossipKeys)
}
