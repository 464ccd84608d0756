package rotation

import (
	"context"
	"errors"
	"time"

	"github.com/skein-fleet/skein/controld/internal/leader"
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

// failureOf is what the rotation's status says of a server that has not confirmed.
func failureOf(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("it has not answered yet")
	}
	return err
}

func changesStep(c state.Change) bool {
	old, _ := c.Old.(*state.Rotation)
	now, ok := c.New.(*state.Rotation)
	return ok && stepOf(old) != stepOf(now)
}

// Drive is the leader's duty of taking any rotation to its end.
func (r *Rotator) Drive(ctx context.Context, loop *leader.Loop) {
	var last step
	var agents migration
	var rounds pace
	for ctx.Err() == nil {
		rotation := state.Rotating(r.node.Store.View())
		if rotation == nil {
			chans.Wait(ctx, r.stepped)
			continue
		}
		if stepOf(rotation) != last {
			last, agents, rounds = stepOf(rotation), newMigration(), pace{}
		}
		failed := r.round(ctx, loop, last, agents)
		chans.WaitAtMost(ctx, r.stepped, rounds.rest(failed, len(agents.away) > 0))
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
func (r *Rotator) round(ctx context.Context, loop *leader.Loop, asked step, agents migration) (failed bool) {
	room := agents.room(len(state.Servers.List(r.node.Store.View())), time.Now())
	c := Confirmations{map[string]error{}, agents.moved, map[string]bool{}}
	for server, reply := range r.askStep(ctx, patience, request{asked, room}) {
		agents.note(reply.Answer, time.Now())
		for _, uid := range reply.Answer.Busy {
			c.Busy[uid] = true
		}
		c.Servers[server.Name], failed = failureOf(reply.Err), failed || reply.Err != nil
	}
	view := r.node.Store.View()
	rotation := state.Rotating(view)
	if ctx.Err() != nil || stepOf(rotation) != asked {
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
