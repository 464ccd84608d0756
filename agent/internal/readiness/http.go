package readiness

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/skein-fleet/skein/pkg/api/host"
)

const (
	maxRedirects = 5
	userAgent    = "skein-agent"
)

// hop is one request. Its URL is what a browser would show, and address is
// where it goes: no name is ever looked up.
type hop struct {
	url     *url.URL
	address string
}

// get judges the first answer. What that redirects to can fail the check only
// with a 5xx, since a sound site may well send a stranger to a login.
func (c Checker) get(ctx context.Context, check host.HTTPCheck) error {
	headers, path := headersOf(check), pathOf(check)
	failed := func(err error) error { return fmt.Errorf("GET %s on port %d: %w", path, check.Port, err) }
	if err := c.addSecretHeaders(headers, check); err != nil {
		return failed(err)
	}
	target, err := url.Parse(schemeOf(check) + "://" + c.endpoint(check.Port) + path)
	if err != nil {
		return failed(err)
	}
	target.Host = cmp.Or(headers.Get("Host"), target.Host)
	first := hop{target, c.endpoint(check.Port)}
	status, location, err := first.send(ctx, headers)
	if err != nil {
		return failed(withoutAddresses(ctx, err))
	}
	if status < 200 || status > 399 {
		return failed(fmt.Errorf("status %d", status))
	}
	for range maxRedirects {
		next, here := c.follow(first, location)
		if !here {
			break
		}
		// With no answer there is no status, and no location.
		if status, location, _ = next.send(ctx, headers); status >= 500 {
			// The query is left out: it may hold a token, and differ on every try.
			return failed(fmt.Errorf("redirected to %s://%s%s: status %d", next.url.Scheme, next.url.Host, next.url.EscapedPath(), status))
		}
	}
	return nil
}

// send returns the status and, for a redirect, where it points.
func (h hop) send(ctx context.Context, headers http.Header) (status int, location *url.URL, err error) {
	request := (&http.Request{Method: http.MethodGet, URL: h.url, Host: headers.Get("Host"), Header: headers}).WithContext(ctx)
	// A bare Transport uses no proxy and follows nothing. This one keeps no connection open for a drain to wait on.
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(_ context.Context, network, _ string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, h.address)
			if err == nil { // A handshake would otherwise outlast the check.
				context.AfterFunc(ctx, func() { _ = conn.Close() })
			}
			return conn, err
		},
		// The machine is talking to itself, by an address that no certificate names.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // See above.
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 3 {
		location, _ = response.Location() // One that is missing or malformed leads nowhere.
	}
	return response.StatusCode, location, nil
}

// follow says where a redirect leads, if that is on this machine.
func (c Checker) follow(first hop, to *url.URL) (next hop, here bool) {
	if to == nil || portOf(to) == "" {
		return next, false
	}
	name := to.Hostname()
	ownName, _ := os.Hostname()
	is := func(other string) bool { return other != "" && strings.EqualFold(name, other) }
	switch sameSite := is(first.url.Hostname()); {
	case sameSite && to.Scheme == first.url.Scheme && portOf(to) == portOf(first.url):
		return hop{to, first.address}, true
	case sameSite || is("localhost") || is(ownName) || is(c.address()):
		return hop{to, net.JoinHostPort(c.address(), portOf(to))}, true
	}
	return hop{to, net.JoinHostPort(name, portOf(to))}, c.owns(net.ParseIP(name))
}

// owns reports whether an address is on one of the machine's interfaces. A
// machine that is itself a loopback address, as in the sandbox, has no others.
func (c Checker) owns(ip net.IP) bool {
	addresses, _ := net.InterfaceAddrs() // With none known, none is followed.
	return !c.Address.IsLoopback() && slices.ContainsFunc(addresses, func(address net.Addr) bool {
		network, ok := address.(*net.IPNet)
		return ok && network.IP.Equal(ip)
	})
}

// portOf is empty unless the URL is for HTTP or HTTPS.
func portOf(u *url.URL) string {
	if usual, ok := map[string]int{"http": 80, "https": 443}[u.Scheme]; ok {
		return cmp.Or(u.Port(), strconv.Itoa(usual))
	}
	return ""
}

func schemeOf(check host.HTTPCheck) string {
	if check.HTTPS {
		return "https"
	}
	return "http"
}

// pathOf starts with a slash, or it could extend the address.
func pathOf(check host.HTTPCheck) string { return "/" + strings.TrimPrefix(check.Path, "/") }

func headersOf(check host.HTTPCheck) http.Header {
	headers := http.Header{"User-Agent": {userAgent}}
	for name, value := range check.Headers {
		headers.Set(name, value)
	}
	return headers
}
