package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// limitAnswer drops a client that does not take what is written next.
func (r *request) limitAnswer() {
	_ = http.NewResponseController(r.w).SetWriteDeadline(time.Now().Add(clientTimeout)) // Every connection that we serve supports it.
}

func reply[T any](r *request, code int, value T) error {
	r.limitAnswer()
	r.w.Header().Set("Content-Type", "application/json")
	r.w.WriteHeader(code)
	var answer any = value
	if r.effect != nil {
		answer = withEffect(value, r.effect)
	}
	_ = json.NewEncoder(r.w).Encode(answer) // The client has gone, and there is nobody to tell.
	return nil
}

func (r *request) warn(messages ...string) {
	const most = 50 // An apply can bring one for each object.
	for _, message := range messages {
		if len(r.w.Header().Values("Warning")) >= most {
			return
		}
		if header, err := utilnet.NewWarningHeader(299, "-", text.Line(message, 500)); err == nil && message != "" && !slices.Contains(r.w.Header().Values("Warning"), header) {
			r.w.Header().Add("Warning", header)
		}
	}
}

func (r *request) fail(err error) {
	status := statusOf(err)
	if errors.Is(err, cluster.ErrNoQuorum) {
		r.w.Header().Set(v1.HeaderNotApplied, "true")
	}
	if status.Code == http.StatusTooManyRequests {
		r.w.Header().Set("Retry-After", "1")
	}
	_ = reply(r, int(status.Code), status)
}

func statusOf(err error) metav1.Status {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if mistakes, invalid := errors.AsType[refuse.Mistakes](err); invalid {
		refusal = mistakes.Status(v1.Ref{})
	} else if !ok {
		refusal = apierrors.NewServiceUnavailable(err.Error())
	}
	status := refusal.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return status
}
