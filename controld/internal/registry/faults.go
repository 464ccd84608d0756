package registry

import (
	"crypto/tls"
	"errors"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/skein-fleet/skein/controld/internal/guard/outbound"
	"github.com/skein-fleet/skein/internal/weburl"
)

// fault is what a call's outcome says about an image.
type fault int

const (
	none fault = iota
	// unreachable says nothing about the image.
	unreachable
	// barred is for a call that this server will not make.
	barred
	absent
	denied
)

// faultOf also gives the cause of unreachable and of barred.
func faultOf(err error) (f fault, cause string) {
	if err == nil {
		return none, ""
	}
	for _, bar := range []error{errNotLocal, errPlain, weburl.ErrForbidden} {
		if errors.Is(err, bar) {
			return barred, bar.Error()
		}
	}
	// A private address is tried with and without TLS, and the second failure only follows from the first.
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return unreachable, outbound.Explain(err) + " (see registries.caFile)"
	}
	answer, answered := errors.AsType[*transport.Error](err)
	switch {
	case !answered && errors.Is(err, http.ErrSchemeMismatch):
		return unreachable, "it does not speak TLS (see registries.plainHTTP)"
	case !answered:
		return unreachable, outbound.Explain(err)
	case answer.StatusCode == http.StatusUnauthorized, answer.StatusCode == http.StatusForbidden:
		return denied, ""
	case answer.StatusCode == http.StatusNotFound && answer.Request != nil && strings.Contains(answer.Request.URL.Path, "/manifests/"):
		return absent, ""
	}
	return unreachable, outbound.ExplainStatus(answer.StatusCode)
}
