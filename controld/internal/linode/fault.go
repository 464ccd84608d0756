package linode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/internal/text"
)

const (
	maxReason = 300
	noAnswer  = "Linode did not answer in time"
)

var (
	errBadURL      = errors.New("linode.url must look like https://HOST[:PORT], with no user or query")
	errWrongAnswer = errors.New("the answer from Linode lacks the expected id")
)

// apiError is an answer with a status other than 2xx.
type apiError struct {
	status  int
	reasons []linodego.APIErrorReason // empty unless the body was Linode's own
}

func (e *apiError) Error() string {
	if len(e.reasons) == 0 {
		return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.status, http.StatusText(e.status)))
	}
	var parts []string
	for _, r := range e.reasons {
		if r.Field != "" {
			r.Reason = r.Field + ": " + r.Reason
		}
		parts = append(parts, r.Reason)
	}
	return strings.Join(parts, "; ")
}

// mentions reports whether the error's text holds any of the lowercase phrases.
// Linode has no error codes, so its text is all there is to go by.
func (e *apiError) mentions(phrases ...string) bool {
	message := strings.ToLower(e.Error())
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}

func (e *apiError) fault() cloud.Fault {
	switch {
	case e.status == http.StatusTooManyRequests:
		return cloud.RateLimited
	case len(e.reasons) == 0, e.status < 400, e.status >= 500, e.status == http.StatusRequestTimeout:
		return cloud.Outage
	case e.status == http.StatusNotFound:
		return cloud.NotFound
	case e.status == http.StatusUnauthorized && e.mentions("not authorized"):
		return cloud.MissingScope
	case e.status == http.StatusUnauthorized:
		return cloud.BadToken
	case e.mentions("linode busy", "please try again"): // creates have been seen to succeed all the same
		return cloud.Outage
	case e.mentions("label must be unique"):
		return cloud.LabelTaken
	case e.mentions("account limit", "reached a limit", "limit on your account", "technical justification"):
		return cloud.AccountLimit
	case e.mentions("placement group", "placement_group"): // a full group is not a full region
		return cloud.Invalid
	case e.mentions("not currently available", "capacity", "sold out"):
		return cloud.NoCapacity
	case e.status == http.StatusForbidden && e.mentions("unauthorized", "not authorized", "permission"):
		return cloud.MissingScope
	default:
		return cloud.Invalid
	}
}

// explain sorts the error of the exchange's last request.
func (x *exchange) explain(err error) *cloud.Error {
	if known, is := errors.AsType[*cloud.Error](err); is {
		return known
	}
	fault := cloud.Outage
	if !x.connected.Load() {
		fault = cloud.Unreachable
	}
	if wrapped, is := errors.AsType[*url.Error](err); is {
		err = wrapped.Err
	}
	reason := err.Error()
	switch answer, answered := errors.AsType[*apiError](err); {
	case answered:
		fault = answer.fault()
	case errors.Is(err, context.DeadlineExceeded):
		reason = noAnswer
	case errors.Is(err, io.EOF):
		reason = "the connection to Linode closed without an answer"
	}
	for _, secret := range x.secrets {
		if secret != "" {
			reason = strings.ReplaceAll(reason, secret, "[redacted]")
		}
	}
	return newError(fault, reason)
}

func newError(fault cloud.Fault, reason string) *cloud.Error {
	return &cloud.Error{Fault: fault, Reason: text.Line(strings.TrimSuffix(reason, "."), maxReason)} // It is quoted inside sentences.
}
