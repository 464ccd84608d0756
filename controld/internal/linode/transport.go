package linode

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

const (
	idleConnections = 32
	maxErrorBody    = 64 << 10
)

// exchange goes with one call through linodego, to bring the transport the
// token and take back what linodego does not show.
type exchange struct {
	session *session
	secrets []string // kept out of error text
	// copy, if set, gets the body of each good answer as it is read.
	copy io.Writer

	rate      cloud.Rate
	date      time.Time     // of the last answer, by Linode's clock
	skew      time.Duration // how far that clock then ran ahead
	connected atomic.Bool   // the last request got as far as a connection
}

type exchangeKey struct{}

func newExchange(s *session) *exchange { return &exchange{session: s, secrets: []string{s.token}} }

func (x *exchange) attach(ctx context.Context) context.Context {
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { x.connected.Store(true) },
	})
	return context.WithValue(ctx, exchangeKey{}, x)
}

func exchangeOf(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}

// transport turns every answer but a 2xx into an apiError. linodego then has no
// cause to sleep or log, cannot follow a redirect with the token, and cannot
// take a 500 with an empty body for success.
type transport struct{ next http.RoundTripper }

func newTransport() transport {
	return transport{&http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     90 * time.Second,
	}}
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	x := exchangeOf(req.Context())
	x.rate = cloud.Rate{}
	x.connected.Store(false)
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+x.session.token)

	sent := time.Now()
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	received := time.Now()
	x.skew = skew(resp.Header, sent, received)
	x.rate = readRate(resp, x.skew, received)
	x.date, _ = http.ParseTime(resp.Header.Get("Date")) // Zero is unknown.
	x.session.noteScopes(resp.Header.Get("X-OAuth-Scopes"))
	if resp.StatusCode >= 200 && resp.StatusCode < 300 {
		resp.Body = drainingBody{resp.Body}
		if x.copy != nil {
			resp.Body = struct {
				io.Reader
				io.Closer
			}{io.TeeReader(resp.Body, x.copy), resp.Body}
		}
		return resp, nil
	}
	defer func() { _ = drainingBody{resp.Body}.Close() }()
	var body linodego.APIError
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxErrorBody)).Decode(&body) // a proxy's page leaves it empty
	return nil, &apiError{status: resp.StatusCode, reasons: body.Errors}
}

// drainingBody reads what a decoder left, or the connection would not be reused.
type drainingBody struct{ io.ReadCloser }

func (b drainingBody) Close() error {
	_, _ = io.CopyN(io.Discard, b, maxErrorBody)
	return b.ReadCloser.Close()
}
