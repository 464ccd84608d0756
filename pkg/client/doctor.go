package client

import (
	"context"
	"net/http"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Doctor has the servers check themselves and the Linode account against the
// fleets, as they would be after an apply of in, which may be empty. It changes
// nothing, and works without quorum.
func (c *Client) Doctor(ctx context.Context, in v1.ApplyRequest) (v1.Checkup, error) {
	return fetch[v1.Checkup](ctx, c, request{method: http.MethodPost, path: operationsRoot + "doctor", readOnly: true, external: true}, in)
}
