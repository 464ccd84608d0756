package api

import (
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// This file serves what kubectl asks of Kubernetes' core group whatever discovery
// says. Without it, `kubectl describe` would say that an object has no Events.

const coreVersion = "v1"

var errNotKubernetes = refuse.NotFound("this is Skein, which has no such part of Kubernetes; `kubectl api-resources` lists what it has, and `skein --help` its own commands")

// coreEvents lists or watches every Event, in any namespace, since Skein has none.
func (s *Server) coreEvents(r *request) error {
	r.core = true
	r.SetPathValue("plural", kinds.Of(v1.KindEvent).Plural)
	return s.list(r)
}

// coreField drops the uid that kubectl adds to an object's kind and name. An Event records only those.
func (r *request) coreField(field, value string) (string, string, error) {
	if r.core && field == "involvedObject.uid" {
		return "", "", nil
	}
	return field, value, nil
}

// asKubectlKnowsIt completes a copy of an Event. A sort by a field that it lacked would print nothing.
func (r *request) asKubectlKnowsIt(e *v1.Event) *v1.Event {
	e.EventTime, e.Count = new(metav1.NewMicroTime(e.CreationTimestamp.Time)), 1
	if e.FirstTimestamp, e.LastTimestamp = &e.CreationTimestamp, &e.CreationTimestamp; r.core {
		e.APIVersion = coreVersion
	}
	return e
}

// refuseImpersonation keeps `kubectl --as` from acting with the caller's own rights.
func refuseImpersonation(r *http.Request) error {
	for name := range r.Header {
		if strings.HasPrefix(name, "Impersonate-") {
			return refuse.Forbidden("Skein cannot act as another user, so nothing was done; leave out --as, and use that user's own config")
		}
	}
	return nil
}
