package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// The keys of a context that is for a preview, or for the write that was previewed.
type (
	previewKey struct{}
	effectKey  struct{}
)

// Preview returns what a write would lead to, or the refusal that it would get,
// and changes nothing. Write makes one such call, with the context that it is given.
func (c *Client) Preview(ctx context.Context, write func(context.Context) error) (v1.Effect, error) {
	var effect v1.Effect
	if err := c.Require(ctx, level.Third, "a preview"); err != nil {
		return effect, err
	}
	if err := write(context.WithValue(ctx, previewKey{}, &effect)); err != nil {
		return effect, err
	} else if effect.ID == "" {
		return effect, errors.New("the server gave no preview of this call")
	}
	return effect, nil
}

// IfEffect returns a context whose write is refused, with the reason
// v1.EffectChanged, unless it still has the effect of a preview or a plan.
func IfEffect(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, effectKey{}, id)
}

// within returns a request with what its context asks of writes, and the place for a preview's answer.
func (r request) within(ctx context.Context) (request, *v1.Effect) {
	effect, _ := ctx.Value(previewKey{}).(*v1.Effect)
	id, _ := ctx.Value(effectKey{}).(string)
	if r.method == http.MethodGet || r.method == http.MethodHead || r.readOnly || effect == nil && id == "" {
		return r, nil
	}
	query := url.Values{}
	maps.Copy(query, r.query)
	if r.query = query; effect != nil {
		r.query.Set("dryRun", metav1.DryRunAll)
		r.readOnly, r.repeatable = true, false
	} else {
		r.query.Set("ifEffect", id)
		r.repeatable = false // If the first try worked, a second would be refused as if nothing had been done.
	}
	return r, effect
}

// do sends a request as its context asks.
func (c *Client) do(ctx context.Context, r request) (response, error) {
	r, effect := r.within(ctx)
	resp, err := c.send(ctx, r)
	if err == nil && effect != nil {
		if err = json.Unmarshal(resp.data, effect); err != nil {
			err = fmt.Errorf("read the preview of %s %s: %w", r.method, r.path, err)
		}
	}
	return resp, err
}
