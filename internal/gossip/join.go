package gossip

import (
	"context"
	"math/rand/v2"
	"net"

	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/chans"
)

// rejoinAtLeastEvery is the most heartbeats that joins back off to.
const rejoinAtLeastEvery = 8

// stayJoined heals splits. memberlist forgets dead peers, so the two sides of
// a long partition would never meet again by themselves.
func (p *Pool) stayJoined(ctx context.Context, all func() []string) {
	for wait := p.heartbeat; ctx.Err() == nil; wait = min(2*wait, rejoinAtLeastEvery*p.heartbeat) {
		// Each join exchanges the whole list, so one round ends before the next begins.
		seeds := p.seedsToJoin(all())
		// A seed that is down takes a whole timeout, and must not hold up the others.
		for seed, err := range chans.Each(seeds, p.join) {
			if err != nil {
				p.log.Debug("cannot join gossip", "seed", seed, "error", err)
			}
		}
		if len(seeds) == 0 {
			wait = p.heartbeat
		}
		backoff.Sleep(ctx, wait/2+rand.N(wait))
	}
}

func (p *Pool) join(addr string) error {
	_, err := p.list.Join([]string{addr})
	return err
}

// seedsToJoin returns the seeds that this member cannot see, so a whole pool costs nothing here.
func (p *Pool) seedsToJoin(seeds []string) (addrs []string) {
	joined := p.members.joined()
	for _, seed := range seeds {
		if addr, err := net.ResolveTCPAddr("tcp", seed); err != nil {
			p.log.Debug("cannot resolve a gossip seed", "seed", seed, "error", err)
		} else if !joined[addr.String()] {
			addrs = append(addrs, addr.String())
		}
	}
	return addrs
}
