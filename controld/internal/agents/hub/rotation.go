package hub

import (
	"slices"
	"time"

	"golang.org/x/time/rate"
)

// newRenewals bounds the agents that a server turns away to renew while their CA still counts.
// When a whole fleet reconnects, that would triple its handshakes; the rest are moved later.
func newRenewals() *rate.Limiter { return rate.NewLimiter(300, 300) }

// MoveAgents ends up to limit links that were made with an outdated certificate.
// Their agents return at once, and are told to renew. With patience, a link
// that carries a command is left for later, as busy. It also lists the machines whose
// links show that they have the CA that they should.
func (h *Hub) MoveAgents(limit int, patience bool) (moved, dropped, busy []string) {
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
		} else if patience && l.tasks.RunsCommand() {
			busy = append(busy, l.uid)
		} else {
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
	return moved, dropped, busy
}
