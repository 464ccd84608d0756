package hub

import (
	"sync"
	"time"
)

const (
	maxPushers = 8
	// A pusher that an agent keeps waiting for so long gives up its place.
	stuckAfter = 20 * time.Millisecond
)

// pushQueue works out agents' orders a few at a time. One write can concern
// every agent, and a goroutine for each would crowd out all else.
type pushQueue struct {
	mu      sync.Mutex
	waiting []*link
	pushers int
}

// nudge has the agent's orders sent if they have changed. It never blocks.
func (l *link) nudge() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dirty = true; !l.flushing {
		l.flushing = true
		l.hub.pushes.add(l)
	}
}

func (q *pushQueue) add(l *link) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting = append(q.waiting, l); q.pushers < maxPushers {
		q.pushers++
		go q.work()
	}
}

func (q *pushQueue) next() *link {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.waiting = nil
		q.pushers--
		return nil
	}
	l := q.waiting[0]
	q.waiting = q.waiting[1:]
	return l
}

func (q *pushQueue) work() {
	for l := q.next(); l != nil; l = q.next() {
		relief := time.AfterFunc(stuckAfter, q.work)
		l.flush()
		if !relief.Stop() {
			return
		}
	}
}

func (l *link) flush() {
	l.mu.Lock()
	l.dirty = false
	l.mu.Unlock()
	l.push()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.flushing = l.dirty; l.flushing {
		l.hub.pushes.add(l)
	}
}
