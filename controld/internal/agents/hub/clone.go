package hub

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var errClone = &peer.Error{
	Code:    http.StatusConflict,
	Message: "this machine's agent is connected from its own instance, so this host is a copy of it; stop skein-agent here and empty its state folder",
}

// cloneGuard keeps a copy of a machine's disk, which has the machine's key, from
// acknowledging its drain. An address alone proves nothing behind a proxy or NAT,
// so another is refused only while the leader hears the instance's own.
type cloneGuard struct {
	// window is how long an agent counts as connected after it was heard.
	window time.Duration
	ask    func(context.Context, stranger) (struct{}, error)

	mu       sync.Mutex
	heardAt  map[string]time.Time // from the instance's own address, by machine uid
	reported map[string]bool
}

// stranger is an agent that calls from an address that its instance does not have.
type stranger struct{ UID, From string }

func (g *cloneGuard) start(node *cluster.Node, heartbeat time.Duration) {
	g.window, g.heardAt, g.reported = 2*heartbeat, map[string]time.Time{}, map[string]bool{}
	g.ask = cluster.LeaderCall(node, "/admit-stranger", g.judge)
}

func ownAddress(m *v1.Machine, from string) bool {
	source, err := netip.ParseAddr(from)
	s := &m.Status.Instance
	return err == nil && slices.ContainsFunc([]string{s.PublicIPv4, s.PrivateIP, s.IPv6}, func(known string) bool {
		known, _, _ = strings.Cut(known, "/")
		own, err := netip.ParseAddr(known)
		return err == nil && own == source.Unmap()
	})
}

// admit lets a stranger in if the leader cannot be asked: believes still applies.
func (g *cloneGuard) admit(ctx context.Context, s stranger) error {
	ctx, cancel := context.WithTimeout(ctx, min(g.window, time.Second))
	defer cancel()
	if _, err := g.ask(ctx, s); err != nil && peer.Refusal(err).Code == errClone.Code {
		return errClone
	}
	return nil
}

func (g *cloneGuard) judge(ctx context.Context, loop *leader.Loop, s stranger) (struct{}, error) {
	g.mu.Lock()
	connected := time.Since(g.heardAt[s.UID]) < g.window
	first := connected && !g.reported[s.UID]
	if first {
		g.reported[s.UID] = true
	}
	g.mu.Unlock()
	if !connected {
		return struct{}{}, nil
	}
	if first { // The refusal stands even if its Event is lost.
		_ = loop.Update(ctx, func(d *state.Draft) error {
			if m := state.MachineByUID(d, s.UID); m != nil {
				d.Emit(time.Now(), v1.Event{Type: v1.EventWarning, InvolvedObject: v1.RefOf(m), Reason: string(reason.SecondAgent),
					Message: "a second agent, from " + s.From + ", has this machine's key and was refused; the instance was probably cloned"})
			}
			return nil
		})
	}
	return struct{}{}, errClone
}

// believes reports whether the leader should take this as the machine's word.
func (g *cloneGuard) believes(n news, at time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if n.Stranger {
		return at.Sub(g.heardAt[n.UID]) >= g.window
	}
	if at.After(g.heardAt[n.UID]) {
		g.heardAt[n.UID] = at
	}
	return true
}

func (g *cloneGuard) forget(uid string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.heardAt, uid)
	delete(g.reported, uid)
}
