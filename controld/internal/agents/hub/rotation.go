package hub

import (
	"crypto/subtle"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/certs"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// knowsSecret reports whether a request has the join secret that its machine's
// user data holds, which an earlier cluster key may have made.
func (h *Hub) knowsSecret(req agentproto.EnrolRequest) bool {
	same := func(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
	// The keys come first: one is dropped only after the state has what it made.
	if slices.ContainsFunc(h.node.Dir.Key.Ring(), func(k *state.ClusterKey) bool { return same(req.Secret, k.JoinSecret(req.UID)) }) {
		return true
	}
	view := h.node.Store.View()
	if former := state.FormerJoins.Get(view, req.UID); former != nil {
		return slices.ContainsFunc(former.Hashes, func(hash string) bool { return same(hash, certs.Fingerprint([]byte(req.Secret))) })
	}
	// Its enrolment was recorded before a rotation, and the answer lost. Only it can use the certificate.
	return state.LastRotation(view) != nil && boundTo(state.MachineByUID(view, req.UID), certs.Fingerprint(req.PublicKey))
}

func boundTo(m *v1.Machine, key string) bool {
	return m != nil && m.Status.Agent != nil && m.Status.Agent.Key == key
}

// newRenewals bounds the agents that a server turns away to renew while their CA still counts.
// When a whole fleet reconnects, that would triple its handshakes; the rest are moved later.
func newRenewals() *rate.Limiter { return rate.NewLimiter(300, 300) }

// MoveAgents ends up to limit links that were made with an outdated certificate.
// Their agents return at once, and are told to renew. With patience, a link
// that carries a command is left for later. It also lists the machines whose
// links show that they have the CA that they should.
func (h *Hub) MoveAgents(limit int, patience bool) (moved, dropped []string) {
	wanted := h.node.Dir.Trust().ForAgents(nil).Cert
	type candidate struct {
		*link
		heardAt time.Time
	}
	var outdated []candidate
	for _, l := range h.all() {
		l.mu.Lock()
		if wanted.Equal(l.issuer) {
			moved = append(moved, l.uid)
		} else if !patience || len(l.tasks) == 0 {
			outdated = append(outdated, candidate{l, l.heardAt})
		}
		l.mu.Unlock()
	}
	// Those heard last have the longest to return before they count as silent.
	slices.SortFunc(outdated, func(a, b candidate) int { return b.heardAt.Compare(a.heardAt) })
	for _, c := range outdated[:min(limit, len(outdated))] {
		dropped = append(dropped, c.uid)
		c.drop()
	}
	return moved, dropped
}
