package agentproto

import (
	"slices"

	"github.com/skein-fleet/skein/internal/level"
)

// third marks an agent of level 3. It is a capability and not a field, since a
// server of level 2 passes those on to the leader, and drops a field that it does not know.
const third = "level-3"

// Capabilities returns what an agent of this release announces. Servers of level 2 look for each of the others.
func Capabilities() []string {
	return []string{third, "discovery", "gauges", "groups", "http-headers", "https", "reach", "secret-access", "slots", "tasks", "upkeep"}
}

// Level returns the level of the agent that sent r. It ignores the fields of later levels in its orders.
func (r *Report) Level() int {
	switch {
	case r == nil || len(r.Capabilities) == 0:
		return level.First
	case slices.Contains(r.Capabilities, third):
		return level.Third
	}
	return level.Second
}
