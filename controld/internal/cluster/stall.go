package cluster

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/skein-fleet/skein/internal/chans"
)

// stallSeconds is how long a leader may fail to commit, and then how long it
// keeps out of the election if nobody else wins it.
const stallSeconds = 5

// progress tells whether this server's entries get committed.
type progress struct {
	// waiting is set from an entry's proposal until one is committed.
	waiting   atomic.Bool
	committed atomic.Uint64
}

func (p *progress) await(propose func() raft.Future) error {
	p.waiting.Store(true)
	err := propose().Error()
	if err == nil {
		p.committed.Add(1)
		p.waiting.Store(false)
	}
	return err
}

// stepDownWhenStalled unseats a leader whose heartbeats go out while it commits
// nothing, as with a disk that hangs. Raft has no call for that, so this server
// falls silent, and the others elect one of themselves.
func (n *Node) stepDownWhenStalled(ctx context.Context) {
	// Ticks are counted, not time, so that a pause of the whole process is no stall.
	tick := time.Tick(time.Second)
	for stalled, last := 0, uint64(0); chans.Wait(ctx, tick); {
		committed := n.progress.committed.Load()
		if stalled++; committed != last || !n.progress.waiting.Load() || n.raft.State() != raft.Leader {
			stalled, last = 0, committed
		}
		if stalled == stallSeconds && len(n.Voters()) == 1 {
			n.Log.Error("cannot commit, and there is no other server to take over; check this server's disk")
		} else if stalled >= stallSeconds && len(n.Voters()) > 1 {
			n.Log.Error("cannot commit, so this server steps down; if that happens again, check its disk and restart it")
			n.keepSilent(ctx)
			stalled = 0
		}
	}
}

func (n *Node) keepSilent(ctx context.Context) {
	n.silent.Store(true)
	defer n.silent.Store(false)
	ctx, cancel := context.WithTimeout(ctx, stallSeconds*time.Second)
	defer cancel()
	n.AwaitLeader(ctx, func(id string) bool { return id != "" && id != n.Self.Name })
}

var errSilent = errors.New("this server is stepping down")

// silenceable fails Raft's own requests while silent is set. Its answers to
// other servers go by connections that they made, so it still votes.
type silenceable struct {
	raft.StreamLayer
	silent *atomic.Bool
}

func (s silenceable) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	conn, err := s.StreamLayer.Dial(address, timeout)
	if err != nil {
		return nil, err
	}
	return silenceableConn{conn, s.silent}, nil
}

type silenceableConn struct {
	net.Conn
	silent *atomic.Bool
}

func (c silenceableConn) Write(p []byte) (int, error) {
	if c.silent.Load() {
		return 0, errSilent
	}
	return c.Conn.Write(p)
}
