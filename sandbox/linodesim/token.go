package linodesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Credential is an API token and the user behind it.
type Credential struct {
	Token      string
	Account    string    // DefaultAccount if empty. Accounts cannot see each other.
	UserID     int       // DefaultUserID if zero
	Scopes     []string  // such as "linodes:read_write"; nil grants all
	Restricted bool      // a restricted user cannot set tags
	Expiry     time.Time // zero: it lasts until revoked
}

// AddToken makes a token valid, or changes what it may do.
func (s *Sim) AddToken(c Credential) {
	c.Account = cmp.Or(c.Account, DefaultAccount)
	c.UserID = cmp.Or(c.UserID, DefaultUserID)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens[c.Token] = c
}

// RevokeToken makes a token invalid.
func (s *Sim) RevokeToken(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tokens, token)
}

func (c Credential) can(scope string) bool {
	wider := strings.Replace(scope, ":read_only", ":read_write", 1)
	return scope == "" || c.Scopes == nil || slices.Contains(c.Scopes, scope) || slices.Contains(c.Scopes, wider)
}

func (c Credential) scopes() string {
	if c.Scopes == nil {
		return "*"
	}
	return strings.Join(c.Scopes, " ")
}

// listTokens shows only the start of each token, as Linode does.
func (s *Sim) listTokens(r *request) reply {
	own := slices.DeleteFunc(slices.Sorted(maps.Keys(s.tokens)), func(token string) bool { return s.tokens[token].UserID != r.who.UserID })
	return page(r, own, nil, func(token string) object {
		c := s.tokens[token]
		out := object{"id": slices.Index(own, token) + 1, "label": "token", "token": token[:min(len(token), 16)], "scopes": c.scopes(), "expiry": nil}
		if !c.Expiry.IsZero() {
			out["expiry"] = timestamp(c.Expiry)
		}
		return out
	})
}

func (c Credential) username() string { return fmt.Sprintf("user%d", c.UserID) }

func (s *Sim) getProfile(r *request) reply {
	return ok(object{
		"uid":        r.who.UserID,
		"username":   r.who.username(),
		"email":      r.who.username() + "@example.com",
		"restricted": r.who.Restricted,
		"timezone":   "UTC",
	})
}
