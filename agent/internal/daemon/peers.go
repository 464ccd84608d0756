package daemon

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/chans"
	"github.com/skein-fleet/skein/internal/gossip"
)

// gossipRetryHeartbeats is the wait before another try at listening.
const gossipRetryHeartbeats = 6

// maxReaching bounds the machines being tried at once, for all servers together.
const maxReaching = 16 * agentproto.MaxReach

// peers keeps the agent's gossip port open. It has a goroutine of its own, so
// that nothing else waits on it.
type peers struct {
	base   gossip.Config
	log    *slog.Logger
	wanted chan gossip.Config
	pool   atomic.Pointer[gossip.Pool]
	// reaching counts the machines being tried.
	reaching  atomic.Int64
	heartbeat atomic.Int64
}

func newPeers(uid string, options Options) *peers {
	p := &peers{base: gossip.Config{Name: uid, Log: options.Log}, log: options.Log, wanted: make(chan gossip.Config, 1)}
	if options.Bind != nil {
		p.base.Bind = options.Bind.String()
	}
	return p
}

// follow asks for the port and keys that the state describes. Only the loop calls it.
func (p *peers) follow(s state.State) {
	wanted := p.base
	p.heartbeat.Store(int64(s.Heartbeat()))
	if given := s.Cluster.Gossip; !s.Gone {
		wanted.Keys, wanted.Port, wanted.Advertise, wanted.Heartbeat = given.Keys, given.Port, given.Advertise, s.Heartbeat()
	}
	select {
	case <-p.wanted:
	default:
	}
	p.wanted <- wanted
}

// servers returns the agent ports of the servers that gossip knows.
func (p *peers) servers() []string {
	var endpoints []string
	if pool := p.pool.Load(); pool != nil {
		for _, server := range pool.Servers() {
			endpoints = append(endpoints, server.Agent)
		}
	}
	return endpoints
}

// reach answers a question about other machines.
func (p *peers) reach(ctx context.Context, id uint64, q agentproto.Reach) agentproto.Answer {
	pool, count := p.pool.Load(), int64(len(q.Machines))
	defer p.reaching.Add(-count)
	if p.reaching.Add(count) > maxReaching {
		return agentproto.Answer{ID: id, Error: "busy with earlier questions"}
	}
	answer, servers := agentproto.Answer{ID: id}, map[string]gossip.ServerMeta{}
	for id, endpoint := range q.Servers {
		servers[id] = gossip.ServerMeta{Agent: endpoint}
	}
	for uid, reached := range chans.Each(slices.Collect(maps.Keys(q.Machines)), func(uid string) bool {
		serves := make(chan bool, 1)
		go func() {
			serves <- gossip.AnyPortAnswers(ctx, net.ParseIP(p.base.Bind), q.Ports[uid], time.Duration(p.heartbeat.Load())/2)
		}()
		addr, err := netip.ParseAddrPort(q.Machines[uid])
		return err == nil && pool != nil && pool.Reach(ctx, uid, addr, servers) || <-serves
	}) {
		if reached {
			answer.Reached = append(answer.Reached, uid)
		}
	}
	return answer
}

// otherPort is the port in use, if it is not the one given.
func (p *peers) otherPort(given int) int {
	if pool := p.pool.Load(); pool != nil && int(pool.Addr().Port()) != given {
		return int(pool.Addr().Port())
	}
	return 0
}

// run calls using with the keyring's id and otherPort after each change. An agent that
// cannot gossip reports the keys too, or it would hold up their rotation.
func (p *peers) run(ctx context.Context, using func(keys string, port int)) {
	defer p.leave()
	var current gossip.Config
	var retry <-chan time.Time
	for {
		level := slog.LevelWarn
		select {
		case <-ctx.Done():
			return
		case <-retry:
			level = slog.LevelDebug
		case wanted := <-p.wanted:
			if reflect.DeepEqual(wanted, current) {
				continue
			}
			if len(wanted.Keys) == 0 || wanted.Port != current.Port || wanted.Advertise != current.Advertise || wanted.Heartbeat != current.Heartbeat {
				p.leave()
			}
			current = wanted
		}
		retry = nil
		if err := p.join(current); err != nil {
			p.log.Log(ctx, level, "cannot start gossip, so other machines cannot confirm that this one is alive; everything else works", "error", err)
			retry = time.After(gossipRetryHeartbeats * current.Heartbeat)
		}
		using(gossip.KeyringID(current.Keys), p.otherPort(current.Port))
	}
}

func (p *peers) join(cfg gossip.Config) error {
	if len(cfg.Keys) == 0 {
		return nil
	}
	if pool := p.pool.Load(); pool != nil {
		return pool.SetKeys(cfg.Keys)
	}
	pool, err := gossip.Start(cfg)
	if err != nil && cfg.Port != 0 {
		cfg.Port = 0
		pool, err = gossip.Start(cfg)
	}
	p.pool.Store(pool)
	return err
}

func (p *peers) leave() {
	if pool := p.pool.Swap(nil); pool != nil {
		if err := pool.Close(); err != nil {
			p.log.Debug("cannot close gossip", "error", err)
		}
	}
}
