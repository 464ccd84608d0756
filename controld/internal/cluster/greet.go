package cluster

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/chans"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/internal/version"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	greetEvery   = time.Second
	greetTimeout = time.Second
)

// hello is what servers tell each other every second. It needs no leader, so
// servers that have moved can find each other before they have one.
type hello struct {
	Server  state.Server `json:"server"`
	Version string       `json:"version"`
	// Level is the highest that the server reads.
	Level              int       `json:"format"`
	Index              uint64    `json:"index"`
	Agents             int       `json:"agents"`
	CertificateExpires time.Time `json:"certificateExpires"`
}

type heard struct {
	hello
	at time.Time
}

func (h heard) fresh(now time.Time) bool { return now.Sub(h.at) <= 2*greetEvery }

type members struct {
	mu    sync.Mutex
	heard map[string]heard
	// nudge starts the next round of greetings early.
	nudge chan struct{}
	// changing is held across a change of membership.
	changing sync.Mutex
}

func (m *members) all() map[string]heard {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.heard)
}

func (n *Node) hello() hello {
	h := hello{Server: n.Self, Version: version.String(), Level: level.Newest, Index: n.raft.AppliedIndex(), Agents: n.Agents()}
	if cert, err := n.Credentials.Certificate(); err == nil {
		h.CertificateExpires = cert.Leaf.NotAfter
	}
	return h
}

func (n *Node) serveMembers() {
	peer.Handle(n.Network, "/hello", func(_ context.Context, from hello) (hello, error) {
		if n.hear(from) {
			chans.Wake(n.members.nudge)
		}
		return n.hello(), nil
	})
}

// hear reports whether the server is new to this one, or has moved.
func (n *Node) hear(h hello) bool {
	if h.Server.Name != n.Self.Name {
		n.Network.Book.Set(h.Server.Name, h.Server.Address(h.Server.Ports.Raft))
	}
	n.members.mu.Lock()
	defer n.members.mu.Unlock()
	news := n.members.heard[h.Server.Name].Server != h.Server
	n.members.heard[h.Server.Name] = heard{h, time.Now()}
	return news
}

func (n *Node) greetPeers(ctx context.Context) {
	reachable, hurried := map[string]bool{}, 0
	for ctx.Err() == nil {
		failures := n.greet(ctx)
		if ctx.Err() != nil {
			return
		}
		for id := range n.Network.Book.All() {
			was, known := reachable[id]
			if reachable[id] = failures[id] == nil; !reachable[id] && (was || !known) {
				n.Log.Warn("cannot reach a server", "server", n.title(id), "error", failures[id])
			} else if reachable[id] && known && !was {
				n.Log.Info("a server is back", "server", n.title(id))
			}
		}
		wait := greetEvery
		if n.reconcile(ctx) { // A server that is slow to catch up must not keep everyone hurrying.
			hurried++
			wait = min(wait, backoff.Delay(hurried, greetEvery/20, greetEvery))
		} else {
			hurried = 0
		}
		chans.WaitAtMost(ctx, n.members.nudge, wait)
	}
}

// greet says hello to every server that it knows of, and returns who did not answer.
func (n *Node) greet(ctx context.Context) map[string]error {
	n.hear(n.hello())
	view, book := n.Store.View(), n.Network.Book
	for id := range book.All() {
		if cluster := state.ClusterOf(view); cluster != nil && slices.Contains(cluster.Removed, id) {
			book.Set(id, "")
		}
	}
	// A recorded or hinted address is tried too if it is not the one in the book.
	hints := n.Hints()
	for _, s := range state.Servers.List(view) {
		if s.Name != n.Self.Name {
			hints = append(hints, s.Address(s.Ports.Raft))
		}
	}
	targets := slices.Compact(slices.Sorted(slices.Values(hints)))
	for id, address := range book.All() {
		targets = append(slices.DeleteFunc(targets, func(hint string) bool { return hint == address }), id)
	}

	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	return maps.Collect(chans.Each(targets, func(target string) error { return n.greetOne(ctx, target) }))
}

func (n *Node) greetOne(ctx context.Context, target string) error {
	answer, err := peer.Call[hello](ctx, n.Network, target, "/hello", n.hello())
	if err == nil {
		n.hear(answer)
	} else if peer.Refusal(err).Code == http.StatusGone {
		n.fail(err)
	}
	return err
}

// Servers asks every server how it is, and describes those that the state records.
func (n *Node) Servers(ctx context.Context) []v1.ServerStatus {
	asked := time.Now()
	n.greet(ctx)
	return n.ServersHeardSince(asked)
}

// ServersHeardSince is Servers from the regular greetings, without asking.
func (n *Node) ServersHeardSince(since time.Time) []v1.ServerStatus {
	heard, voters, leaderID := n.members.all(), n.Voters(), n.LeaderID()
	var furthest uint64
	for _, h := range heard {
		furthest = max(furthest, h.Index)
	}
	var servers []v1.ServerStatus
	for _, s := range state.Servers.List(n.Store.View()) {
		h := heard[s.Name]
		status := v1.ServerStatus{
			ID: s.Name, Name: s.Title, Address: s.Address(s.Ports.API), Version: h.Version, Level: h.Level,
			Voter: slices.Contains(voters, s.Name), Healthy: !h.at.Before(since),
			Index: h.Index, Lag: furthest - h.Index, CertificateExpires: metav1.NewTime(h.CertificateExpires),
		}
		if status.Healthy {
			status.Leader, status.Agents = s.Name == leaderID, h.Agents
		}
		servers = append(servers, status)
	}
	slices.SortFunc(servers, func(a, b v1.ServerStatus) int { return strings.Compare(a.Name, b.Name) })
	return servers
}
