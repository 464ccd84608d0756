package rotation

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/skein-fleet/skein/controld/internal/peer"
	"github.com/skein-fleet/skein/controld/internal/state"
)

const (
	// A round follows quickly while agents are moving, and slowly while nothing is.
	busyRound, idleRound = 500 * time.Millisecond, time.Second
	// patience only bounds one question. A server that needs longer goes on, and is asked again.
	patience = 10 * time.Second
)

// askAll puts a question to every member at once.
func askAll[In, Out any](ctx context.Context, r *Rotator, path string, here func(context.Context, In) (Out, error), in In) (answers []Out, failures map[string]error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	failures = map[string]error{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, s := range state.Servers.List(r.node.Store.View()) {
		asking.Go(func() {
			var out Out
			var err error
			if s.Name == r.node.Self.Name {
				out, err = here(ctx, in)
			} else if out, err = peer.Call[Out](ctx, r.node.Network, s.Name, path, in); errors.Is(err, context.DeadlineExceeded) {
				err = errors.New("it has not answered yet")
			}
			mu.Lock()
			defer mu.Unlock()
			answers, failures[s.Name] = append(answers, out), err
		})
	}
	asking.Wait()
	return answers, failures
}

// Run drives any rotation while this server leads, until ctx ends.
func (r *Rotator) Run(ctx context.Context) {
	news := make(chan struct{}, 1)
	r.node.Store.Listen(func(_ state.View, changes []state.Change) {
		for _, c := range changes {
			old, _ := c.Old.(*state.Rotation)
			if now, ok := c.New.(*state.Rotation); ok && stepOf(old) != stepOf(now) {
				select {
				case news <- struct{}{}:
				default:
				}
			}
		}
	})
	var last step
	var agents migration
	for {
		changed, rotation := r.node.Changed(), state.Rotating(r.node.Store.View())
		var next <-chan time.Time
		if stepOf(rotation) != last {
			last, agents = stepOf(rotation), newMigration()
		}
		if rotation != nil && r.node.Loop() != nil {
			next = time.After(r.round(ctx, last, agents))
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-news:
		case <-next:
		}
	}
}

// round asks for a step, adds to the agents that have confirmed, and returns how long to wait.
func (r *Rotator) round(ctx context.Context, asked step, agents migration) time.Duration {
	room := agents.room(len(state.Servers.List(r.node.Store.View())), time.Now())
	answers, failures := askAll(ctx, r, stepPath, r.carryOut, request{asked, room})
	for _, answer := range answers {
		agents.note(answer, time.Now())
	}
	wait := idleRound
	if len(agents.away) > 0 {
		wait = busyRound
	}
	c, view, loop := confirmations{failures, agents.moved}, r.node.Store.View(), r.node.Loop()
	rotation := state.Rotating(view)
	if loop == nil || stepOf(rotation) != asked {
		return wait
	}
	if what, _ := awaited(view, rotation, c); what != "" && what == rotation.Status.Waiting {
		return wait
	}
	err := loop.Update(ctx, func(d *state.Draft) error {
		if stepOf(state.Rotating(d)) != asked {
			return nil
		}
		return advance(d, r.node.Dir.Key, c, time.Now())
	})
	if err != nil && ctx.Err() == nil {
		r.node.Log.Warn("cannot take the rotation further yet", "error", err)
	}
	return wait
}
