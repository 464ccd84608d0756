package liveness

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/guard/overload"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/chans"
	"github.com/skein-fleet/skein/internal/gossip"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Agents are those that are linked to this server.
type Agents interface {
	InTouch() (uids []string)
	AskHere(ctx context.Context, uid string, q agentproto.Question) (agentproto.Answer, error)
}

// Prober tries the machines that the leader does not hear, and the servers that this one has lost.
type Prober struct {
	node       *cluster.Node
	config     *config.Config
	heartbeat  time.Duration
	list       *List
	agents     Agents
	meter      *overload.Meter
	handshakes *overload.Handshakes
	askPeers   cluster.Question[agentproto.Reach, peerReplies]
	pool       atomic.Pointer[gossip.Pool]
}

// NewProber also answers the leader's questions. Whoever hears the agents must tell the list.
func NewProber(node *cluster.Node, cfg *config.Config, list *List, agents Agents, meter *overload.Meter, handshakes *overload.Handshakes) *Prober {
	p := &Prober{node: node, config: cfg, heartbeat: cfg.Timing.Heartbeat.Std(), list: list, agents: agents, meter: meter, handshakes: handshakes}
	p.askPeers = cluster.NewQuestion(node, "/reach", p.reachHere)
	return p
}

// announcePerRound bounds the absent machines that are only told where the servers are.
const announcePerRound = 2048

// Inquire is the leader's duty of looking for its unheard machines. One round ends before the next begins.
func (p *Prober) Inquire(ctx context.Context, loop *leader.Loop) {
	p.list.Reset()
	for overrun := p.handshakes.Overrun(); ctx.Err() == nil; backoff.Sleep(ctx, p.heartbeat/2) {
		// While this server turns agents away, calling more of them would not help.
		before := overrun
		overrun = p.handshakes.Overrun()
		p.inquire(ctx, loop, overrun != before)
	}
}

// Watch is every server's part: it notices that it turns agents away, which are then
// not silent, and looks for the other servers while it has no leader.
func (p *Prober) Watch(ctx context.Context) {
	for overrun, wasBusy := p.handshakes.Overrun(), false; ctx.Err() == nil; {
		changed, busy := p.node.Changed(), p.handshakes.Overrun() != overrun
		if busy {
			p.Starved(!wasBusy)
		}
		overrun, wasBusy = p.handshakes.Overrun(), busy
		if p.node.LeaderID() == "" {
			p.seekServers(ctx)
		}
		chans.WaitAtMost(ctx, changed, p.heartbeat/2)
	}
}

// gossipAddress takes zero for the usual port.
func (p *Prober) gossipAddress(m *v1.Machine, port int) netip.AddrPort {
	ip, _ := netip.ParseAddr(m.Status.Instance.PublicIPv4) // Without one, nobody reaches it.
	return netip.AddrPortFrom(ip, uint16(cmp.Or(port, p.config.Ports.Gossip)))
}

func (p *Prober) seekServers(ctx context.Context) {
	pool, self := p.pool.Load(), &p.node.Self
	if pool == nil {
		return
	}
	var tries sync.WaitGroup
	for _, m := range meetingPlaces(p.node.Store.View()) {
		tries.Go(func() {
			pool.Reach(ctx, string(m.UID), p.gossipAddress(m, 0), map[string]gossip.ServerMeta{self.Name: portsOf(self)})
		})
	}
	tries.Wait()
}

func (p *Prober) inquire(ctx context.Context, loop *leader.Loop, busy bool) {
	view, pool, list := p.node.Store.View(), p.pool.Load(), p.list
	enrolled := func(yield func(string) bool) {
		for m := range state.Machines.All(view) {
			if m.Status.Agent != nil && !yield(string(m.UID)) {
				return
			}
		}
	}
	absent := list.Round(enrolled, time.Now(), p.heartbeat)
	tellVerdicts(loop, list)
	if len(absent) == 0 || busy || p.meter.Lost() >= p.heartbeat {
		return
	}
	servers := map[string]gossip.ServerMeta{}
	for _, server := range state.Servers.List(view) {
		servers[server.Name] = portsOf(server)
	}
	servers[p.node.Self.Name] = portsOf(&p.node.Self)
	due := map[string]netip.AddrPort{}
	for i, a := range absent {
		addr := p.gossipAddress(state.MachineByUID(view, a.UID), a.Port)
		if a.Due {
			due[a.UID] = addr
		} else if pool != nil && i < announcePerRound && addr.IsValid() {
			pool.Announce(a.UID, addr, servers)
		}
	}
	var batches sync.WaitGroup
	for uids := range slices.Chunk(slices.Collect(maps.Keys(due)), agentproto.MaxReach) {
		batches.Go(func() { p.askAbout(ctx, uids, due, servers) })
	}
	batches.Wait()
	tellVerdicts(loop, list)
}

// askAbout tries the machines from here, and through their peers.
func (p *Prober) askAbout(ctx context.Context, uids []string, addrs map[string]netip.AddrPort, servers map[string]gossip.ServerMeta) {
	pool, list := p.pool.Load(), p.list
	q := agentproto.Reach{Machines: map[string]string{}, Servers: map[string]string{}}
	for id, server := range servers {
		q.Servers[id] = server.Agent
	}
	direct, serves := make([]bool, len(uids)), make([]bool, len(uids))
	var tries sync.WaitGroup
	for i, uid := range uids {
		if m := state.MachineByUID(p.node.Store.View(), uid); m != nil {
			tries.Go(func() {
				serves[i] = gossip.AnyPortAnswers(ctx, nil, readinessPorts(m, nil), p.heartbeat/2)
			})
		}
		if q.Machines[uid] = addrs[uid].String(); pool != nil && addrs[uid].IsValid() {
			tries.Go(func() { direct[i] = pool.Reach(ctx, uid, addrs[uid], servers) })
		}
	}
	reached, err := p.reach(ctx, q)
	tries.Wait()
	for i, uid := range uids {
		if alive := direct[i] || serves[i] || slices.Contains(reached, uid); alive || err == nil {
			list.Answer(uid, alive)
		}
	}
}

func tellVerdicts(loop *leader.Loop, list *List) {
	var events []leader.Event
	for uid, alive := range list.Verdicts() {
		events = append(events, leader.Vouched{UID: uid, Alive: alive})
	}
	if len(events) > 0 {
		loop.Tell(events...)
	}
}

// Starved gives every machine its full time to be heard again.
func (p *Prober) Starved(first bool) {
	if loop := p.node.Loop(); loop != nil {
		loop.Tell(leader.Starved{})
	}
	if first {
		p.node.Log.Warn("this server is short of CPU, or was paused; until that passes, it counts no machine as silent")
	}
}
