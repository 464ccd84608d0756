package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/chans"
)

// ReadIndexPath is a call that succeeds only on a leader that has a quorum.
const ReadIndexPath = "/read-index"

func (n *Node) serveReads() {
	peer.Handle(n.Network, "/term", func(context.Context, struct{}) (uint64, error) { return n.raft.CurrentTerm(), nil })
	n.askReadIndex = LeaderCall(n, ReadIndexPath, func(ctx context.Context, _ *leader.Loop, _ struct{}) (uint64, error) {
		return n.readIndex(ctx)
	})
}

// Sync returns a view that holds every write acknowledged before the call.
func (n *Node) Sync(ctx context.Context) (state.View, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	index, err := n.askReadIndex(ctx, struct{}{})
	if err != nil {
		return state.View{}, err
	}
	for {
		advanced := n.Store.Advanced()
		if view := n.Store.View(); view.Index() >= index {
			return view, nil
		}
		if !chans.Wait(ctx, advanced) {
			return state.View{}, ErrNoQuorum
		}
	}
}

// readIndex returns the last committed write, once a majority has confirmed
// that no later leader was elected before the question. Raft's VerifyLeader is
// not enough: it counts non-voters, and heartbeats sent before the question.
func (n *Node) readIndex(ctx context.Context) (uint64, error) {
	t := n.term.Load()
	if t == nil {
		return 0, leader.ErrNotLeading
	}
	applied, index := n.Store.View().Index(), n.raft.CommitIndex()
	for ; index > applied; index-- { // The store never sees Raft's own entries.
		var entry raft.Log
		if err := n.logs.GetLog(index, &entry); errors.Is(err, raft.ErrLogNotFound) {
			index = n.Store.View().Index() // The rest is in a snapshot, so it has been applied.
			break
		} else if err != nil {
			return 0, leader.ErrNotLeading
		}
		if entry.Type == raft.LogCommand {
			break
		}
	}
	err := n.Majority(func(id string) error {
		// A slower peer's answer is left to finish, so that its connection is kept.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		number, err := peer.Call[uint64](ctx, n.Network, id, "/term", struct{}{})
		if err == nil && number > t.number {
			return errors.New("it has seen a later term")
		}
		return err
	})
	if err != nil || n.raft.CurrentTerm() != t.number {
		return 0, leader.ErrNotLeading
	}
	return index, nil
}

// Watch returns a channel that is signalled after each write that concerns the caller, and when the whole state is replaced.
func (n *Node) Watch(concerns func(state.Change) bool) <-chan struct{} {
	changed := make(chan struct{}, 1)
	n.Store.Listen(func(_ state.View, changes []state.Change) {
		if changes == nil || slices.ContainsFunc(changes, concerns) {
			chans.Wake(changed)
		}
	})
	return changed
}

// Watch is Node.Watch for every write to records of one type.
func Watch[T state.Record](n *Node) <-chan struct{} {
	return n.Watch(func(c state.Change) bool {
		_, is := c.Record().(T)
		return is
	})
}
