package gossip

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// rejoinAtLeastEvery is the most heartbeats that joins back off to.
	rejoinAtLeastEvery = 8
	// joinAtOnce bounds the seeds tried in one round.
	joinAtOnce = 3
)

// SetSeeds replaces the addresses to join.
func (p *Pool) SetSeeds(seeds []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.Equal(seeds, p.seeds) {
		return
	}
	p.seeds = slices.Clone(seeds)
	select {
	case p.newSeeds <- struct{}{}:
	default:
	}
}

// stayJoined heals splits. memberlist forgets dead peers, so the two sides of
// a long partition would never meet again by themselves.
func (p *Pool) stayJoined(ctx context.Context) {
	for wait := p.heartbeat; ; {
		// Each join exchanges the whole list, so one round ends before the next begins.
		var joins sync.WaitGroup
		seeds := p.seedsToJoin(ctx, p.members.outside())
		for _, addr := range seeds {
			// A seed that is down takes a whole timeout, and must not hold up the others.
			joins.Go(func() { p.join(addr) })
		}
		joins.Wait()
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

func (p *Pool) join(addr string) {
	if _, err := p.list.Join([]string{addr}); err != nil {
		p.log.Debug("cannot join gossip", "seed", addr, "error", err)
	}
}

// seedsToJoin picks a few seeds at random. A member that is in the pool only
// needs those that it cannot see, so a whole pool costs nothing here.
func (p *Pool) seedsToJoin(ctx context.Context, outside bool) []string {
	p.mu.Lock()
	seeds := slices.Clone(p.seeds)
	p.mu.Unlock()
	rand.Shuffle(len(seeds), func(i, j int) { seeds[i], seeds[j] = seeds[j], seeds[i] })
	seen, own := p.members.addrs(), p.Addr()
	var chosen []string
	for _, seed := range seeds {
		addr, err := net.ResolveTCPAddr("tcp", seed)
		if err != nil {
			p.log.Debug("cannot resolve a gossip seed", "seed", seed, "error", err)
			continue
		}
		if ctx.Err() != nil {
			return nil
		}
		if addr.String() == own || seen[addr.String()] && !outside {
			continue
		}
		if chosen = append(chosen, addr.String()); len(chosen) == joinAtOnce {
			break
		}
	}
	return chosen
}
