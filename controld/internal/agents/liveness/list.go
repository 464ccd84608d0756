// Package liveness owns the servers' side of "is this unheard machine alive". List
// decides which machines to ask about, and what the answers mean. Prober tries them,
// itself and through their peers. A machine that is heard is never asked about, so a
// sound fleet costs no gossip, whatever its size.
//
// A machine counts as alive until two inquiries in a row fail to reach it. So a
// leader that is behind with its inquiries delays a replacement, and never hastens one.
package liveness

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// perRound bounds the machines asked about at once.
	perRound = 256
	// unheardAfter is in heartbeats, and one short of silence, to have an answer by then.
	unheardAfter = 2
	missesToLose = 2
	// Inquiries about a machine that stays away slow down to one in so many heartbeats.
	slowest = 3
)

// List is one leader's account of its machines. The zero value is empty, and it is safe for concurrent use.
type List struct {
	mu       sync.Mutex
	machines map[string]*entry
	round    uint64
}

type entry struct {
	heardAt, askedAt time.Time
	port             int
	asked, misses    int
	// alive is what the last Verdicts said.
	alive bool
	round uint64
}

// Reset begins a term.
func (l *List) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.machines {
		*e = entry{heardAt: e.heardAt, port: e.port}
	}
}

func (l *List) entry(uid string) *entry {
	if l.machines == nil {
		l.machines = map[string]*entry{}
	}
	if l.machines[uid] == nil {
		l.machines[uid] = &entry{}
	}
	return l.machines[uid]
}

// Heard records that an agent spoke, and its gossip port if that is not the usual one.
func (l *List) Heard(uid string, at time.Time, port int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entry(uid); at.After(e.heardAt) {
		e.heardAt, e.port, e.asked, e.misses = at, port, 0, 0
	}
}

// Absent is a machine that has not been heard lately.
type Absent struct {
	UID  string
	Port int
	// Due marks those to ask about now.
	Due bool
}

// Round forgets all but the enrolled machines, and returns the absent ones, those longest unasked first.
func (l *List) Round(enrolled iter.Seq[string], now time.Time, heartbeat time.Duration) []Absent {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.round++
	var absent []Absent
	for uid := range enrolled {
		e := l.entry(uid)
		if e.round = l.round; now.Sub(e.heardAt) >= unheardAfter*heartbeat {
			absent = append(absent, Absent{UID: uid, Port: e.port})
		}
	}
	maps.DeleteFunc(l.machines, func(_ string, e *entry) bool { return e.round != l.round })
	slices.SortStableFunc(absent, func(a, b Absent) int { return l.machines[a.UID].askedAt.Compare(l.machines[b.UID].askedAt) })
	for i, due := 0, 0; i < len(absent) && due < perRound; i++ {
		e := l.machines[absent[i].UID]
		// One miss is followed up at once.
		if e.misses == 1 || now.Sub(e.askedAt) >= time.Duration(min(e.asked, slowest))*heartbeat {
			absent[i].Due, e.askedAt = true, now
			e.asked++
			due++
		}
	}
	return absent
}

// Answer records the outcome of the last Round's inquiry about a machine.
func (l *List) Answer(uid string, reached bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entry(uid); reached {
		e.misses = 0
	} else if e.asked > 0 { // Otherwise it was heard meanwhile.
		e.misses++
	}
}

// Verdicts returns, for each machine for which that has changed, whether it counts as alive.
func (l *List) Verdicts() map[string]bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed := map[string]bool{}
	for uid, e := range l.machines {
		if alive := e.misses < missesToLose; alive != e.alive {
			e.alive, changed[uid] = alive, alive
		}
	}
	return changed
}
