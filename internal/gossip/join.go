package gossip

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/skein-fleet/skein/internal/chans"
)

// rejoinAtLeastEvery is the most heartbeats that joins back off to.
const rejoinAtLeastEvery = 8

// SetSeeds replaces the servers to join, each as host:port. They may be down.
func (p *Pool) SetSeeds(seeds []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.Equal(seeds, p.seeds) {
		return
	}
	p.seeds = slices.Clone(seeds)
	chans.Wake(p.newSeeds)
}

// stayJoined heals splits. memberlist forgets dead peers, so the two sides of
// a long partition would never meet again by themselves.
func (p *Pool) stayJoined(ctx context.Context) {
	for wait := p.heartbeat; ; {
		// Each join exchanges the whole list, so one round ends before the next begins.
		seeds := p.seedsToJoin()
		// A seed that is down takes a whole timeout, and must not hold up the others.
		for seed, err := range chans.Each(seeds, p.join) {
			if err != nil {
				p.log.Debug("cannot join gossip", "seed", seed, "error", err)
			}
		}
		if len(seeds) == 0 {
			wait = p.heartbeat
		}
		select {
		case <-ctx.Done():
			return
		case <-p.newSeeds:
			wait = p.heartbeat
		case <-time.After(wait/2 + rand.N(wait)):
			wait = min(2*wait, rejoinAtLeastEvery*p.heartbeat)
		}
	}
}

func (p *Pool) join(addr string) error {
	_, err := p.list.Join([]string{addr})
	return err
}

// seedsToJoin returns the seeds that this member cannot see, so a whole pool costs nothing here.
func (p *Pool) seedsToJoin() (addrs []string) {
	p.mu.Lock()
	seeds := p.seeds
	p.mu.Unlock()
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
