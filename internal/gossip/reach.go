package gossip

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/skein-fleet/skein/internal/chans"
)

// note is a message straight from one member to another, in a pool or not.
type note struct {
	// ID pairs an answer with its question. Zero wants no answer.
	ID uint64 `json:"id,omitempty"`
	// To names whom a question is for. An answer has none.
	To   string         `json:"to,omitempty"`
	From netip.AddrPort `json:"from"`
	// Stream asks for the answer by TCP.
	Stream  bool                  `json:"stream,omitempty"`
	Servers map[string]ServerMeta `json:"servers,omitempty"`
}

// Announce tells the member at addr where servers are, in one packet that may be lost.
func (p *Pool) Announce(name string, addr netip.AddrPort, servers map[string]ServerMeta) {
	p.send(addr, note{To: name, Servers: servers})
}

// Reach reports whether the named member answers at addr, by UDP or else TCP,
// within a heartbeat. The member learns of servers, and Servers then has those that it knows.
func (p *Pool) Reach(ctx context.Context, name string, addr netip.AddrPort, servers map[string]ServerMeta) bool {
	question, answered := note{ID: rand.Uint64() | 1, To: name, Servers: servers}, make(chan struct{}, 1)
	p.asking.Store(question.ID, answered)
	defer p.asking.Delete(question.ID)
	p.send(addr, question)
	// The ping is the wait for UDP. Even an agent that is too old to read notes answers it, and so is not taken for dead.
	if _, err := p.list.Ping(name, net.UDPAddrFromAddrPort(addr)); err == nil || len(answered) > 0 {
		return true
	}
	question.Stream = true
	go p.send(addr, question)
	select {
	case <-answered:
		return true
	case <-ctx.Done():
	case <-time.After(p.heartbeat / 2):
	}
	return false
}

func (p *Pool) send(to netip.AddrPort, n note) {
	n.From = p.addr
	message, _ := json.Marshal(n) // Strings and numbers always marshal.
	node, send := &memberlist.Node{Addr: to.Addr().AsSlice(), Port: to.Port()}, p.list.SendBestEffort
	if n.Stream {
		send = p.list.SendReliable
	}
	if err := send(node, message); err != nil {
		p.log.Debug("cannot send to a gossip member", "address", to, "error", err)
	}
}

func (p *Pool) receive(message []byte) {
	var n note
	// An address can pass to another machine, which must not answer for the last.
	if json.Unmarshal(message, &n) != nil || n.To != "" && n.To != p.members.self {
		return
	}
	p.members.hearOf(n.Servers, time.Now().Add(hearsayHeartbeats*p.heartbeat))
	if n.To == "" {
		if answered, ok := p.asking.Load(n.ID); ok {
			chans.Wake(answered.(chan struct{}))
		}
	} else if n.ID != 0 {
		p.send(n.From, note{ID: n.ID, Stream: n.Stream, Servers: p.Servers()})
	}
}
