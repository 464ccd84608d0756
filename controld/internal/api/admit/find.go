package admit

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Find returns an object, or a NotFound error.
func Find(r state.Reader, ref v1.Ref) (v1.Object, error) {
	if o := state.Objects(ref.Kind).Get(r, ref.Name); o != nil {
		return o, nil
	}
	err := refuse.NotFound("%s not found", text.Line(ref.String(), 300))
	err.ErrStatus.Details = &metav1.StatusDetails{Group: v1.Group, Kind: kinds.Of(ref.Kind).Plural, Name: ref.Name}
	return nil, err
}

// suggestion offers the name nearest to one that does not exist, or is empty.
func suggestion(r state.Reader, ref v1.Ref) string {
	if nearest := text.Nearest(ref.Name, state.Objects(ref.Kind).Names(r)); nearest != "" {
		return fmt.Sprintf(" (did you mean %s?)", nearest)
	}
	return ""
}

// missing refuses a reference to an object that does not exist.
func missing(r state.Reader, at *field.Path, ref v1.Ref) *field.Error {
	if state.Objects(ref.Kind).Get(r, ref.Name) != nil {
		return nil
	}
	return field.Invalid(at, ref.Name, fmt.Sprintf("%s does not exist%s; apply it first, or in the same apply", ref, suggestion(r, ref)))
}
