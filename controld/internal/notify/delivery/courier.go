// Package delivery empties the notifiers' backlogs, in order and at least once.
//
// Each notifier has a goroutine of its own, outside the leader's loop, so a
// receiver that hangs delays only its own messages. Errors are fit for a
// status: they hold nothing of the URL, the key or the answer's body.
package delivery

import (
	"context"
	"fmt"
	"sync"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/chans"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Courier delivers the backlogs of the notifiers in a store.
type Courier struct{ Store *state.Store }

// Run is the leader's duty of delivering.
func (c Courier) Run(ctx context.Context, loop *leader.Loop) {
	store := c.Store
	rounds := map[string]context.CancelFunc{}
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		advanced, wanted := store.Advanced(), map[string]bool{}
		view := store.View()
		for _, n := range state.Notifiers.List(view) {
			key := settingsOf(view, n)
			if wanted[key] = true; rounds[key] == nil {
				own, cancel := context.WithCancel(ctx)
				rounds[key] = cancel
				running.Go(func() { deliver(own, store, loop, n) })
			}
		}
		for key, cancel := range rounds {
			if !wanted[key] {
				cancel()
				delete(rounds, key)
			}
		}
		chans.Wait(ctx, advanced)
	}
}

// settingsOf changes with a notifier's spec or Secrets, so that a correction is tried at once.
func settingsOf(view state.View, n *v1.Notifier) string {
	key := fmt.Sprint(n.UID, " ", n.Generation)
	for _, ref := range kinds.Uses(n) {
		if secret := state.Secrets.Get(view, ref.Name); secret != nil {
			key += fmt.Sprint(" ", secret.Generation)
		}
	}
	return key
}
