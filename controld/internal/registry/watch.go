package registry

import (
	"context"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/imageref"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// How many heartbeats pass before an image is checked again: after it was found, and otherwise.
const usualBeats, lostBeats = 30, 6

// Watch finds the images that a new machine could not pull. What it finds is stored
// in the fleet's history, so that it stands through an election and a registry's outage.
type Watch struct {
	Client    *Client
	Store     *state.Store
	Heartbeat time.Duration
}

// check is the last thing that a registry said of an image.
type check struct {
	fault fault
	due   time.Time
}

// Run is the leader's duty. A new digest or a new password is checked within a heartbeat.
func (w Watch) Run(ctx context.Context, loop *leader.Loop) {
	checks := map[Image]check{}
	for backoff.Sleep(ctx, w.Heartbeat) {
		if view := w.Store.View(); state.ClusterOf(view).Frozen == "" {
			checks = w.renew(ctx, pinnedImages(view), checks)
			if len(news(w.Store.View(), checks)) > 0 {
				_ = loop.Update(ctx, func(d *state.Draft) error { // The next round tries again.
					for _, h := range news(d, checks) {
						state.Histories.Put(d, h)
					}
					return nil
				})
			}
		}
	}
}

// renew makes the checks that are due, and forgets the images that are no longer in use.
func (w Watch) renew(ctx context.Context, images map[v1.Ref]Image, before map[Image]check) map[Image]check {
	checks, now := map[Image]check{}, time.Now()
	var due []Image
	for _, image := range images {
		if checks[image] = before[image]; !now.Before(before[image].due) {
			due = append(due, image)
		}
	}
	for image, f := range askAll(ctx, due, w.Client.probe) {
		beats := time.Duration(lostBeats)
		if *f == none || *f == barred {
			beats = usualBeats
		}
		checks[image] = check{*f, now.Add(backoff.Jitter(beats * w.Heartbeat))}
	}
	return checks
}

// probe uses only HEAD, which no registry counts as a pull.
func (c *Client) probe(ctx context.Context, image Image) fault {
	puller, ref, err := c.open(image)
	if err == nil {
		_, err = puller.Head(ctx, ref)
	}
	f, _ := faultOf(err)
	return f
}

// pinnedImages gives the image of each fleet's current revision, named by its digest.
func pinnedImages(r state.Reader) map[v1.Ref]Image {
	images := map[v1.Ref]Image{}
	for _, fleet := range state.Fleets(r) {
		app := state.HistoryOf(r, v1.RefOf(fleet)).Current().Template.Spec.App
		if app == nil || app.Image == "" || fleet.GetDeletionTimestamp() != nil {
			continue
		}
		images[v1.RefOf(fleet)] = Named(imageref.Repository(app.Image)+"@"+app.Digest, app.PullSecret, orders.Login(r, app))
	}
	return images
}

// news returns the histories that the checks change.
func news(r state.Reader, checks map[Image]check) (changed []*state.History) {
	for fleet, image := range pinnedImages(r) {
		c, checked := checks[image]
		if !checked || c.fault == unreachable || c.fault == barred {
			continue
		}
		h := new(*state.HistoryOf(r, fleet))
		var lost state.LostImage
		if app := h.Current().Template.Spec.App; c.fault != none {
			lost = state.LostImage{Digest: app.Digest, Denied: c.fault == denied}
		}
		if h.LostImage != lost {
			h.LostImage, changed = lost, append(changed, h)
		}
	}
	return changed
}
