package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/version"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const retryPause = 150 * time.Millisecond

type request struct {
	method string
	// path is already escaped.
	path        string
	query       url.Values
	body        *io.SectionReader
	contentType string
	// repeatable marks a write that may be sent again when its outcome is unknown.
	repeatable bool
	// readOnly marks a POST that changes nothing.
	readOnly bool
	// optional marks a call that is not worth waiting for after any 503.
	optional bool
	// slow marks a call that can rightly take long.
	slow bool
	// external marks a call whose plain 503 is about Linode or an agent, which another try will not fix.
	external bool
	// stream leaves the answer's body for the caller to read and close.
	stream bool
	// level is that of the kind, if the call is about one.
	level int
}

type response struct {
	*http.Response
	data []byte
}

// verdict says what may follow a failed try.
type verdict int

const (
	final verdict = iota
	notApplied
	unknown
)

func (r request) withJSON(in any) (request, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false) // escaping could push an object over the size limit
	if err := enc.Encode(in); err != nil {
		return r, fmt.Errorf("encode the request: %w", err)
	}
	r.body = io.NewSectionReader(bytes.NewReader(buf.Bytes()), 0, int64(buf.Len()))
	r.contentType = cmp.Or(r.contentType, "application/json")
	return r, nil
}

// call sends in, unless it is nil, and decodes the answer into out, unless that is nil.
func (c *Client) call(ctx context.Context, r request, in, out any) error {
	if in != nil {
		err := c.checkOptions(ctx, in)
		if err != nil {
			return err
		}
		if r, err = r.withJSON(in); err != nil {
			return err
		}
	}
	resp, err := c.do(ctx, r)
	if err != nil || out == nil || resp.data == nil {
		return err
	}
	if err := json.Unmarshal(resp.data, out); err != nil {
		return fmt.Errorf("read the answer to %s %s: %w", r.method, r.path, err)
	}
	return nil
}

// fetch is call for an answer of type T.
func fetch[T any](ctx context.Context, c *Client, r request, in any) (T, error) {
	var out T
	err := c.call(ctx, r, in, &out)
	return out, err
}

// send tries the servers in turn until one settles the request.
func (c *Client) send(ctx context.Context, r request) (response, error) {
	start := time.Now()
	deadline := start.Add(c.limits.answer)
	if r.slow {
		deadline = start.Add(c.limits.slowAnswer)
	}
	repeatable := r.repeatable || r.readOnly || r.method == http.MethodGet || r.method == http.MethodHead
	failure := &UnavailableError{Errors: map[string]error{}}
	window, maybeApplied := c.limits.retryUnanswered, false
	for {
		for _, address := range c.servers.addresses() {
			if !c.mayTry(failure, address, time.Since(start), window, r.slow) {
				continue
			}
			resp, next, err := c.attempt(ctx, address, r, deadline)
			switch {
			case err == nil:
				return resp, nil
			case ctx.Err() != nil:
				return response{}, ctx.Err()
			case maybeApplied && r.method == http.MethodDelete && apierrors.IsNotFound(err):
				return response{}, nil // the earlier try worked
			case next == final:
				return response{}, c.blameLevel(ctx, r, err)
			case next == unknown && !repeatable:
				return response{}, fmt.Errorf("%s: %w; %w", address, err, ErrOutcomeUnknown)
			}
			if resp.Response != nil || next == unknown {
				window = c.limits.retry
			}
			maybeApplied = maybeApplied || next == unknown
			failure.record(address, err)
			if apierrors.IsTooManyRequests(err) {
				seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
				pause := time.Duration(max(seconds, 1)) * time.Second
				if time.Since(start)+pause >= window || !backoff.Sleep(ctx, pause) {
					return response{}, cmp.Or(ctx.Err(), err)
				}
			}
		}
		if time.Since(start) >= window {
			if maybeApplied && r.repeatable {
				return response{}, fmt.Errorf("%w\n%w", failure, ErrOutcomeUnknown)
			}
			return response{}, failure
		}
		if !backoff.Sleep(ctx, retryPause) {
			return response{}, ctx.Err()
		}
	}
}

// mayTry allows any server within the window, and after it one that has not
// been tried, unless a server has already said that it cannot serve.
func (c *Client) mayTry(failure *UnavailableError, address string, elapsed, window time.Duration, slow bool) bool {
	if elapsed < window {
		return true
	}
	lateInUpload := slow && elapsed > c.limits.answer
	return failure.Errors[address] == nil && failure.Status == nil && (elapsed < c.limits.answer-suspect || lateInUpload)
}

func (c *Client) attempt(ctx context.Context, address string, r request, deadline time.Time) (resp response, next verdict, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(time.Until(deadline), func() { cancel(errNoAnswer) })
	defer func() {
		timer.Stop()
		if err != nil || !r.stream {
			cancel(nil)
		}
	}()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := c.newRequest(ctx, address, r)
	if err != nil {
		return resp, final, err
	}
	if resp.Response, err = c.transport.RoundTrip(req); err != nil { //nolint:bodyclose // closed below, or by a stream's caller
		if connected.Load() {
			return resp, unknown, cmp.Or(context.Cause(ctx), err)
		}
		return resp, notApplied, cmp.Or(context.Cause(ctx), err)
	}
	c.servers.learn(address, resp.Header.Get(v1.HeaderServers), resp.StatusCode != http.StatusServiceUnavailable)
	ok := resp.StatusCode/100 == 2
	if ok && r.stream {
		c.warn(resp.Header)
		resp.Body = cancelOnClose{resp.Body, cancel}
		return resp, final, nil
	}
	defer resp.Body.Close()
	if resp.data, err = io.ReadAll(resp.Body); err != nil {
		return resp, unknown, cmp.Or(context.Cause(ctx), err)
	}
	c.warn(resp.Header)
	if ok {
		return resp, final, nil
	}
	return resp, judge(resp.Response, r), statusError(resp.Response, resp.data)
}

func judge(resp *http.Response, r request) verdict {
	switch unavailable := resp.StatusCode == http.StatusServiceUnavailable; {
	case unavailable && r.optional:
		return final
	case resp.StatusCode == http.StatusTooManyRequests, unavailable && resp.Header.Values(v1.HeaderNotApplied) != nil:
		return notApplied
	case unavailable && !r.external:
		return unknown
	}
	return final
}

func (c *Client) newRequest(ctx context.Context, address string, r request) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, "https://"+address+r.path, nil)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = r.query.Encode()
	req.Header.Set("Authorization", "Bearer "+c.token)
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", "skein/"+version.String())
	if r.body != nil {
		req.Header.Set("Content-Type", r.contentType)
		req.ContentLength = r.body.Size()
		req.GetBody = func() (io.ReadCloser, error) {
			return io.NopCloser(io.NewSectionReader(r.body, 0, r.body.Size())), nil
		}
		req.Body, _ = req.GetBody()
	}
	return req, nil
}

func (c *Client) warn(header http.Header) {
	if c.OnWarning == nil {
		return
	}
	if c.outdated.Swap(false) {
		c.OnWarning(outdatedCA)
	}
	for _, value := range header.Values("Warning") {
		warnings, errs := utilnet.ParseWarningHeaders([]string{value})
		for _, w := range warnings {
			c.OnWarning(w.Text)
		}
		if errors.Join(errs...) != nil {
			c.OnWarning(value)
		}
	}
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b cancelOnClose) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
