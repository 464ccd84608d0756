package rotation

import (
	"maps"
	"time"
)

const (
	// agentsAtOnce bounds the agents that are without a link because they were sent to
	// renew. So the pace follows what the servers can bear: each costs three handshakes.
	agentsAtOnce = 120
	// None is sent while another has been away this long, since a third missed heartbeat makes it silent.
	slowReturn = 5 * time.Second
	// One that has not returned after this long is absent, and no longer holds up the rest.
	returnWithin = 20 * time.Second
)

// migration is what one leader has seen of the agents' move to a new CA.
type migration struct {
	moved map[string]bool
	// away says when each agent that has yet to return was sent.
	away map[string]time.Time
}

func newMigration() migration { return migration{map[string]bool{}, map[string]time.Time{}} }

func (m migration) note(c Confirmation, now time.Time) {
	for _, uid := range c.Moving {
		m.away[uid] = now
	}
	for _, uid := range c.Moved {
		m.moved[uid] = true
	}
}

// room is how many more agents each server may send.
func (m migration) room(servers int, now time.Time) int {
	maps.DeleteFunc(m.away, func(uid string, sent time.Time) bool { return m.moved[uid] || now.Sub(sent) > returnWithin })
	for _, sent := range m.away {
		if now.Sub(sent) > slowReturn {
			return 0
		}
	}
	return max(0, agentsAtOnce-len(m.away)) / servers
}
