package query

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/credential"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// headersOf returns the headers that carry a query's credentials.
func headersOf(r state.Reader, q v1.PrometheusQuery) (headers http.Header, failure error) {
	value := func(ref v1.SecretKey, read func([]byte) (string, error)) string {
		var data []byte
		if secret := state.Secrets.Get(r, ref.Name); secret != nil {
			data = secret.Data[ref.Key]
		}
		value, err := read(data)
		if err != nil && failure == nil {
			failure = fmt.Errorf("key %s of secret/%s %w", ref.Key, ref.Name, err)
		}
		return value
	}
	headers, auth := http.Header{}, cmp.Or(q.Auth, &v1.PrometheusAuth{})
	for _, name := range slices.Sorted(maps.Keys(auth.HeadersFrom)) {
		headers.Set(name, value(auth.HeadersFrom[name].Secret, credential.Line))
	}
	if q.Secret != nil {
		headers.Set("Authorization", "Bearer "+value(*q.Secret, credential.Token))
	}
	if auth.Password != nil {
		pair := auth.Username + ":" + value(auth.Password.Secret, credential.Line)
		headers.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(pair)))
	}
	return headers, failure
}
