package validation

import (
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	maxHeaderName  = 100
	maxHeaderValue = 4096
)

func (r *Report) checks(at *field.Path, checks []v1.Check) {
	named := map[string]bool{}
	for i, c := range AtMost(r, at, checks, maxListed) {
		at := at.Index(i)
		switch {
		case c.Name == "":
			r.Required(at.Child("name"), "name the check, so that status can say which one fails")
		case len(c.Name) > MaxName || hasControl(c.Name):
			r.Invalid(at.Child("name"), "must be one line of at most %d characters", MaxName)
		default:
			r.unique(at.Child("name"), "check", c.Name, named)
		}
		r.exactlyOne(at, "systemdUnit, http, tcp and exec", c.SystemdUnit != "", c.HTTP != nil, c.TCP != nil, c.Exec != nil)
		r.unit(at.Child("systemdUnit"), c.SystemdUnit)
		if c.HTTP != nil {
			r.Port(at.Child("http", "port"), c.HTTP.Port)
			r.urlPath(at.Child("http", "path"), c.HTTP.Path)
			seen := map[string]bool{}
			r.headers(at.Child("http", "headers"), c.HTTP.Headers, seen)
			r.secretHeaders(at.Child("http", "headersFrom"), c.SecretHeaders(), seen)
		}
		if c.TCP != nil {
			r.Port(at.Child("tcp", "port"), c.TCP.Port)
		}
		if c.Exec != nil {
			r.Command(at.Child("exec"), c.Exec)
		}
		r.Positive(at.Child("period"), c.Period)
		r.Positive(at.Child("timeout"), c.Timeout)
		r.Between(at.Child("failureThreshold"), c.FailureThreshold, 1, 10000)
	}
}

func (r *Report) secretHeaders(at *field.Path, headers host.HeaderSources, seen map[string]bool) {
	for _, name := range AtMost(r, at, sortedKeys(headers), maxListed) {
		if strings.EqualFold(name, "host") {
			r.Forbidden(at.Key(name), "the Host header cannot come from a Secret; give it under headers")
			continue
		}
		r.headers(at, map[string]string{name: ""}, seen)
		r.Name(at.Key(name).Child("secret", "name"), headers[name].Secret.Name, MaxName)
		r.SecretKey(at.Key(name).Child("secret", "key"), headers[name].Secret.Key)
	}
}

// headers quotes no value, since one may be a token. Seen gathers the names, in lower case.
func (r *Report) headers(at *field.Path, headers map[string]string, seen map[string]bool) {
	for _, name := range AtMost(r, at, sortedKeys(headers), maxListed) {
		value, lower := headers[name], strings.ToLower(name)
		switch {
		case len(name) > maxHeaderName || !httpguts.ValidHeaderFieldName(name):
			r.Invalid(at.Key(name), "a header's name is up to %d letters, digits and '-', such as X-Forwarded-Proto", maxHeaderName)
		case seen[lower]:
			r.Invalid(at.Key(name), "this header is already given, perhaps in other capitals; keep only one")
		case lower == "content-length" || lower == "transfer-encoding" || lower == "trailer":
			r.Forbidden(at.Key(name), "a check sends no body; remove this header")
		case len(value) > maxHeaderValue || hasControl(value):
			r.Invalid(at.Key(name), "must be one line of at most %d bytes", maxHeaderValue)
		case value == hiddenUserData:
			r.Invalid(at.Key(name), "is the placeholder that a viewer sees; put the real value back")
		case lower == "host" && (value == "" || !httpguts.ValidHostHeader(value)):
			r.Invalid(at.Key(name), "must be a host's name in ASCII, such as shop.example, with no scheme or path")
		}
		seen[lower] = true
	}
}

func (r *Report) steps(at *field.Path, steps []v1.Step) {
	for i, s := range AtMost(r, at, steps, maxListed) {
		at := at.Index(i)
		r.exactlyOne(at, "exec, waitConnections, stopUnit and startUnit", s.Exec != nil, s.WaitConnections != nil, s.StopUnit != "", s.StartUnit != "")
		if s.Exec != nil {
			r.Command(at.Child("exec"), s.Exec)
		}
		if s.WaitConnections != nil {
			r.Port(at.Child("waitConnections", "port"), s.WaitConnections.Port)
		}
		r.unit(at.Child("stopUnit"), s.StopUnit)
		r.unit(at.Child("startUnit"), s.StartUnit)
	}
}

// Port checks a TCP port.
func (r *Report) Port(at *field.Path, port int) { r.Between(at, port, 1, 65535) }

func (r *Report) urlPath(at *field.Path, path string) {
	if _, err := url.ParseRequestURI(path); err != nil || !strings.HasPrefix(path, "/") {
		r.Invalid(at, "%s must be a URL path that starts with /", quote(path))
	}
}
