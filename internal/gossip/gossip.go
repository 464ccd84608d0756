// Package gossip owns what servers and agents say to each other on the gossip
// port, encrypted by memberlist: who seems alive, and where the servers are. It
// is only ever a hint: it grants nothing, and everything else must work without it.
//
// Members of a pool watch each other all the time, at a cost that grows with the
// pool. A member that is on call joins none, and costs nothing until it is asked.
package gossip

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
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
	// Seeds are members to join, as host:port. They may be down, and may include this one.
	Seeds []string
	// OnCall keeps the member out of every pool. It only makes and answers calls to Reach and Announce.
	OnCall bool
	// Heartbeat scales every timer. A dead member is noticed in three or four.
	Heartbeat time.Duration
	// Server is set on servers.
	Server *ServerMeta
	// OnChange, if set, hears of each member that comes or goes, this one
	// included. It must be cheap and must not call back into the pool.
	OnChange func(name string, alive bool)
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
	// newSeeds wakes the loop that rejoins.
	newSeeds chan struct{}

	mu      sync.Mutex
	keyring *memberlist.Keyring
	seeds   []string
	asking  map[uint64]chan struct{}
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
	if cfg.OnCall {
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
		list: list, members: known, log: cfg.Log, stop: stop, newSeeds: make(chan struct{}, 1),
		keyring: conf.Keyring, seeds: slices.Clone(cfg.Seeds), asking: map[uint64]chan struct{}{},
		addr: (&net.UDPAddr{IP: ip, Port: port}).AddrPort(), heartbeat: cfg.Heartbeat,
	}
	p.addr = netip.AddrPortFrom(p.addr.Addr().Unmap(), p.addr.Port())
	known.pool.Store(p)
	if !cfg.OnCall {
		go p.stayJoined(ctx)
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

// Addr is the host:port that peers reach this member on.
func (p *Pool) Addr() string { return p.addr.String() }

// Alive returns the sorted names of the members not known to be dead, this one included.
func (p *Pool) Alive() []string { return p.members.names() }

// Sees reports whether name is among Alive.
func (p *Pool) Sees(name string) bool { return p.members.sees(name) }

// Servers returns the servers among Alive, and those lately announced, by id.
func (p *Pool) Servers() map[string]ServerMeta { return p.members.servers() }

// Close frees the port. It says no goodbye, so peers go on vouching for a
// member that only restarts.
func (p *Pool) Close() error {
	p.stop()
	return p.list.Shutdown()
}
