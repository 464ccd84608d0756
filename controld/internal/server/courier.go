package server

import (
	"context"
	"sync"

	"github.com/skein-fleet/skein/controld/internal/notify/delivery"
	"github.com/skein-fleet/skein/internal/chans"
)

// runCourier delivers notifications for as long as each term of this server lasts.
func (s *server) runCourier(ctx context.Context) {
	for ctx.Err() == nil {
		changed, loop := s.node.Changed(), s.node.Loop()
		term, end := context.WithCancel(ctx)
		var running sync.WaitGroup
		if loop != nil {
			running.Go(func() { delivery.Run(term, s.store, loop.Update) })
		}
		for ; ctx.Err() == nil && s.node.Loop() == loop; changed = s.node.Changed() {
			chans.Wait(ctx, changed)
		}
		end()
		running.Wait()
	}
}
