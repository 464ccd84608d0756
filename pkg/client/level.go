package client

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// TooOldError is returned for a call that needs newer servers. It changed nothing.
type TooOldError struct {
	// What names the option that the servers lack. It is empty if they lack the whole call.
	What string
	// Option is the JSON name of the request's field, if that is what they lack.
	Option string
	// Servers names those to upgrade.
	Servers []string
	// Status is the server's own refusal, if the call was sent.
	Status error
}

func (e *TooOldError) Error() string {
	if e.What == "" {
		return "this request " + level.Advice(e.Servers)
	}
	return e.What + " " + level.Advice(e.Servers)
}

// Unwrap lets IsNotFound match a kind or a route that the servers lack.
func (e *TooOldError) Unwrap() error { return e.Status }

// Require returns a TooOldError, which names what, unless the cluster has reached a level.
func (c *Client) Require(ctx context.Context, needed int, what string) error {
	if int(c.level.Load()) >= needed {
		return nil
	}
	status, err := c.Cluster(ctx)
	if err != nil {
		return err
	}
	if c.level.Store(int64(status.Level)); status.Level >= needed {
		return nil
	}
	old := &TooOldError{What: what}
	for _, s := range status.Servers {
		if s.Level < needed || !s.Healthy {
			old.Servers = append(old.Servers, s.Name)
		}
	}
	return old
}

// checkOptions holds back a body with an option that the servers would ignore.
// Objects need no such care, since every release reads them strictly.
func (c *Client) checkOptions(ctx context.Context, in any) error {
	if _, isObject := in.(v1.Object); isObject {
		return nil
	}
	later := level.Beyond(in, level.Newest-1) // No older server is supported.
	if len(later) == 0 {
		return nil
	}
	err := c.Require(ctx, level.Newest, "the option "+later[0])
	if old, ok := errors.AsType[*TooOldError](err); ok {
		old.Option = later[0]
	}
	return err
}

// blameLevel explains a 404 from servers that are older than the kind.
func (c *Client) blameLevel(ctx context.Context, r request, err error) error {
	if r.level == level.Newest && apierrors.IsNotFound(err) {
		if old, ok := errors.AsType[*TooOldError](c.Require(ctx, r.level, "")); ok {
			old.Status = err
			return old
		}
	}
	return err
}
