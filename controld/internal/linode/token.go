package linode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/internal/credential"
)

const maxTokenFile = 4096

// session is what has been learnt about one token.
type session struct {
	token   string
	profile atomic.Pointer[linodego.Profile]
	scopes  atomic.Pointer[cloud.Scopes]
	asking  chan struct{} // holds a value while a call asks for the profile

	settings  recent[struct{}, cloud.Account]
	expiry    recent[struct{}, cloud.Seen[time.Time]]
	balancers recent[int, cloud.NodeBalancer]
	ports     recent[cloud.Balancer, cloud.Port]
	refused   refusedWirings
}

func (s *session) noteScopes(header string) {
	if header != "" && header != "unknown" {
		s.scopes.Store(new(cloud.Scopes(strings.Fields(strings.ReplaceAll(header, ",", " ")))))
	}
}

func (s *session) knownScopes() cloud.Scopes { return orZero(s.scopes.Load()) }

func readToken(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the Linode token: %w; check linode.tokenFile", err)
	}
	defer func() { _ = file.Close() }()
	raw, err := io.ReadAll(io.LimitReader(file, maxTokenFile+1))
	if err != nil {
		return "", fmt.Errorf("cannot read the Linode token: %w; check linode.tokenFile", err)
	}
	token, err := credential.Token(raw)
	switch {
	case len(raw) > maxTokenFile:
		return "", fmt.Errorf("the Linode token file %s holds more than a token: leave only the token, on one line", path)
	case errors.Is(err, credential.ErrEmpty):
		return "", fmt.Errorf("the Linode token file %s is empty: put a personal access token in it", path)
	case err != nil:
		return "", fmt.Errorf("the Linode token file %s must hold only the token, but it %w", path, err)
	}
	return token, nil
}

// currentSession reads the token file anew. That costs little beside a call,
// and no way of replacing the file can go unnoticed.
func (c *Client) currentSession() (*session, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	token, err := readToken(c.tokenFile)
	if err != nil {
		return nil, err
	}
	if c.session == nil || c.session.token != token {
		c.session = &session{token: token, asking: make(chan struct{}, 1)}
	}
	return c.session, nil
}

func (c *Client) readProfile(ctx context.Context, s *session) error {
	profile, err := c.api.GetProfile(ctx)
	if err != nil || profile.UID == 0 {
		return cmp.Or(err, errWrongAnswer)
	}
	s.profile.Store(profile)
	return nil
}

// identify returns the token's user in Account, asking Linode only once.
func (c *Client) identify(ctx context.Context, s *session) cloud.Result {
	select {
	case s.asking <- struct{}{}:
		defer func() { <-s.asking }()
	case <-ctx.Done():
		return cloud.Result{Err: newError(cloud.Unreachable, noAnswer)}
	}
	var err error
	x := newExchange(s)
	if s.profile.Load() == nil {
		err = c.readProfile(x.attach(ctx), s)
	}
	if err == nil {
		return cloud.Result{Account: s.profile.Load().UID}
	}
	switch failure := x.explain(err); failure.Fault {
	case cloud.BadToken, cloud.MissingScope:
		return cloud.Result{Err: failure}
	case cloud.RateLimited:
		return cloud.Result{Err: failure, Rate: x.rate}
	default:
		// The call itself was never sent, and a 404 here says nothing about it.
		return cloud.Result{Err: newError(cloud.Unreachable, failure.Reason)}
	}
}
