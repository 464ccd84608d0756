// Package auth owns who may do what: users' tokens and roles, single-use join
// tokens, and scopes, which decide what exists for a user and which of their
// writes may stand. It stores only hashes of tokens, and does no I/O.
package auth

import (
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

var (
	roles    = []v1.Role{v1.RoleViewer, v1.RolePlanner, v1.RoleOperator, v1.RoleAdmin}
	userName = regexp.MustCompile(`^[a-zA-Z0-9][-a-zA-Z0-9._@]{0,62}$`)
)

// Includes reports whether a role may do what another may. An unknown one may do nothing.
func Includes(have, needed v1.Role) bool {
	return slices.Contains(roles, needed) && slices.Index(roles, have) >= slices.Index(roles, needed)
}

// MayRunCode reports whether a user may have machines run code of their own choice, and so can read those machines' Secrets.
func MayRunCode(u *state.User) bool { return u.MayRunCode || Includes(u.Role, v1.RoleOperator) }

// Hash is what is stored of a secret. Secrets are random, so it need not be slow.
func Hash(secret string) string { return certs.Fingerprint([]byte(secret)) }

// NewUser returns a user's record, and the token that only they will hold.
func NewUser(req v1.UserRequest, now time.Time) (*state.User, string, error) {
	switch {
	case !userName.MatchString(req.Name):
		return nil, "", fmt.Errorf("the name %.70q must be up to 63 letters, digits and any of -._@", req.Name)
	case !slices.Contains(roles, req.Role):
		return nil, "", fmt.Errorf("there is no role %.70q; the roles are %v", req.Role, roles)
	case req.TTL < 0:
		return nil, "", fmt.Errorf("the ttl %s must not be negative", req.TTL)
	case req.MayRunCode && req.Role != v1.RolePlanner:
		return nil, "", errors.New("only a planner can be allowed to run code, since a viewer runs nothing and an operator always may; give the role planner, or leave out --may-run-code")
	case req.Scope != nil && req.Role == v1.RoleAdmin:
		return nil, "", errors.New("an admin cannot have a scope, since they can add users and take backups; give the role operator, or leave out the scope")
	case req.Scope != nil:
		if err := Scope(req.Scope).Check(); err != nil {
			return nil, "", err
		}
	}
	secret := rand.Text()
	user := &state.User{Key: state.Key{Name: req.Name}, Role: req.Role, Scope: req.Scope, MayRunCode: req.MayRunCode, TokenHash: Hash(secret), CreatedAt: now}
	if req.TTL > 0 {
		user.ExpiresAt = now.Add(req.TTL.Std())
	}
	return user, req.Name + "~" + secret, nil
}

// Expired reports whether a user's time is up.
func Expired(u *state.User, now time.Time) bool {
	return !u.ExpiresAt.IsZero() && now.After(u.ExpiresAt)
}

// UserOf returns the user who holds a token, or nil.
func UserOf(r state.Reader, token string, now time.Time) *state.User {
	name, _, _ := strings.Cut(token, "~")
	user := state.Users.Get(r, name)
	if user == nil || Expired(user, now) {
		return nil
	}
	if until, ok := Holds(user, token); !ok || !until.IsZero() && now.After(until) {
		return nil
	}
	return user
}

// Kubeconfig returns the config file for a token.
func Kubeconfig(r state.Reader, server *state.Server, user, token string) []byte {
	url := func(s *state.Server) string { return "https://" + s.Address(s.Ports.API) }
	others := slices.DeleteFunc(each.Map(state.Servers.List(r), url), func(other string) bool { return other == url(server) })
	slices.Sort(others)
	return client.Config{
		Server: url(server), OtherServers: others, Token: token, User: user, Cluster: state.ClusterOf(r).Tag(),
		CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: state.CAToTrust(r)}),
	}.Marshal()
}

// NewJoinToken stores a token that admits one server, and returns it.
func NewJoinToken(d *state.Draft, expires time.Time) string {
	token := certs.Token{Role: certs.RoleServer, CA: certs.Fingerprint(state.ClusterOf(d).CACert), Secret: rand.Text()}
	token.Endpoints = each.Map(state.Servers.List(d), func(s *state.Server) string { return s.Address(s.Ports.Raft) })
	state.JoinTokens.Put(d, &state.JoinToken{Key: state.Key{Name: Hash(token.Secret)}, ExpiresAt: expires})
	return token.Encode()
}
