// Package client calls the API of a Skein cluster.
//
// A Client learns the cluster's servers from any one of them, moves to another
// when one fails, and waits out an election. It repeats a write only if that is
// harmless or the first try certainly changed nothing; otherwise it returns
// ErrOutcomeUnknown. Refusals match the functions of
// k8s.io/apimachinery/pkg/api/errors, such as IsNotFound.
package client

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/skein-fleet/skein/internal/certs"
)

// Client is safe for concurrent use.
type Client struct {
	// OnWarning, if set before the first call, is given each warning from a server.
	OnWarning func(message string)

	transport *http.Transport
	token     string
	servers   *serverList
	limits    limits
	// level is the cluster's, as last seen. It only ever rises.
	level atomic.Int64
	// outdated is set when a server turns out to have a later CA, until the user is warned.
	outdated atomic.Bool
}

// limits bound one call. Together they keep a failing call under 15 s.
type limits struct {
	// retry is how long new tries may start. A server holds one for up to 6 s more.
	retry time.Duration
	// retryUnanswered replaces retry while no server has answered at all.
	retryUnanswered time.Duration
	// answer is how long an ordinary call may take, and slowAnswer one that has real work to do.
	answer, slowAnswer time.Duration
}

// suspect is how long a server may ignore a connection, a handshake or a ping.
// The kernel still accepts connections for a stopped process, so only silence shows it.
const suspect = 2 * time.Second

// New returns a client that remembers the servers for its own lifetime.
func New(config Config) (*Client, error) {
	var addresses []string
	for _, written := range append([]string{config.Server}, config.OtherServers...) {
		server, err := url.Parse(written)
		if err != nil || server.Scheme != "https" || server.Hostname() == "" {
			return nil, fmt.Errorf("server %q must be a URL like https://203.0.113.10:7440", written)
		}
		addresses = append(addresses, net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443")))
	}
	proxy := http.ProxyFromEnvironment
	if config.Proxy != "" {
		through, err := url.Parse(config.Proxy)
		if err != nil || through.Host == "" { // It is not quoted, since it may hold a password.
			return nil, errors.New("proxy-url must be a URL like socks5://localhost:1080")
		}
		proxy = http.ProxyURL(through)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(config.CA) {
		return nil, errors.New("the cluster's CA certificate is missing or damaged")
	}
	if config.Token == "" {
		return nil, errors.New("the user has no token")
	}
	c := &Client{
		token:   config.Token,
		servers: &serverList{configured: addresses[0], known: distinctAddresses(addresses)},
		limits:  limits{retry: 8 * time.Second, retryUnanswered: 3 * time.Second, answer: 14 * time.Second, slowAnswer: 30 * time.Minute},
		transport: &http.Transport{
			Proxy:               proxy,
			DialContext:         (&net.Dialer{Timeout: suspect}).DialContext,
			TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: roots, ServerName: cmp.Or(config.ServerName, certs.ServerName)},
			TLSHandshakeTimeout: suspect,
			ForceAttemptHTTP2:   true,
			HTTP2:               &http.HTTP2Config{SendPingTimeout: suspect / 2, PingTimeout: suspect},
			IdleConnTimeout:     30 * time.Second,
		},
	}
	certs.Following(c.transport.TLSClientConfig, func() { c.outdated.Store(true) })
	return c, nil
}

// Load returns a client for the kubeconfig file at path, or at DefaultPath if
// path is empty. It remembers the servers in a file of its own beside that one,
// or else in the user's cache folder. While the kubeconfig is as Skein wrote it,
// its own list of servers is kept up to date too.
func Load(path string) (*Client, error) {
	if path == "" {
		var err error
		if path, err = DefaultPath(); err != nil {
			return nil, err
		}
	}
	config, err := LoadConfig(path)
	if err != nil {
		return nil, err
	}
	c, err := New(config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	c.servers.persist(path, config)
	return c, nil
}

// Close releases idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }
