package hub

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/members"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
)

// gather lets the changes of one moment go out as one list.
const gather = 50 * time.Millisecond

// rolls has the members of each fleet that an agent on this server watches,
// encoded once for all of them.
type rolls struct {
	mu      sync.Mutex
	byFleet map[string]*roll
	changed map[string]bool
}

// roll is one message. Links tell a new one by its address.
type roll struct{ line []byte }

func (h *Hub) roll(fleet string) *roll {
	h.rolls.mu.Lock()
	defer h.rolls.mu.Unlock()
	if h.rolls.byFleet[fleet] == nil {
		view := h.node.Store.View()
		message := &agentproto.Members{Epoch: state.ClusterOf(view).Epoch, Index: view.Index(), Fleet: fleet}
		message.List, message.Absent = members.List(view, fleet)
		var line bytes.Buffer
		_ = agentproto.Write(&line, agentproto.FromServer{Members: message}) // A buffer takes everything.
		h.rolls.byFleet[fleet] = &roll{line.Bytes()}
	}
	return h.rolls.byFleet[fleet]
}

// membersChanged has the lists that some writes touch sent again. With no changes, the whole state is new.
func (h *Hub) membersChanged(changes []state.Change) {
	r := &h.rolls
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.byFleet) == 0 {
		return
	}
	var fleets []string
	if changes == nil {
		fleets = slices.Collect(maps.Keys(r.byFleet))
	}
	for _, c := range changes {
		fleets = append(fleets, members.Changed(c))
	}
	for _, fleet := range fleets {
		if r.byFleet[fleet] == nil {
			continue
		}
		if r.changed == nil {
			r.changed = map[string]bool{}
			time.AfterFunc(gather, h.tellWatchers)
		}
		r.changed[fleet] = true
	}
}

func (h *Hub) tellWatchers() {
	h.rolls.mu.Lock()
	changed := h.rolls.changed
	h.rolls.changed = nil
	maps.DeleteFunc(h.rolls.byFleet, func(fleet string, _ *roll) bool { return changed[fleet] })
	h.rolls.mu.Unlock()
	for _, l := range h.all() {
		l.mu.Lock()
		watches := slices.ContainsFunc(l.watches, func(fleet string) bool { return changed[fleet] })
		l.mu.Unlock()
		if watches {
			l.nudge()
		}
	}
}

// pushMembers sends the lists that the orders watch, and that this link has not had.
func (l *link) pushMembers(told *agentproto.Orders) {
	var watches []string
	for _, d := range told.Discovery {
		watches = append(watches, d.Fleet)
	}
	l.mu.Lock()
	l.watches = watches
	l.mu.Unlock()
	maps.DeleteFunc(l.sentRolls, func(fleet string, _ *roll) bool { return !slices.Contains(watches, fleet) })
	for _, fleet := range watches {
		if r := l.hub.roll(fleet); r != l.sentRolls[fleet] {
			if l.sentRolls == nil {
				l.sentRolls = map[string]*roll{}
			}
			l.sentRolls[fleet] = r
			l.write(func() error {
				_, err := l.conn.Write(r.line)
				return err
			})
		}
	}
}
