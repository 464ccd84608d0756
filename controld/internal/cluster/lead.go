package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/chans"
)

// Patience is how long a request waits for the cluster to have a leader.
const Patience = 6 * time.Second

// A request that found no leader asks again after firstAsk, and ever more slowly until the leader changes.
const firstAsk, slowestAsk = 15 * time.Millisecond, 250 * time.Millisecond

var (
	// ErrNoQuorum means that a request reached no leader, so it changed nothing.
	ErrNoQuorum = errors.New("no quorum: this server cannot reach a leader that a majority of servers follows; check `skein cluster status`")
	// ErrInDoubt means that a write may or may not have been committed.
	ErrInDoubt = errors.New("the leader lost quorum or failed during the write, which may or may not have taken effect")
)

// term is a spell as leader, from the moment that all earlier entries are applied.
type term struct {
	number uint64
	loop   *leader.Loop
}

// Loop returns nil unless this server leads.
func (n *Node) Loop() *leader.Loop {
	if t := n.term.Load(); t != nil {
		return t.loop
	}
	return nil
}

func (n *Node) leadWhenElected(ctx context.Context) {
	for ctx.Err() == nil {
		if n.raft.State() == raft.Leader {
			n.lead(ctx)
			continue
		}
		select {
		case <-ctx.Done():
		case <-n.raft.LeaderCh():
		case h := <-n.handovers:
			h.done <- leader.ErrNotLeading
		}
	}
}

func (n *Node) lead(ctx context.Context) {
	number := n.raft.CurrentTerm()
	if n.progress.await(func() raft.Future { return n.raft.Barrier(0) }) != nil || n.raft.CurrentTerm() != number {
		time.Sleep(10 * time.Millisecond) // Raft refuses at once while it winds up a transfer.
		return
	}
	leading, cancel := context.WithCancel(ctx)
	defer cancel()
	loop, ended := n.NewLoop(func(e *state.Entry) error { return n.commit(number, e) }), make(chan error, 1)
	go func() { ended <- loop.Run(leading) }()
	n.term.Store(&term{number, loop})
	n.announce()
	n.duties.start(leading, loop)
	chans.Wake(n.members.nudge)
	stop := func() {
		n.term.Store(nil)
		cancel()
		<-ended
	}
	for {
		select {
		case err := <-ended:
			n.term.Store(nil)
			if err != nil {
				n.Log.Warn("stopped leading", "error", err)
			}
			return
		case <-n.raft.LeaderCh():
			if n.raft.State() != raft.Leader || n.raft.CurrentTerm() != number {
				stop()
				return
			}
		case h := <-n.handovers:
			stop()
			h.done <- n.transfer(ctx, h.to)
			return
		}
	}
}

func (n *Node) commit(term uint64, e *state.Entry) error {
	data, err := e.Encode(n.Dir.Key)
	if err != nil {
		return err
	}
	if n.raft.CurrentTerm() != term {
		return leader.ErrNotLeading
	}
	defer n.fsm.expect(e, data)()
	var future raft.ApplyFuture
	switch err := n.progress.await(func() raft.Future { future = n.raft.Apply(data, 0); return future }); {
	case errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return leader.ErrNotLeading
	case err != nil:
		return ErrInDoubt
	}
	if err, _ := future.Response().(error); err != nil {
		return fmt.Errorf("%w: %w", leader.ErrNotLeading, err)
	}
	return nil
}

// OnLeader runs local if this server leads, and otherwise remote with the
// leader's id. It tries again, through an election, for as long as they return
// leader.ErrNotLeading.
func (n *Node) OnLeader(ctx context.Context, local func(*leader.Loop) error, remote func(ctx context.Context, id string) error) error {
	patience := time.NewTimer(Patience)
	defer patience.Stop()
	for failures := 1; ; failures++ {
		changed, err := n.Changed(), leader.ErrNotLeading
		if loop := n.Loop(); loop != nil {
			err = local(loop)
		} else if id := n.LeaderID(); id != "" && id != n.Self.Name {
			err = n.whileLeads(ctx, id, remote)
		}
		if !errors.Is(err, leader.ErrNotLeading) {
			return err
		}
		select {
		case <-changed:
			failures = 0
		case <-time.After(backoff.Delay(failures, firstAsk, slowestAsk)):
		case <-patience.C:
			return ErrNoQuorum
		case <-ctx.Done():
			return ErrNoQuorum
		}
	}
}

// whileLeads gives up on a leader that has hung soon after Raft does. The grace
// lets one that is handing over finish its answer.
func (n *Node) whileLeads(ctx context.Context, id string, remote func(context.Context, string) error) error {
	const grace = 750 * time.Millisecond
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		if n.AwaitLeader(ctx, func(now string) bool { return now != id }) {
			time.AfterFunc(grace, cancel)
		}
	}()
	return remote(ctx, id)
}

// LeaderCall registers fn as a call that the leader answers, and returns the way
// to make it from any server. It must be safe to repeat.
func LeaderCall[In, Out any](n *Node, path string, fn func(context.Context, *leader.Loop, In) (Out, error)) func(context.Context, In) (Out, error) {
	run := func(ctx context.Context, loop *leader.Loop, in In) (out Out, err error) {
		if loop == nil {
			return out, leader.ErrNotLeading
		}
		if out, err = fn(ctx, loop, in); errors.Is(err, ErrInDoubt) {
			err = leader.ErrNotLeading
		}
		return out, err
	}
	peer.Handle(n.Network, path, func(ctx context.Context, in In) (Out, error) {
		out, err := run(ctx, n.Loop(), in)
		if errors.Is(err, leader.ErrNotLeading) {
			err = &peer.Error{Code: peer.StatusAskAgain, Message: err.Error()}
		}
		return out, err
	})
	return func(ctx context.Context, in In) (out Out, err error) {
		err = n.OnLeader(ctx, func(loop *leader.Loop) (err error) {
			out, err = run(ctx, loop, in)
			return err
		}, func(ctx context.Context, id string) (err error) {
			out, err = peer.Call[Out](ctx, n.Network, id, path, in)
			if refusal, ok := errors.AsType[*peer.Error](err); err != nil && (!ok || refusal.Code == peer.StatusAskAgain) {
				return leader.ErrNotLeading
			}
			return err
		})
		return out, err
	}
}
