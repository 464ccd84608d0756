// Package outbound is how a server calls a URL that a manifest names. Its client
// follows no redirect. It uses no proxy, refuses link-local addresses whatever name leads
// to them, and reads only so much of an answer.
package outbound

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"github.com/skein-fleet/skein/internal/weburl"
)

// maxAnswer bounds an answer's body.
const maxAnswer = 1 << 20

// NewClient returns a client whose requests end only with their contexts.
func NewClient() *http.Client {
	return &http.Client{Transport: NewTransport(nil), CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// NewTransport is for a caller that must follow redirects, each of which it guards too. Nil roots are the system's.
func NewTransport(roots *x509.CertPool) http.RoundTripper {
	return bounded{&http.Transport{
		DialContext: (&net.Dialer{Timeout: 30 * time.Second, Control: guard}).DialContext, TLSClientConfig: &tls.Config{RootCAs: roots},
		IdleConnTimeout: 90 * time.Second, TLSHandshakeTimeout: 30 * time.Second, MaxResponseHeaderBytes: 64 << 10, MaxIdleConnsPerHost: 8,
	}}
}

// guard sees each address after its name is resolved, and before it is called.
func guard(_, address string, _ syscall.RawConn) error {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return weburl.CheckAddress(to.Addr())
}

type bounded struct{ *http.Transport }

func (b bounded) RoundTrip(r *http.Request) (*http.Response, error) {
	answer, err := b.Transport.RoundTrip(r)
	if err == nil {
		answer.Body = http.MaxBytesReader(nil, answer.Body, maxAnswer)
	}
	return answer, err
}

// Explain says why a request failed. It repeats nothing of the URL or the
// answer, and uses the same words each time, so that they can be stored.
func Explain(err error) string {
	errno, system := errors.AsType[syscall.Errno](err)
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, weburl.ErrForbidden):
		return weburl.ErrForbidden.Error()
	case is[*net.DNSError](err):
		return "its name cannot be resolved"
	case errors.Is(err, context.DeadlineExceeded), timeout != nil && timeout.Timeout():
		return "it did not answer in time"
	case is[*tls.CertificateVerificationError](err):
		return "its certificate is not one that this server trusts for that name"
	case is[*http.MaxBytesError](err):
		return "its answer is over 1 MiB"
	case system:
		return errno.Error()
	}
	return "it gave no proper HTTP answer"
}

// ExplainStatus says what an answer that is not a success was.
func ExplainStatus(code int) string {
	if code/100 == 3 {
		return fmt.Sprintf("it answered with a redirect (%d), which is never followed", code)
	}
	return fmt.Sprintf("it answered %d %s", code, http.StatusText(code))
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
