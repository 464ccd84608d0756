package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Runs returns the history of a job, or of a fleet's release command, oldest first.
func (o Objects[T]) Runs(ctx context.Context, name string) ([]v1.Run, error) {
	return fetchItems[v1.Run](ctx, o.client, o.item(http.MethodGet, name, "runs"))
}

// RunOutput gives take the output of one of those runs from its start, until it ends or take returns false.
// With follow, that is when the run ends.
func (o Objects[T]) RunOutput(ctx context.Context, name string, run v1.Run, follow bool, take func(v1.LogEvent) bool) error {
	r := o.item(http.MethodGet, name, "runs")
	r.path, r.stream = r.path+"/"+url.PathEscape(run.ID)+"/output", true
	r.query = url.Values{"machine": {run.Machine}, "attempt": {strconv.Itoa(int(run.Attempt))}, "follow": {strconv.FormatBool(follow)}}
	return readLogs(ctx, o.client, r, run.Machine, take)
}
