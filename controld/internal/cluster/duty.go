package cluster

import (
	"context"
	"sync"

	"github.com/skein-fleet/skein/controld/internal/leader"
)

// A Duty is work that only the leader does, beside its loop. It starts with each
// term, and must return once ctx ends, which it does with the term.
type Duty func(ctx context.Context, loop *leader.Loop)

// duties runs a node's Duties. The end of a term does not wait for them, or a
// slow one would delay the next leader. Instead each waits for its own last run.
type duties struct {
	list    []Duty
	busy    []sync.Mutex
	running sync.WaitGroup
}

func (d *duties) start(term context.Context, loop *leader.Loop) {
	for i, duty := range d.list {
		d.running.Go(func() {
			d.busy[i].Lock()
			defer d.busy[i].Unlock()
			if term.Err() == nil {
				duty(term, loop)
			}
		})
	}
}
