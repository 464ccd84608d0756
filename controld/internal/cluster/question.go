package cluster

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/chans"
)

// A Question is put to every server at once, this one included. It yields the
// replies as they come. One that takes longer than the timeout is an error.
type Question[In, Out any] func(ctx context.Context, timeout time.Duration, in In) iter.Seq2[*state.Server, Reply[Out]]

// Reply is one server's answer, or why it gave none.
type Reply[Out any] struct {
	Answer Out
	Err    error
}

// NewQuestion registers how this server answers, and returns the way to ask all servers.
func NewQuestion[In, Out any](n *Node, path string, answer func(context.Context, In) (Out, error)) Question[In, Out] {
	peer.Handle(n.Network, path, answer)
	return func(ctx context.Context, timeout time.Duration, in In) iter.Seq2[*state.Server, Reply[Out]] {
		return func(yield func(*state.Server, Reply[Out]) bool) {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			// A server that has just joined is not in its own state yet.
			others := slices.DeleteFunc(state.Servers.List(n.Store.View()), func(s *state.Server) bool { return s.Name == n.Self.Name })
			chans.Each(append(others, &n.Self), func(s *state.Server) (r Reply[Out]) {
				if s == &n.Self {
					r.Answer, r.Err = answer(ctx, in)
				} else {
					r.Answer, r.Err = peer.Call[Out](ctx, n.Network, s.Name, path, in)
				}
				return r
			})(yield)
		}
	}
}
