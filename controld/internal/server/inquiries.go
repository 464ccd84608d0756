package server

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/hub"
	"github.com/skein-fleet/skein/controld/internal/agents/liveness"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/chans"
	"github.com/skein-fleet/skein/internal/gossip"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// announcePerRound bounds the absent machines that are only told where the servers are.
const announcePerRound = 2048

// runInquiries is the leader's duty of looking for its unheard machines. One round ends before the next begins.
func (s *server) runInquiries(ctx context.Context, loop *leader.Loop) {
	s.hub.Unheard.Reset()
	for overrun := s.handshakes.Overrun(); ctx.Err() == nil; backoff.Sleep(ctx, s.config.Timing.Heartbeat.Std()/2) {
		// While this server turns agents away, calling more of them would not help.
		before := overrun
		overrun = s.handshakes.Overrun()
		s.inquire(ctx, loop, overrun != before)
	}
}

// watch is every server's part: it notices that it turns agents away, which are then
// not silent, and looks for the other servers while it has no leader.
func (s *server) watch(ctx context.Context) {
	for overrun, wasBusy := s.handshakes.Overrun(), false; ctx.Err() == nil; {
		changed, busy := s.node.Changed(), s.handshakes.Overrun() != overrun
		if busy {
			s.starved(!wasBusy)
		}
		overrun, wasBusy = s.handshakes.Overrun(), busy
		if s.node.LeaderID() == "" {
			s.seekServers(ctx)
		}
		chans.WaitAtMost(ctx, changed, s.config.Timing.Heartbeat.Std()/2)
	}
}

// gossipAddress takes zero for the usual port.
func (s *server) gossipAddress(m *v1.Machine, port int) netip.AddrPort {
	ip, _ := netip.ParseAddr(m.Status.Instance.PublicIPv4) // Without one, nobody reaches it.
	return netip.AddrPortFrom(ip, uint16(cmp.Or(port, s.config.Ports.Gossip)))
}

func (s *server) seekServers(ctx context.Context) {
	pool, self := s.pool.Load(), &s.node.Self
	if pool == nil {
		return
	}
	var tries sync.WaitGroup
	for _, m := range meetingPlaces(s.store.View()) {
		tries.Go(func() {
			pool.Reach(ctx, string(m.UID), s.gossipAddress(m, 0), map[string]gossip.ServerMeta{self.Name: portsOf(self)})
		})
	}
	tries.Wait()
}

func (s *server) inquire(ctx context.Context, loop *leader.Loop, busy bool) {
	view, pool, list := s.store.View(), s.pool.Load(), &s.hub.Unheard
	enrolled := func(yield func(string) bool) {
		for m := range state.Machines.All(view) {
			if m.Status.Agent != nil && !yield(string(m.UID)) {
				return
			}
		}
	}
	absent := list.Round(enrolled, time.Now(), s.config.Timing.Heartbeat.Std())
	tellVerdicts(loop, list)
	if len(absent) == 0 || busy || s.meter.Lost() >= s.config.Timing.Heartbeat.Std() {
		return
	}
	servers := map[string]gossip.ServerMeta{}
	for _, server := range state.Servers.List(view) {
		servers[server.Name] = portsOf(server)
	}
	servers[s.node.Self.Name] = portsOf(&s.node.Self)
	due := map[string]netip.AddrPort{}
	for i, a := range absent {
		addr := s.gossipAddress(state.MachineByUID(view, a.UID), a.Port)
		if a.Due {
			due[a.UID] = addr
		} else if pool != nil && i < announcePerRound && addr.IsValid() {
			pool.Announce(a.UID, addr, servers)
		}
	}
	var batches sync.WaitGroup
	for uids := range slices.Chunk(slices.Collect(maps.Keys(due)), agentproto.MaxReach) {
		batches.Go(func() { s.askAbout(ctx, uids, due, servers) })
	}
	batches.Wait()
	tellVerdicts(loop, list)
}

// askAbout tries the machines from here, and through their peers.
func (s *server) askAbout(ctx context.Context, uids []string, addrs map[string]netip.AddrPort, servers map[string]gossip.ServerMeta) {
	pool, list := s.pool.Load(), &s.hub.Unheard
	q := agentproto.Reach{Machines: map[string]string{}, Servers: map[string]string{}}
	for id, server := range servers {
		q.Servers[id] = server.Agent
	}
	direct, serves := make([]bool, len(uids)), make([]bool, len(uids))
	var tries sync.WaitGroup
	for i, uid := range uids {
		if m := state.MachineByUID(s.store.View(), uid); m != nil {
			tries.Go(func() {
				serves[i] = gossip.AnyPortAnswers(ctx, nil, hub.ReadinessPorts(m, nil), s.config.Timing.Heartbeat.Std()/2)
			})
		}
		if q.Machines[uid] = addrs[uid].String(); pool != nil && addrs[uid].IsValid() {
			tries.Go(func() { direct[i] = pool.Reach(ctx, uid, addrs[uid], servers) })
		}
	}
	reached, err := s.hub.Reach(ctx, q)
	tries.Wait()
	for i, uid := range uids {
		if alive := direct[i] || serves[i] || slices.Contains(reached, uid); alive || err == nil {
			list.Answer(uid, alive)
		}
	}
}

func tellVerdicts(loop *leader.Loop, list *liveness.List) {
	var events []leader.Event
	for uid, alive := range list.Verdicts() {
		events = append(events, leader.Vouched{UID: uid, Alive: alive})
	}
	if len(events) > 0 {
		loop.Tell(events...)
	}
}
