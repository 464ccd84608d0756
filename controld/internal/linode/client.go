// Package linode carries out cloud calls against the Linode API. It is the only
// importer of linodego.
//
// It neither retries nor paces. It reports what one call came to, sorted into
// the faults of package cloud, and never takes a doubtful answer for a
// definite one.
package linode

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// Options configures a Client.
type Options struct {
	URL       string // with or without /v4; empty means Linode itself
	TokenFile string
	Timeout   time.Duration // for one call; 30s if zero
	UserAgent string
}

// Client talks to Linode. It is safe for concurrent use.
type Client struct {
	api, beta   *linodego.Client
	tokenFile   string
	timeout     time.Duration
	groupLimits recent[string, int] // by region

	mu      sync.Mutex
	session *session
}

// New checks the options and the token file. It sends nothing.
func New(opts Options) (*Client, error) {
	base, version, err := splitURL(cmp.Or(opts.URL, "https://"+linodego.APIHost))
	if err != nil {
		return nil, err
	}
	if _, err := readToken(opts.TokenFile); err != nil {
		return nil, err
	}
	c := &Client{tokenFile: opts.TokenFile, timeout: cmp.Or(opts.Timeout, 30*time.Second)}
	web := &http.Client{Transport: newTransport()}
	if c.api, err = newAPI(web, base, version, opts.UserAgent); err != nil {
		return nil, err
	}
	if c.beta, err = newAPI(web, base, "v4beta", opts.UserAgent); err != nil {
		return nil, err
	}
	return c, nil
}

func newAPI(web *http.Client, base, version, userAgent string) (*linodego.Client, error) {
	api, err := linodego.NewClient(web)
	if err != nil {
		return nil, fmt.Errorf("set up the Linode client: %w", err)
	}
	// These also override what linodego took from LINODE_* variables.
	api.SetBaseURL(base).SetAPIVersion(version).SetDebug(false)
	api.SetRetryCount(0).SetRetryWaitTime(0).SetRetryMaxWaitTime(0)
	api.SetUserAgent(cmp.Or(userAgent, "skein"))
	api.UseCache(false)
	return &api, nil
}

func splitURL(raw string) (base, version string, err error) {
	u, err := url.Parse(raw)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return "", "", errBadURL
	}
	path, beta := strings.CutSuffix(strings.TrimRight(u.Path, "/"), "/v4beta")
	version = "v4"
	if beta {
		version = "v4beta"
	}
	return u.Scheme + "://" + u.Host + strings.TrimSuffix(path, "/v4"), version, nil
}

// Do carries out one call.
func (c *Client) Do(ctx context.Context, call cloud.Call) cloud.Result {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()

	s, err := c.currentSession()
	if err != nil {
		return cloud.Result{Err: newError(cloud.BadToken, err.Error())}
	}
	who := c.identify(ctx, s)
	if who.Err != nil {
		return who
	}
	if call.Account != 0 && call.Account != who.Account {
		who.Err = newError(cloud.WrongAccount,
			fmt.Sprintf("the token in %s belongs to Linode user %d, not to user %d", c.tokenFile, who.Account, call.Account))
		return who
	}

	x := newExchange(s)
	result, err := c.dispatch(x.attach(ctx), s, call)
	if err != nil {
		result = cloud.Result{Err: x.explain(err)}
	}
	result.Account, result.Rate = who.Account, x.rate
	return result
}
