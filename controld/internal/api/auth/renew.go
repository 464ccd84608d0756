package auth

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	defaultGrace = v1.Duration(24 * time.Hour)
	maxFormer    = 10
)

// Renew returns a user's record with a new token. Earlier ones last until the
// grace ends, and never longer than they would have.
func Renew(old *state.User, req v1.RenewRequest, now time.Time) (*state.User, string, error) {
	grace := cmp.Or(req.Grace, new(defaultGrace)).Std()
	if grace < 0 {
		return nil, "", errors.New("the grace must not be negative")
	}
	if req.TTL == 0 && !old.ExpiresAt.IsZero() {
		req.TTL = v1.Duration(old.ExpiresAt.Sub(cmp.Or(old.RenewedAt, old.CreatedAt)))
	}
	user, token, err := NewUser(v1.UserRequest{Name: old.Name, Role: old.Role, Scope: old.Scope, MayRunCode: old.MayRunCode, TTL: req.TTL}, now)
	if err != nil {
		return nil, "", err
	}
	user.CreatedAt, user.RenewedAt = old.CreatedAt, now
	// A renewal whose answer was lost is repeated, and the token in use must survive that.
	for _, former := range append([]state.FormerToken{{Hash: old.TokenHash, Until: old.ExpiresAt}}, old.Former...) {
		if end := now.Add(grace); former.Until.IsZero() || former.Until.After(end) {
			former.Until = end
		}
		if former.Until.After(now) {
			user.Former = append(user.Former, former)
		}
	}
	if len(user.Former) > maxFormer {
		return nil, "", fmt.Errorf("user %s already has %d earlier credentials that still work; wait for them to end, or end them with --grace 0s", old.Name, maxFormer)
	}
	return user, token, nil
}

// Holds reports whether a token is one of a user's, and when it ends. Zero is never.
func Holds(user *state.User, token string) (until time.Time, ok bool) {
	_, secret, _ := strings.Cut(token, "~")
	hash := []byte(Hash(secret))
	if subtle.ConstantTimeCompare(hash, []byte(user.TokenHash)) == 1 {
		return user.ExpiresAt, true
	}
	for _, former := range user.Former {
		if subtle.ConstantTimeCompare(hash, []byte(former.Hash)) == 1 {
			return former.Until, true
		}
	}
	return until, false
}
