package delivery

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/notify/backlog"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/chans"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// round delivers one notifier's backlog.
//
// A receiver that is set up wrongly refuses every message as it would one bad one,
// and those must be kept. So a message is set aside only once a later one is accepted.
type round struct {
	store    *state.Store
	notifier *v1.Notifier
	limit    *rate.Limiter
	// tried is how many behind the head have been tried in its place.
	tried int
	// accepted is the id of a message that went ahead of the head. It is not sent again.
	accepted string
}

// The head is refused this often before later messages are tried, so many after each refusal.
const refusalsFirst, triesAhead = 2, 3

func deliver(ctx context.Context, store *state.Store, loop *leader.Loop, n *v1.Notifier) {
	r := &round{store: store, notifier: n, limit: rate.NewLimiter(20, 20)}
	if n.Spec.Format == v1.FormatSlack { // Slack allows one a second, and short bursts.
		r.limit = rate.NewLimiter(1, 4)
	}
	for failures := 0; ctx.Err() == nil; {
		advanced := store.Advanced()
		letter := backlog.Head(store.View(), n.Name)
		if letter == nil {
			r.accepted = ""
			chans.Wait(ctx, advanced)
			continue
		}
		var err error
		if letter.ID != r.accepted {
			err = r.post(ctx, letter)
		}
		hopeless := mayBeTheMessage(err) && r.accepted != ""
		unsaved := loop.Update(ctx, func(d *state.Draft) error {
			switch {
			case err == nil:
				backlog.Delivered(d, time.Now(), n.Name, letter)
			case hopeless:
				backlog.SetAside(d, time.Now(), n.Name, letter, err.Error())
			default:
				backlog.Failed(d, time.Now(), n.Name, err.Error())
			}
			return nil
		})
		if (err == nil || hopeless) && unsaved == nil {
			if failures, r.tried = 0, 0; letter.ID == r.accepted {
				r.accepted = ""
			}
			continue
		}
		if failures++; err != nil && !hopeless {
			r.accepted = "" // The receiver has failed since, so that proves nothing now.
		}
		if mayBeTheMessage(err) && unsaved == nil && failures >= refusalsFirst {
			r.passOver(ctx, delay(failures, err))
		} else {
			backoff.Sleep(ctx, delay(failures, err))
		}
	}
}

func (r *round) post(ctx context.Context, l *state.Letter) error {
	if err := r.limit.Wait(ctx); err != nil {
		return err
	}
	to, err := Resolve(r.store.View(), &r.notifier.Spec)
	if err != nil {
		return err
	}
	return to.Post(ctx, l.ID, l.Body)
}

// passOver spends the rest before the head's next try on the messages behind it, also those
// that arrive meanwhile. It ends early if one is accepted.
func (r *round) passOver(ctx context.Context, rest time.Duration) {
	resting, cancel := context.WithTimeout(ctx, rest)
	defer cancel()
	if backlog.Behind(r.store.View(), r.notifier.Name, r.tried+1) == nil {
		r.tried = 0 // The receiver may have been mended since those were tried.
	}
	for tries := 0; resting.Err() == nil; {
		advanced := r.store.Advanced()
		letter := backlog.Behind(r.store.View(), r.notifier.Name, r.tried+1)
		if letter == nil || tries == triesAhead {
			chans.Wait(resting, advanced)
			continue
		}
		switch err := r.post(ctx, letter); {
		case err == nil:
			r.accepted = letter.ID
			return
		case mayBeTheMessage(err):
			tries, r.tried = tries+1, r.tried+1
		default:
			tries = triesAhead
		}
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
