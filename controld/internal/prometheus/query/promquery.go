// Package query asks a Prometheus server for one number. Its errors are fit
// for a status: they hold nothing of the answer's body, and no credential.
package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/skein-fleet/skein/controld/internal/guard/outbound"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// staleAfter is how far an answer's time may lag behind the time that was asked about.
const staleAfter = time.Minute

var client = outbound.NewClient()

// Ask returns the query's present value, which is finite. Its Secrets are read from r.
func Ask(ctx context.Context, r state.Reader, q v1.PrometheusQuery) (float64, error) {
	headers, err := headersOf(r, q)
	if err != nil {
		return 0, err
	}
	call := &exchange{headers: headers}
	if call.Client, err = api.NewClient(api.Config{Address: q.URL, Client: client}); err != nil {
		return 0, errors.New("the URL cannot be used")
	}
	now := time.Now()
	value, warnings, _, err := promv1.NewAPI(call).Query(ctx, q.Query, now)
	switch {
	case call.err != nil:
		return 0, errors.New("the server cannot be asked: " + outbound.Explain(call.err))
	case call.status == http.StatusBadRequest, call.status == http.StatusUnprocessableEntity:
		return 0, fmt.Errorf("the server refused the query (%d); try it in Prometheus's own page", call.status)
	case call.status/100 != 2:
		return 0, errors.New("the server cannot be asked: " + outbound.ExplainStatus(call.status))
	case err != nil:
		return 0, errors.New("the answer is not a result from Prometheus's API; check the URL")
	case call.marks.IsPartial:
		return 0, errors.New("the server says that the result is partial, since some of its storage did not answer")
	case slices.ContainsFunc(warnings, castsDoubt):
		return 0, errors.New("the server warns that the result may be partial; try the query in Prometheus's own page")
	}
	return single(value, now)
}

// castsDoubt is false for the advice on style that Prometheus 2.48 to 2.53 lists among its warnings.
func castsDoubt(warning string) bool { return !strings.HasPrefix(warning, "PromQL info:") }

func single(value model.Value, now time.Time) (float64, error) {
	var sample model.Scalar
	switch v := value.(type) {
	case *model.Scalar:
		sample = *v
	case model.Vector:
		if len(v) == 0 {
			return 0, errors.New("the query's result is empty")
		}
		if len(v) > 1 {
			return 0, errors.New("the query gives several series; wrap it in sum() or max()")
		}
		if v[0] == nil || v[0].Histogram != nil {
			return 0, errors.New("the query does not give a number")
		}
		sample = model.Scalar{Value: v[0].Value, Timestamp: v[0].Timestamp}
	default:
		return 0, errors.New("the query gives a range or a text, not one number")
	}
	number := float64(sample.Value)
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, fmt.Errorf("the query gives %v", number)
	}
	if now.Sub(sample.Timestamp.Time()) > staleAfter {
		return 0, errors.New("the query's result is stale")
	}
	return number, nil
}

// exchange adds the credentials, and keeps how the request ended, since the library's errors quote the body.
type exchange struct {
	api.Client
	headers http.Header
	status  int
	err     error
	// marks are what VictoriaMetrics adds to an answer, and the library drops.
	marks struct {
		IsPartial bool `json:"isPartial"`
	}
}

func (e *exchange) Do(ctx context.Context, r *http.Request) (*http.Response, []byte, error) {
	maps.Copy(r.Header, e.headers)
	answer, body, err := e.Client.Do(ctx, r)
	if e.err = err; answer != nil {
		e.status = answer.StatusCode
	}
	_ = json.Unmarshal(body, &e.marks) // The library refuses what is not JSON.
	return answer, body, err
}
