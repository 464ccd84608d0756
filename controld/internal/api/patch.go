package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/internal/limits"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	// maxPatchDepth is above that of any field. The library copies a value once for each level above it.
	maxPatchDepth      = 16
	maxPatchValues     = 20_000
	maxPatchOperations = 1000
	// maxPatchWork bounds operations times values. The library copies a list for each change to it.
	maxPatchWork = 1_000_000
)

func init() { jsonpatch.AccumulatedCopySizeLimit = v1.MaxObjectBytes }

func (r *request) patchType() types.PatchType {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return types.PatchType(mediaType)
}

func (s *Server) patch(r *request) error {
	// Before the object is looked for, since a server-side apply may name a new one.
	if r.patchType() == types.ApplyYAMLPatchType {
		return refuse.With(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType,
			"server-side apply is not supported; with kubectl, leave out --server-side")
	}
	// Patching what may be read keeps a Secret's values out of a "copy" or "test".
	return s.edit(r, func(live v1.Object) ([]byte, error) {
		secret, isSecret := live.(*v1.Secret)
		if isSecret && r.patchType() == types.MergePatchType {
			return mergeSecret(r, secret)
		}
		return patched(r, r.redact(live))
	})
}

// mergeSecret takes the patch of a `kubectl apply` as the whole list of keys.
// kubectl finds dropped ones in its copy of the last manifest, which is not kept
// for a Secret; and since it can read no value, it sends them all.
func mergeSecret(r *request, live *v1.Secret) ([]byte, error) {
	var patch struct {
		Metadata         v1.TemplateMeta
		Data, StringData map[string]json.RawMessage
	}
	var manifest v1.Secret
	_ = json.Unmarshal(r.body, &patch) // Applying it reports what is wrong.
	base := *live
	// A manifest with a status was read back, so it lacks the values that it means to keep.
	if json.Unmarshal([]byte(patch.Metadata.Annotations[validation.LastApplied]), &manifest) == nil && manifest.Status.Keys == nil {
		base.Data = nil
	}
	data, err := patched(r, &base)
	if err != nil {
		return nil, err
	}
	var result v1.Secret
	if json.Unmarshal(data, &result) == nil && len(result.Data)+len(result.StringData) == 0 && len(live.Data) > 0 {
		const why = "a write without values keeps those that the Secret has; to remove its last key, delete it"
		if patch.Data != nil || patch.StringData != nil {
			return nil, refuse.Conflict(why)
		}
		r.warn(why)
	}
	return data, nil
}

func patched[T any](r *request, live T) ([]byte, error) {
	if r.flag("force") {
		return nil, refuse.BadRequest("force is only for server-side apply, which is not supported; leave it out")
	}
	data, err := json.Marshal(live)
	if err != nil {
		return nil, err
	}
	return applyPatch(r.patchType(), r.body, data)
}

var errDeepPatch = fmt.Errorf("it is nested more than %d deep, which is deeper than any field", maxPatchDepth)

func applyPatch(kind types.PatchType, patch, data []byte) (result []byte, err error) {
	defer func() {
		if recover() != nil { // The library follows some nulls as if they were objects.
			err = apierrors.NewBadRequest("the patch cannot be applied: it does not fit the object's shape")
		}
	}()
	switch extent := limits.Measure(patch); {
	case kind != types.MergePatchType && kind != types.JSONPatchType:
		return nil, refuse.With(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType,
			"a patch must be %s or %s; with kubectl, add --type merge", types.MergePatchType, types.JSONPatchType)
	case extent.Values > maxPatchValues:
		return nil, tooLarge(maxPatchValues, "JSON values")
	case extent.Depth > maxPatchDepth:
		err = errDeepPatch
	case kind == types.MergePatchType:
		result, err = jsonpatch.MergePatch(data, patch)
	default:
		result, err = applyOperations(patch, data)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest("the patch cannot be applied: " + text.Line(err.Error(), 300))
	}
	return result, nil
}

func applyOperations(patch, data []byte) ([]byte, error) {
	var compact bytes.Buffer // Or each "test" would scan the same padding.
	if err := json.Compact(&compact, patch); err != nil {
		return nil, err
	}
	operations, err := jsonpatch.DecodePatch(compact.Bytes())
	if err != nil {
		return nil, err
	}
	if len(operations) > maxPatchOperations {
		return nil, fmt.Errorf("it has %d operations; the most is %d", len(operations), maxPatchOperations)
	}
	deepened := 0 // Moves and copies can stack shallow values into a deep one.
	for _, op := range operations {
		path, _ := op.Path() // Apply reports a missing one.
		depth := strings.Count(path, "/")
		if from, err := op.From(); err == nil {
			deepened += max(0, depth-strings.Count(from, "/"))
		}
		if value := op["value"]; value != nil {
			extent := limits.Measure(*value)
			if depth += extent.Depth; extent.Values*len(operations) > maxPatchWork {
				return nil, fmt.Errorf("it has both %d operations and one with %d values; split it", len(operations), extent.Values)
			}
		}
		if max(depth, deepened) > maxPatchDepth {
			return nil, errDeepPatch
		}
	}
	return operations.Apply(data)
}
