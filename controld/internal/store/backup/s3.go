package backup

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/internal/text"
)

// endpoint makes signed calls to one S3 service. It knows only its own address and
// one credentials file: no environment, profile, proxy, redirect or metadata service.
//
// AWS's SDK signs the calls. Its whole S3 client would add nearly 3 MiB to every
// idle server, backups or not, and sends checksums that Linode refuses.
type endpoint struct {
	url, region string
	credentials aws.Credentials
	transport   *http.Transport
}

func newEndpoint(settings config.S3, patience time.Duration) (e endpoint, err error) {
	if e.url, err = settings.ServiceURL(); err != nil {
		return e, err
	}
	e.region = cmp.Or(settings.Region, "auto")
	e.transport = &http.Transport{DisableKeepAlives: true, DisableCompression: true, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatient{conn, patience}, nil
	}}
	e.credentials, err = readCredentials(settings.CredentialsFile)
	return e, err
}

// unsigned lets a body be streamed. Reading it back does the signature's work.
const unsigned = "UNSIGNED-PAYLOAD"

// maxAnswer is room for a page of a listing.
const maxAnswer = 8 << 20

// call returns the body of a successful answer, for the caller to close.
func (e endpoint) call(ctx context.Context, method, path string, query url.Values, body io.Reader, size int64) (io.ReadCloser, error) {
	resp, err := e.send(ctx, method, path, query, body, size)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// send is call, with the answer's headers.
func (e endpoint) send(ctx context.Context, method, path string, query url.Values, body io.Reader, size int64) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, e.url+"/"+httpbinding.EscapePath(path, false), body)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery, req.ContentLength = query.Encode(), size
	req.Header.Set("X-Amz-Content-Sha256", unsigned)
	if err := v4.NewSigner().SignHTTP(ctx, e.credentials, req, unsigned, "s3", e.region, time.Now(), func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }); err != nil {
		return nil, err
	}
	resp, err := e.transport.RoundTrip(req)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, errors.New("the endpoint timed out")
	} else if err != nil {
		return nil, err
	} else if resp.StatusCode/100 == 2 {
		return resp, nil
	}
	defer resp.Body.Close()
	answer := struct{ Code string }{http.StatusText(resp.StatusCode)}
	_ = xml.NewDecoder(io.LimitReader(resp.Body, maxAnswer)).Decode(&answer) // The status will do without it.
	return nil, refusal{resp.StatusCode, text.Line(answer.Code, 100)}
}

// refusal keeps only an answer's code, since its message can repeat the request.
type refusal struct {
	status int
	code   string
}

func (r refusal) Error() string { return fmt.Sprintf("the endpoint answered %d %s", r.status, r.code) }

// impatient fails once nothing has moved, in either direction, for too long.
type impatient struct {
	net.Conn
	patience time.Duration
}

func (c impatient) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience)) // A dead connection fails the read too.
	return c.Conn.Read(p)
}

func (c impatient) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience))
	return c.Conn.Write(p)
}
