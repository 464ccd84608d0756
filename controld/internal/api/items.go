package api

import (
	"encoding/json"
	"fmt"
	"runtime/debug"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// maxMessageBytes bounds the message of an apply.
const maxMessageBytes = 4096

var largeApply sync.Mutex

// withApply makes the handler of a route whose body is an apply. Large ones run one at a time, with the
// collector working harder. It would otherwise let the heap grow to twice the body and its objects.
func withApply(handle func(*request, change) error) func(*request) error {
	return func(r *request) error {
		if r.body == nil { // Only routes on the leader have it read already.
			if err := r.readBody(route{large: true}); err != nil {
				return err
			}
		}
		if len(r.body) > 4*v1.MaxObjectBytes {
			largeApply.Lock()
			defer largeApply.Unlock()
			usual := debug.SetGCPercent(25)
			defer debug.SetGCPercent(usual)
		}
		c, err := readApply(r)
		if err != nil {
			return err
		}
		return handle(r, c)
	}
}

// tooManyItems counts an apply's items without keeping them, since a list of
// millions of tiny ones costs many times its text.
func tooManyItems(r *request) bool {
	var counted struct {
		Items []struct{} `json:"items"`
	}
	_ = json.Unmarshal(r.body, &counted) // Reading it for real reports what else is wrong.
	return len(counted.Items) > v1.MaxApplyObjects
}

// slice is JSON that stays in the request's body, where a RawMessage would be a copy.
type slice []byte

func (s *slice) UnmarshalJSON(data []byte) error {
	*s = data
	return nil
}

func readApply(r *request) (change, error) {
	if tooManyItems(r) {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("an apply takes at most %d objects; split it", v1.MaxApplyObjects))
	}
	body, err := decode[struct {
		v1.ApplyRequest
		Items []slice `json:"items"`
	}](r)
	if err != nil {
		return nil, err
	}
	selector, err := labelSelector("prune", body.Prune)
	if err != nil {
		return nil, err
	}
	if len(body.Message) > maxMessageBytes {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the message has %d bytes, and the most is %d; shorten it", len(body.Message), maxMessageBytes))
	}
	if err := r.tooEarly(level.Beyond(body.ApplyRequest, state.LevelOf(r.view))...); err != nil {
		return nil, err
	}
	r.message, r.maxDeletes = text.Line(body.Message, maxMessageBytes), body.MaxDeletes
	var objects []v1.Object
	var mistakes refuse.Mistakes
	for i, item := range body.Items {
		o, errs := r.read(item)
		known := len(mistakes)
		if mistakes.Add(i, errs...); len(mistakes) == 0 {
			objects = append(objects, o)
		} else if len(mistakes) < known+len(errs) { // No more would be reported.
			break
		}
	}
	if len(mistakes) > 0 {
		return nil, mistakes
	}
	return func(d *state.Draft, env admit.Env) (admit.Outcome, error) {
		r.forgetSecrets(d, objects)
		out, err := admit.Apply(d, env, objects, admit.Declare)
		if err == nil && body.Prune != "" {
			err = admit.Prune(d, env, &out, selector, r.scope().Filter())
		}
		return out, err
	}, nil
}
