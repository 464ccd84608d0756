package plan

import (
	"fmt"
	"hash/fnv"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// Writes remembers the writes to one thing at Linode, be it an instance, a node or
// a resource.Thing. Linode can accept a write and do nothing, so one counts only
// once a later read shows it. It can also carry one out after its answer was lost.
type Writes struct {
	// At is when the last was answered.
	At time.Time
	// UnsettledAt is the last time that one may have taken effect unseen, by this leader or an earlier one.
	UnsettledAt time.Time

	// accepted identifies the last, if Linode accepted it.
	accepted uint64
	repeats  int
}

// WriteMemory is how long a write is worth remembering.
const WriteMemory = 5 * time.Minute

// Record notes how a write has ended.
func (ws *Writes) Record(a Answer, now time.Time) {
	switch change := changeOf(a.Call); {
	case a.Err != nil:
		if ws.accepted = 0; !a.Err.Refused() && a.Call.Op.MustSettle() {
			ws.UnsettledAt = now
		}
	case change == ws.accepted && now.Sub(ws.At) < WriteMemory:
		ws.repeats++
	default:
		ws.accepted, ws.repeats = change, 0
	}
	ws.At = now
}

// Accepted reports whether Linode has taken a write whose effect has yet to be seen.
func (ws Writes) Accepted() bool { return ws.accepted != 0 }

// Done forgets the last write, once its effect has been seen.
func (ws *Writes) Done() { ws.accepted = 0 }

// Before reports whether every write came before a read that began at this time, which so shows their effects.
func (ws Writes) Before(readAt time.Time) bool { return !readAt.Before(ws.At) }

// RepeatAt returns when a write may be sent, given that its effect is not to be seen.
// The pause before a repeat doubles, up to a minute.
func (ws Writes) RepeatAt(call cloud.Call, pause time.Duration) time.Time {
	if ws.accepted == 0 || changeOf(call) != ws.accepted {
		return time.Time{}
	}
	return ws.At.Add(max(pause, min(time.Minute, pause<<min(ws.repeats, 5))))
}

// changeOf leaves out what is added to a call on its way, and what Linode changes by itself.
func changeOf(call cloud.Call) uint64 {
	call.Account, call.InstanceID, call.Backend, call.Node.Status = 0, 0, cloud.Backend{}, ""
	sum := fnv.New64a()
	fmt.Fprint(sum, call)
	return sum.Sum64()
}
