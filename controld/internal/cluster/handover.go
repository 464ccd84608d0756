package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/internal/backoff"
)

// catchUpTime is how long a successor has to apply what the leader has.
const catchUpTime = 2 * time.Second

type handover struct {
	to   string
	done chan error
}

// HandOver finishes the writes in hand and passes leadership to a server.
func (n *Node) HandOver(ctx context.Context, to string) error {
	// Most of the wait is spent here, where writes go on.
	if err := n.awaitCaughtUp(ctx, to); err != nil {
		return err
	}
	h := handover{to, make(chan error, 1)}
	select {
	case n.handovers <- h:
		return <-h.done
	case <-ctx.Done():
		return ctx.Err()
	}
}

// transfer never asks Raft to bring a server up to date. After a few such tries
// it can stay "in transfer" for good, and refuse every write whenever this server
// leads (hashicorp/raft issue 696).
func (n *Node) transfer(ctx context.Context, to string) error {
	if err := n.awaitCaughtUp(ctx, to); err != nil {
		return err
	}
	if err := n.raft.LeadershipTransferToServer(raft.ServerID(to), raft.ServerAddress(to)).Error(); err != nil {
		return fmt.Errorf("hand over to %s: %w", n.title(to), err)
	}
	return nil
}

func (n *Node) awaitCaughtUp(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	goal, problem := n.raft.LastIndex(), "does not answer"
	for {
		if answer, err := peer.Call[hello](ctx, n.Network, id, "/hello", n.hello()); err == nil && answer.Index >= goal {
			return nil
		} else if err == nil {
			problem = fmt.Sprintf("lags by %d in the log", goal-answer.Index)
		}
		if !backoff.Sleep(ctx, 10*time.Millisecond) {
			return fmt.Errorf("server %s %s, so it cannot take over yet; try again once `skein cluster status` shows no lag", n.title(id), problem)
		}
	}
}
