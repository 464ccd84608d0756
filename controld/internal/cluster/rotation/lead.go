package rotation

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/chans"
)

const (
	// A round follows quickly while agents are moving, and slowly while nothing is.
	busyRound, idleRound = 500 * time.Millisecond, time.Second
	// slowestRound is what the rest grows to while a server fails, since a try can mean a Raft snapshot.
	slowestRound = 5 * time.Second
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
				chans.Wake(news)
			}
		}
	})
	var last step
	var agents migration
	var rounds pace
	for {
		changed, rotation := r.node.Changed(), state.Rotating(r.node.Store.View())
		var next <-chan time.Time
		if stepOf(rotation) != last {
			last, agents, rounds = stepOf(rotation), newMigration(), pace{}
		}
		if rotation != nil && r.node.Loop() != nil {
			failed := r.round(ctx, last, agents)
			next = time.After(rounds.rest(failed, len(agents.away) > 0))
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

// pace spaces out the rounds of one step.
type pace struct{ failures int }

func (p *pace) rest(failed, agentsAway bool) time.Duration {
	if p.failures++; !failed {
		p.failures = 0
	}
	if agentsAway {
		return busyRound
	}
	return max(idleRound, backoff.Delay(p.failures, idleRound, slowestRound))
}

// round asks for a step, adds to the agents that have confirmed, and reports whether anything failed.
func (r *Rotator) round(ctx context.Context, asked step, agents migration) (failed bool) {
	room := agents.room(len(state.Servers.List(r.node.Store.View())), time.Now())
	answers, failures := askAll(ctx, r, stepPath, r.carryOut, request{asked, room})
	for _, answer := range answers {
		agents.note(answer, time.Now())
	}
	for _, err := range failures {
		failed = failed || err != nil
	}
	c, view, loop := Confirmations{failures, agents.moved}, r.node.Store.View(), r.node.Loop()
	rotation := state.Rotating(view)
	if loop == nil || stepOf(rotation) != asked {
		return failed
	}
	if what, _ := awaited(view, rotation, c); what != "" && what == rotation.Status.Waiting {
		return failed
	}
	err := loop.Update(ctx, func(d *state.Draft) error {
		if stepOf(state.Rotating(d)) != asked {
			return nil
		}
		return Advance(d, r.node.Dir.Key, c, time.Now())
	})
	if err != nil && ctx.Err() == nil {
		r.node.Log.Warn("cannot take the rotation further yet", "error", err)
	}
	return failed || err != nil
}
