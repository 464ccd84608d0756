package client

import (
	"context"
	"net/http"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const outdatedCA = "the cluster has a new CA, which was signed by the one in this config; run `skein user refresh`, so that kubectl works and the old CA is no longer trusted"

// CA returns, in PEM, the certificate that users should trust. After a rotation it differs from the config's.
func (c *Client) CA(ctx context.Context) ([]byte, error) {
	authority, err := fetch[v1.Authority](ctx, c, request{method: http.MethodGet, path: operationsRoot + "cluster/ca"}, nil)
	return []byte(authority.Certificate), err
}
