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
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"gopkg.in/ini.v1"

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
	if e.url, err = settings.URL(); err != nil {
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
		return resp.Body, nil
	}
	defer resp.Body.Close()
	// Only the code is kept, since the message can repeat the request.
	refusal := struct{ Code string }{http.StatusText(resp.StatusCode)}
	_ = xml.NewDecoder(io.LimitReader(resp.Body, maxAnswer)).Decode(&refusal) // The status will do without it.
	return nil, fmt.Errorf("the endpoint answered %d %s", resp.StatusCode, text.Line(refusal.Code, 100))
}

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

// readCredentials takes the files of the AWS tools and of s3cmd, and an environment file.
func readCredentials(path string) (c aws.Credentials, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, err = text.Decode(data)
	}
	if err != nil {
		return c, fmt.Errorf("read the S3 credentials: %w", err)
	}
	// The parser's message is dropped because it can quote the secret.
	if file, err := ini.LoadSources(ini.LoadOptions{Insensitive: true, IgnoreInlineComment: true}, data); err == nil {
		for _, key := range file.Section("default").Keys() {
			switch strings.TrimPrefix(key.Name(), "export ") {
			case "aws_access_key_id", "access_key":
				c.AccessKeyID = key.Value()
			case "aws_secret_access_key", "secret_key":
				c.SecretAccessKey = key.Value()
			}
		}
	}
	if !c.HasKeys() {
		return c, fmt.Errorf("%s must have the lines aws_access_key_id = KEY and aws_secret_access_key = SECRET, at its top or under [default]", path)
	}
	return c, nil
}
