package leader

import (
	"container/heap"
	"iter"
	"time"

	"github.com/skein-fleet/skein/controld/internal/plan"
)

// worklist is a queue without repeats. Unlike a map, its order can be replayed.
type worklist struct {
	queue  []plan.Subject
	queued map[plan.Subject]bool
}

func (w *worklist) len() int { return len(w.queue) }

func (w *worklist) push(s plan.Subject) {
	if w.queued == nil {
		w.queued = map[plan.Subject]bool{}
	}
	if !w.queued[s] {
		w.queued[s] = true
		w.queue = append(w.queue, s)
	}
}

func (w *worklist) pop() plan.Subject {
	s := w.queue[0]
	w.queue = w.queue[1:]
	delete(w.queued, s)
	return s
}

// timers holds the earliest time that each subject has asked to be woken.
// Waking early is harmless, so a timer is never moved back or cancelled.
type timers struct {
	heap timerHeap
	at   map[plan.Subject]time.Time
}

type timer struct {
	subject plan.Subject
	at      time.Time
}

func (t *timers) set(s plan.Subject, at time.Time) {
	if old, ok := t.at[s]; at.IsZero() || ok && !at.Before(old) {
		return
	}
	if t.at == nil {
		t.at = map[plan.Subject]time.Time{}
	}
	t.at[s] = at
	heap.Push(&t.heap, timer{s, at})
}

func (t *timers) next() time.Time {
	if len(t.heap) == 0 {
		return time.Time{}
	}
	return t.heap[0].at
}

func (t *timers) due(now time.Time) iter.Seq[plan.Subject] {
	return func(yield func(plan.Subject) bool) {
		for len(t.heap) > 0 && !t.heap[0].at.After(now) {
			first := heap.Pop(&t.heap).(timer)
			if !t.at[first.subject].Equal(first.at) {
				continue
			}
			delete(t.at, first.subject)
			if !yield(first.subject) {
				return
			}
		}
	}
}

type timerHeap []timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].at.Before(h[j].at) }
func (h timerHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *timerHeap) Push(x any)        { *h = append(*h, x.(timer)) }

func (h *timerHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
