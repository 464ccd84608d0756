package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// WhoAmI describes the user of this client's credential. ExpiresAt is that credential's.
func (c *Client) WhoAmI(ctx context.Context) (v1.User, error) {
	return fetch[v1.User](ctx, c, request{method: http.MethodGet, path: operationsRoot + "whoami"}, nil)
}

// RenewUser gives a user a new credential. The result holds the only copy of their new config.
func (c *Client) RenewUser(ctx context.Context, name string, in v1.RenewRequest) (v1.User, error) {
	return fetch[v1.User](ctx, c, request{method: http.MethodPost, path: operationsRoot + "users/" + url.PathEscape(name) + "/renew"}, in)
}

// AuditQuery selects audit entries. A field that is left out selects all.
type AuditQuery struct {
	User string
	// Object is KIND/NAME. A fleet stands also for all that it owns.
	Object       string
	Since, Until time.Time
}

// Audit lists who did what, oldest first. It needs an admin.
func (c *Client) Audit(ctx context.Context, q AuditQuery) ([]*v1.Event, error) {
	query := url.Values{"user": {q.User}, "object": {q.Object}}
	for name, at := range map[string]time.Time{"since": q.Since, "until": q.Until} {
		if !at.IsZero() {
			query.Set(name, at.UTC().Format(time.RFC3339))
		}
	}
	return fetchItems[*v1.Event](ctx, c, request{method: http.MethodGet, path: operationsRoot + "audit", query: query})
}
