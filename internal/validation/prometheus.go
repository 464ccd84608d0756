package validation

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/weburl"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (r *Report) prometheus(at *field.Path, q v1.PrometheusQuery) {
	switch u, err := weburl.Parse(q.URL); {
	case err != nil:
		r.Invalid(at.Child("url"), "%s", err)
	case u.User != nil:
		r.Invalid(at.Child("url"), "holds a password, which every viewer could read; put it in a Secret, and name that in auth.password")
	case u.RawQuery != "" || u.Fragment != "" || strings.Contains(u.Path, "/api/v1") || len(q.URL) > maxURL:
		r.Invalid(at.Child("url"), "must be the server's address alone, such as http://10.0.0.5:9090; Skein adds /api/v1/query")
	}
	if strings.TrimSpace(q.Query) == "" {
		r.Required(at.Child("query"), "give PromQL that has one series as its result, such as sum(jobs_waiting)")
	} else if len(q.Query) > maxQuery {
		r.Invalid(at.Child("query"), "has %d bytes, and the most is %d; use a recording rule", len(q.Query), maxQuery)
	}
	if q.Secret != nil {
		r.Name(at.Child("secret", "name"), q.Secret.Name, MaxName)
		r.SecretKey(at.Child("secret", "key"), q.Secret.Key)
	}
	if q.Auth != nil {
		r.prometheusAuth(at.Child("auth"), q.Auth, q.Secret != nil)
	}
}

// requestsOwn are the headers that say where a request goes, or how it and its answer are framed.
var requestsOwn = []string{"host", "connection", "upgrade", "te", "expect", "accept-encoding", "content-type", "content-encoding", "content-length", "transfer-encoding", "trailer"}

func (r *Report) prometheusAuth(at *field.Path, auth *v1.PrometheusAuth, bearer bool) {
	basic := auth.Username != "" || auth.Password != nil
	switch {
	case basic && bearer:
		r.Forbidden(at, "a request has a password or a bearer token, not both; remove username and password, or secret")
	case basic && auth.Username == "":
		r.Required(at.Child("username"), "give the user whose password this is")
	case basic && auth.Password == nil:
		r.Required(at.Child("password"), "name the Secret that holds the password, as in {secret: {name: prometheus, key: password}}")
	case len(auth.Username) > maxHeaderValue || hasControl(auth.Username) || strings.Contains(auth.Username, ":"):
		r.Invalid(at.Child("username"), "must be one line without a colon; the password belongs in a Secret")
	case basic:
		r.SecretValue(at.Child("password"), *auth.Password)
	}
	seen := map[string]bool{}
	at = at.Child("headersFrom")
	for _, name := range AtMost(r, at, sortedKeys(auth.HeadersFrom), maxListed) {
		switch lower := strings.ToLower(name); {
		case slices.Contains(requestsOwn, lower):
			r.Forbidden(at.Key(name), "Skein sets this header itself; remove it")
		case lower == "authorization" && (basic || bearer):
			r.Forbidden(at.Key(name), "the password or the bearer token is sent in this header; keep only one")
		default:
			r.headers(at, map[string]string{name: ""}, seen)
			r.SecretValue(at.Key(name), auth.HeadersFrom[name])
		}
	}
}
