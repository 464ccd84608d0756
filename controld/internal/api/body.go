package api

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/internal/limits"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// maxApplyValues is 60 for each object of the largest apply.
const maxApplyValues = 300_000

func tooLarge(limit int, unit string) error {
	return refuse.With(http.StatusRequestEntityTooLarge, metav1.StatusReasonRequestEntityTooLarge, "the request is over the limit of %d %s; send less at once", limit, unit)
}

func (r *request) readBody(rt route) error {
	maxBytes, maxValues := v1.MaxObjectBytes, limits.MaxValues
	if rt.large {
		maxBytes, maxValues = v1.MaxApplyBytes, maxApplyValues
	}
	if r.ContentLength > int64(maxBytes) {
		return tooLarge(maxBytes>>20, "MiB")
	}
	body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(r.Body, int64(maxBytes)+1)); err != nil {
		return apierrors.NewBadRequest("read the request: " + err.Error())
	} else if body.Len() > maxBytes {
		return tooLarge(maxBytes>>20, "MiB")
	}
	_ = http.NewResponseController(r.w).SetReadDeadline(time.Time{})
	if r.body = body.Bytes(); limits.Measure(r.body).Values > maxValues {
		return tooLarge(maxValues, "JSON values")
	}
	return nil
}

// decode reads a body of options, which may be empty.
func decode[T any](r *request) (options T, err error) {
	if len(r.body) > 0 {
		if err := json.Unmarshal(r.body, &options); err != nil {
			return options, apierrors.NewBadRequest("the request's JSON cannot be read: " + text.Line(err.Error(), 300))
		}
	}
	for _, excess := range limits.Exceeded(options) {
		if excess.Path != "items" { // An apply's have a limit of their own.
			return options, refuse.BadRequest("%s %s", excess.Path, excess)
		}
	}
	return options, r.tooEarly(level.Beyond(options, state.LevelOf(r.view))...)
}
