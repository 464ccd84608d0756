package resource

import (
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// Listed says how a Listing has gone. At is when the last good one was asked for.
type Listed struct {
	Tried bool
	At    time.Time
}

// Listing is one call that reads many things, so that those which are settled cost no call of their own.
type Listing[K comparable, T any] struct {
	Listed
	Items map[K][]T
}

// Request lists the things, files each under its keys, and then has their owners planned.
func (l *Listing[K, T]) Request(s plan.Subject, call cloud.Call, items func(cloud.Result) []T, keys func(T) []K, owners func(state.Reader) plan.Next) plan.Request {
	return plan.Request{Call: call, For: s, Answered: func(d *state.Draft, _ *plan.World, a plan.Answer) plan.Next {
		first := !l.Tried
		// A lasting refusal lists nothing, so each owner asks for itself and says what is wrong.
		if l.Tried = true; a.Err == nil || a.Is(cloud.NotFound) || a.Is(cloud.MissingScope) {
			l.At, l.Items = a.AskedAt, map[K][]T{}
			for _, item := range items(a.Result) {
				for _, key := range keys(item) {
					l.Items[key] = append(l.Items[key], item)
				}
			}
		} else if !first {
			return plan.Next{}
		}
		return owners(d)
	}}
}
