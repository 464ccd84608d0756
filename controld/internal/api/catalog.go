package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/controld/internal/api/preview"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/linode/preflight"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	catalogLife  = time.Hour
	catalogRetry = 5 * time.Second
	// catalogPatience is how long a request waits for Linode before going on without it.
	catalogPatience = 3 * time.Second
	linodeTimeout   = 10 * time.Second
)

// catalog caches Linode's regions, types, images and prices.
type catalog struct {
	mu       sync.Mutex
	value    *cloud.Catalog
	err      error
	at       time.Time
	fetching chan struct{}
}

// get returns a catalog no older than maxAge, or an error with whatever older one there is.
func (c *catalog) get(r *request, maxAge time.Duration) (*cloud.Catalog, error) {
	c.mu.Lock()
	if errors.Is(c.err, leader.ErrNotLeading) {
		maxAge = 0
	} else if c.err != nil {
		maxAge = catalogRetry
	}
	if c.fetching == nil && time.Since(c.at) > maxAge {
		c.fetching = make(chan struct{})
		go c.fetch(r.loop)
	}
	fetching := c.fetching
	c.mu.Unlock()
	var late error
	if fetching != nil {
		select {
		case <-fetching:
		case <-time.After(catalogPatience):
			late = errors.New("it did not answer in time")
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.value, cmp.Or(c.err, late)
}

// seen is get for a request that can go on without Linode. Only a lost leadership is an error.
func (c *catalog) seen(r *request, maxAge time.Duration) (cloud.Seen[*cloud.Catalog], error) {
	value, err := c.get(r, maxAge)
	if err == nil || errors.Is(err, leader.ErrNotLeading) {
		return cloud.Seen[*cloud.Catalog]{Value: value}, err
	}
	return cloud.Seen[*cloud.Catalog]{Value: value, Err: &cloud.Error{Fault: cloud.Outage, Reason: err.Error()}}, nil
}

// noteBackups updates the account's backup setting in the cached catalog, since it changes more often than prices.
func (c *catalog) noteBackups(forced bool) *cloud.Catalog {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.value != nil && c.value.ForcedBackups != forced {
		c.value = new(*c.value)
		c.value.ForcedBackups = forced
	}
	return c.value
}

// askLinode gets the catalog and a fresh survey, side by side.
func (s *Server) askLinode(r *request, question *cloud.Question) (*preflight.Facts, error) {
	ctx, cancel := context.WithTimeout(r.Context(), catalogPatience)
	defer cancel()
	var facts preflight.Facts
	var catalogErr error
	var fetching sync.WaitGroup
	fetching.Go(func() { facts.Catalog, catalogErr = s.catalog.seen(r, catalogLife) })
	answer, err := r.loop.Ask(ctx, cloud.Call{Op: cloud.OpSurvey, Question: question})
	fetching.Wait()
	facts.Survey = cloud.Seen[*cloud.Survey]{Value: answer.Survey, Err: answer.Err}
	if survey := answer.Survey; survey != nil && survey.Settings.Known() {
		facts.Catalog.Value = s.catalog.noteBackups(survey.Settings.Value.ForcedBackups)
	}
	return &facts, cmp.Or(err, catalogErr)
}

// fetch outlives the request, so that a slow answer still serves the next.
func (c *catalog) fetch(loop *leader.Loop) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	answer, err := loop.Ask(ctx, cloud.Call{Op: cloud.OpCatalog})
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.at, c.err = time.Now(), err; answer.Err != nil {
		c.err = answer.Err
	} else if err == nil {
		c.value = answer.Catalog
	}
	close(c.fetching)
	c.fetching = nil
}

func (s *Server) costs(r *request) error {
	catalog, err := s.catalog.get(r, catalogLife)
	if errors.Is(err, leader.ErrNotLeading) {
		return err
	} else if catalog == nil {
		return apierrors.NewServiceUnavailable("Linode's prices are unknown: " + err.Error())
	}
	list := v1.Items[v1.Cost]{Items: []v1.Cost{}}
	for _, owner := range state.Fleets(r.view) {
		if cost := preview.Cost(r.view, v1.RefOf(owner), catalog); cost != nil {
			list.Items = append(list.Items, *cost)
		}
	}
	return reply(r, http.StatusOK, list)
}
