package gossip

import (
	"encoding/json"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
)

// An announced server is remembered for so many heartbeats, and only so many are.
const hearsayHeartbeats, maxHearsay = 30, 16

// members follows memberlist's events. It keeps copies, because the nodes that
// memberlist hands out change under their reader.
type members struct {
	self string
	meta []byte
	log  *slog.Logger
	// pool takes notes, once it has started.
	pool atomic.Pointer[Pool]

	mu      sync.Mutex
	alive   map[string]member
	hearsay map[string]announced
	// contested is set when the pool knows our name at another address.
	contested bool
	warned    time.Time
}

type member struct {
	ServerMeta
	addr string
}

type announced struct {
	ServerMeta
	until time.Time
}

func newMembers(cfg Config) *members {
	m := &members{self: cfg.Name, log: cfg.Log, alive: map[string]member{}, hearsay: map[string]announced{}}
	if cfg.Server != nil {
		m.meta, _ = json.Marshal(cfg.Server) // Strings always marshal.
	}
	return m
}

func (m *members) NotifyJoin(node *memberlist.Node) { m.NotifyUpdate(node) }

func (m *members) NotifyUpdate(node *memberlist.Node) {
	entry := member{addr: node.Address()}
	if json.Unmarshal(node.Meta, &entry.ServerMeta) != nil {
		return // It is not a server.
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.alive[node.Name] = entry
}

func (m *members) NotifyLeave(node *memberlist.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.alive, node.Name)
}

func (m *members) NotifyConflict(holder, other *memberlist.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.contested = m.contested || holder.Name == m.self
	if time.Since(m.warned) > time.Minute {
		m.warned = time.Now()
		m.log.Warn("two servers have the same id, and gossip refuses the second while the first is running; "+
			"this passes if the server has just moved, otherwise look for a cloned disk",
			"name", holder.Name, "address", holder.Address(), "other", other.Address())
	}
}

func (m *members) NodeMeta(limit int) []byte {
	if len(m.meta) > limit {
		return nil // memberlist would panic.
	}
	return m.meta
}

func (m *members) NotifyMsg(message []byte) {
	if p := m.pool.Load(); p != nil {
		p.receive(message)
	}
}

func (m *members) hearOf(servers map[string]ServerMeta, until time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.hearsay, func(_ string, a announced) bool { return time.Now().After(a.until) })
	for id, meta := range servers {
		if _, known := m.hearsay[id]; id != m.self && (known || len(m.hearsay) < maxHearsay) {
			m.hearsay[id] = announced{meta, until}
		}
	}
}

// The pool spreads no state of Skein's own.
func (*members) GetBroadcasts(int, int) [][]byte { return nil }
func (*members) LocalState(bool) []byte          { return nil }
func (*members) MergeRemoteState([]byte, bool)   {}

func (m *members) servers() map[string]ServerMeta {
	m.mu.Lock()
	defer m.mu.Unlock()
	servers := map[string]ServerMeta{}
	for name, entry := range m.alive {
		servers[name] = entry.ServerMeta
	}
	for id, a := range m.hearsay {
		if _, seen := servers[id]; !seen && time.Now().Before(a.until) {
			servers[id] = a.ServerMeta
		}
	}
	return servers
}

// joined returns the addresses that need no joining. There are none if our name
// was contested since the last call, because the pool may then not count us.
func (m *members) joined() map[string]bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	addrs := map[string]bool{}
	for name, entry := range m.alive {
		addrs[entry.addr] = !m.contested || name == m.self
	}
	m.contested = false
	return addrs
}
