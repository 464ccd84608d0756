// Package gossip owns what servers and agents say to each other on the gossip
// port, encrypted by memberlist: who seems alive, and where the servers are. It
// is only ever a hint: it grants nothing, and everything else must work without it.
//
// The servers form a pool, whose members watch each other all the time. An agent
// is on call: it joins no pool, and costs nothing until it is asked.
package gossip

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// Config describes one member.
type Config struct {
	// Name is a server's id or a machine's uid.
	Name string
	// Bind is the IP address to listen on. Empty means every address.
	Bind string
	// Advertise is the IP address or host name that peers use. Empty means Bind.
	Advertise string
	// Port is for both UDP and TCP. Zero means any free one.
	Port int
	// Keys are the pool's keys. The first encrypts.
	Keys [][]byte
	// Seeds, if set on a server, returns the servers to join now, as host:port. They may be down.
	Seeds func() []string
	// Heartbeat scales every timer. A dead member is noticed in three or four.
	Heartbeat time.Duration
	// Server is set on servers. Without it the member is on call, and only makes and answers calls to Reach and Announce.
	Server *ServerMeta
	// Log defaults to slog.Default.
	Log *slog.Logger
}

// ServerMeta is where a server's ports are, each as host:port.
type ServerMeta struct {
	Agent string `json:"agent"`
	Raft  string `json:"raft"`
}

// Pool is one membership of the pool. Its methods are safe for concurrent use.
type Pool struct {
	list      *memberlist.Memberlist
	members   *members
	log       *slog.Logger
	stop      context.CancelFunc
	addr      netip.AddrPort
	heartbeat time.Duration
	// asking has a chan struct{} for the id of each note that awaits an answer.
	asking sync.Map

	mu      sync.Mutex
	keyring *memberlist.Keyring
}

// Start listens, and joins the seeds in the background for as long as it takes.
func Start(cfg Config) (*Pool, error) {
	return start(cfg, func(t memberlist.NodeAwareTransport) memberlist.NodeAwareTransport { return t })
}

// start lets tests put faults and meters between a member and the network.
func start(cfg Config, wrap func(memberlist.NodeAwareTransport) memberlist.NodeAwareTransport) (*Pool, error) {
	if cfg.Name == "" || cfg.Heartbeat <= 0 {
		return nil, errors.New("gossip needs a name and a heartbeat")
	}
	if err := checkKeys(cfg.Keys); err != nil {
		return nil, err
	}
	if cfg.Log == nil {
		cfg.Log = slog.Default()
	}
	conf := timers(cfg.Heartbeat)
	conf.Name = cfg.Name
	conf.Logger = slog.NewLogLogger(cfg.Log.Handler(), slog.LevelDebug)
	var err error
	if conf.Keyring, err = memberlist.NewKeyring(cfg.Keys, cfg.Keys[0]); err != nil {
		return nil, err
	}
	if cfg.Advertise != "" {
		addr, err := net.ResolveIPAddr("ip", cfg.Advertise)
		if err != nil {
			return nil, fmt.Errorf("find the address to advertise for gossip: %w", err)
		}
		conf.AdvertiseAddr = addr.IP.String()
	}
	known := newMembers(cfg)
	conf.Delegate, conf.Events, conf.Conflict = known, known, known
	if cfg.Server == nil {
		// Under its own name it would answer the probes of a pool that it was once in, and stay there.
		conf.Name, conf.Alive = rand.Text(), aloof{}
		conf.ProbeInterval, conf.GossipInterval, conf.PushPullInterval = time.Hour, 0, 0
	}
	network, err := listen(cfg.Bind, cfg.Port, conf.Logger)
	if err != nil {
		return nil, err
	}
	conf.Transport = wrap(network)
	conf.BindPort, conf.AdvertisePort = network.GetAutoBindPort(), network.GetAutoBindPort()
	ip, port, err := network.FinalAdvertiseAddr(conf.AdvertiseAddr, conf.AdvertisePort)
	var list *memberlist.Memberlist
	if err == nil {
		list, err = memberlist.Create(conf)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start gossip: %w", err), network.Shutdown())
	}

	ctx, stop := context.WithCancel(context.Background())
	p := &Pool{
		list: list, members: known, log: cfg.Log, stop: stop,
		keyring: conf.Keyring,
		addr:    (&net.UDPAddr{IP: ip, Port: port}).AddrPort(), heartbeat: cfg.Heartbeat,
	}
	p.addr = netip.AddrPortFrom(p.addr.Addr().Unmap(), p.addr.Port())
	known.pool.Store(p)
	if cfg.Server != nil && cfg.Seeds != nil {
		go p.stayJoined(ctx, cfg.Seeds)
	}
	return p, nil
}

// aloof admits nobody to a member's list, not even itself, so no pool learns of it.
type aloof struct{}

func (aloof) NotifyAlive(*memberlist.Node) error { return errors.New("this member is on call") }

// timers equals memberlist's WAN probing at a heartbeat of 10s. A dead member
// is suspected within about one heartbeat, and given two more to object.
func timers(heartbeat time.Duration) *memberlist.Config {
	conf := memberlist.DefaultWANConfig()
	conf.ProbeInterval = heartbeat / 2
	conf.ProbeTimeout = heartbeat * 3 / 10
	conf.SuspicionMult = 4
	conf.SuspicionMaxTimeoutMult = 2
	conf.AwarenessMaxMultiplier = 4
	conf.GossipInterval = heartbeat / 10
	conf.PushPullInterval = 6 * heartbeat
	conf.GossipToTheDeadTime = 6 * heartbeat
	conf.TCPTimeout = max(heartbeat, 2*time.Second)
	// A name may move to a new address as soon as its holder is dead.
	conf.DeadNodeReclaimTime = time.Nanosecond
	// Most packets are too small to shrink, and each would allocate LZW tables.
	conf.EnableCompression = false
	return conf
}

// Addr is where peers reach this member.
func (p *Pool) Addr() netip.AddrPort { return p.addr }

// Servers returns the servers that are not known to be dead, and those lately announced, by id.
func (p *Pool) Servers() map[string]ServerMeta { return p.members.servers() }

// Close frees the port. It says no goodbye, since the member may only be restarting.
func (p *Pool) Close() error {
	p.stop()
	return p.list.Shutdown()
}
