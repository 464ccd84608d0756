package linode

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

const (
	// accountLife is how long a change to the account's settings can go unnoticed.
	accountLife = time.Minute
	expiryLife  = time.Hour
	// lookPatience bounds a read that a call can do without.
	lookPatience = 2500 * time.Millisecond

	readAccount   = "account:read_only"
	readFirewalls = "firewall:read_only"
	readBalancers = "nodebalancers:read_only"
)

// look makes a read on the side: its failure and its rate headers are not those
// of the call. It is not sent if the token is known to lack the scope.
func look[T any](ctx context.Context, s *session, scope string, read func(context.Context) (T, error)) cloud.Seen[T] {
	lacking := cloud.Seen[T]{Err: newError(cloud.MissingScope, "the token lacks "+scope)}
	if scope != "" && s.knownScopes().Lack(scope) {
		return lacking
	}
	ctx, cancel := context.WithTimeout(ctx, lookPatience)
	defer cancel()
	x := newExchange(s)
	value, err := read(x.attach(ctx))
	if err != nil {
		return cloud.Seen[T]{Err: x.explain(err)}
	}
	return cloud.Seen[T]{Value: value}
}

// orFormer bridges an outage with what was known before it.
func orFormer[T comparable](seen, former cloud.Seen[T]) cloud.Seen[T] {
	if !seen.Known() && seen.Err.Fault != cloud.MissingScope {
		seen.Value = former.Value
	}
	return seen
}

func (c *Client) account(ctx context.Context, s *session, since time.Time) cloud.Account {
	account, _ := s.settings.get(struct{}{}, since, func(a cloud.Account) (cloud.Account, error) {
		var reads sync.WaitGroup
		reads.Go(func() { a.Settings = orFormer(look(ctx, s, readAccount, c.settings), a.Settings) })
		reads.Go(func() { a.Firewalls = orFormer(look(ctx, s, readFirewalls, c.defaultFirewalls), a.Firewalls) })
		reads.Wait()
		return a, nil
	})
	return account
}

func (c *Client) settings(ctx context.Context) (cloud.Settings, error) {
	got, err := c.api.GetAccountSettings(ctx)
	if err != nil {
		return cloud.Settings{}, err
	}
	return cloud.Settings{Interfaces: string(got.InterfacesForNewLinodes), ForcedBackups: got.BackupsEnabled, NetworkHelper: got.NetworkHelper}, nil
}

func (c *Client) defaultFirewalls(ctx context.Context) (cloud.DefaultFirewalls, error) {
	got, err := c.api.GetFirewallSettings(ctx)
	if err != nil {
		return cloud.DefaultFirewalls{}, err
	}
	ids := got.DefaultFirewallIDs
	return cloud.DefaultFirewalls{Linode: orZero(ids.Linode), Public: orZero(ids.PublicInterface), VPC: orZero(ids.VPCInterface)}, nil
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// token describes the token from what the session has learnt, and reads its
// expiry unless that was read after since.
func (c *Client) token(ctx context.Context, s *session, since time.Time) cloud.Token {
	read := func(former cloud.Seen[time.Time]) (cloud.Seen[time.Time], error) {
		return orFormer(look(ctx, s, readAccount, func(ctx context.Context) (time.Time, error) { return c.expiry(ctx, s.token) }), former), nil
	}
	expiry, _ := s.expiry.get(struct{}{}, since, read)
	if !expiry.Known() {
		expiry, _ = s.expiry.get(struct{}{}, ago(accountLife), read)
	}
	profile := s.profile.Load()
	return cloud.Token{Username: profile.Username, Restricted: profile.Restricted, Scopes: s.knownScopes(), Expiry: expiry}
}

// expiry finds the token among its user's, of which Linode shows the first characters.
func (c *Client) expiry(ctx context.Context, token string) (time.Time, error) {
	tokens, err := c.api.ListTokens(ctx, listing(0, nil))
	if err != nil {
		return time.Time{}, err
	}
	for _, t := range tokens {
		if t.Token != "" && strings.HasPrefix(token, t.Token) {
			return orZero(t.Expiry), nil
		}
	}
	return time.Time{}, newError(cloud.NotFound, "the token is not among its user's personal access tokens")
}
