// Package delivery empties the notifiers' backlogs, in order and at least once.
//
// Each notifier has a goroutine of its own, outside the leader's loop, so a
// receiver that hangs delays only its own messages. Errors are fit for a
// status: they hold nothing of the URL, the key or the answer's body.
package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/notify/backlog"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/backoff"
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

func deliver(ctx context.Context, store *state.Store, loop *leader.Loop, n *v1.Notifier) {
	limit := rate.NewLimiter(20, 20)
	if n.Spec.Format == v1.FormatSlack { // Slack allows one a second, and short bursts.
		limit = rate.NewLimiter(1, 4)
	}
	for failures := 0; ctx.Err() == nil; {
		advanced := store.Advanced()
		letter := backlog.Head(store.View(), n.Name)
		if letter == nil {
			chans.Wait(ctx, advanced)
			continue
		}
		if limit.Wait(ctx) != nil {
			return
		}
		to, err := Resolve(store.View(), &n.Spec)
		if err == nil {
			err = to.Post(ctx, letter.ID, letter.Body)
		}
		unsaved := loop.Update(ctx, func(d *state.Draft) error {
			if err == nil {
				backlog.Delivered(d, time.Now(), n.Name, letter)
			} else {
				backlog.Failed(d, time.Now(), n.Name, err.Error())
			}
			return nil
		})
		if err == nil && unsaved == nil {
			failures = 0
			continue
		}
		failures++
		backoff.Sleep(ctx, delay(failures, err))
	}
}

// For the first eagerTries, a delay and the patience of the attempt before it come to under 30 s.
const (
	eagerTries  = 40
	eagerDelay  = 15 * time.Second
	eagerAsked  = 19 * time.Second
	longerDelay = time.Minute
	longerAsked = 10 * time.Minute
)

// delay is the rest after so many failures in a row. A receiver may ask for more, within bounds.
func delay(failures int, err error) time.Duration {
	var asked time.Duration
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		asked = refusal.RetryAfter
	}
	if failures > eagerTries {
		return max(longerDelay, min(asked, longerAsked))
	}
	return max(min(time.Second<<min(failures-1, 4), eagerDelay), min(asked, eagerAsked))
}
