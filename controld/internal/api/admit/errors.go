package admit

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Mistake is a fault in one item of a request.
type Mistake struct {
	Item int
	Err  *field.Error
	// Anonymous, if set, is Err's detail for a user who may not see the objects that caused it.
	Anonymous string
}

// Mistakes refuses a request for what its objects say.
type Mistakes []Mistake

// maxMistakes keeps the refusal of a huge request small.
const maxMistakes = 200

// Add records faults, ignoring nil ones.
func (ms *Mistakes) Add(item int, errs ...*field.Error) {
	for _, err := range errs {
		if err != nil && len(*ms) < maxMistakes {
			*ms = append(*ms, Mistake{Item: item, Err: err})
		}
	}
}

// AddShared records a fault that objects outside the user's scope can cause.
func (ms *Mistakes) AddShared(item int, err *field.Error, anonymous string) {
	if len(*ms) < maxMistakes {
		*ms = append(*ms, Mistake{item, err, anonymous})
	}
}

func (ms Mistakes) Error() string { return ms.Status(v1.Ref{}).Error() }

// Status describes the mistakes of one object, or, if ref is empty, of a list.
func (ms Mistakes) Status(ref v1.Ref) *apierrors.StatusError {
	details := &metav1.StatusDetails{Group: v1.Group, Kind: ref.Kind, Name: ref.Name}
	var lines []string
	for _, m := range ms {
		cause := metav1.StatusCause{Type: metav1.CauseType(m.Err.Type), Field: m.Err.Field, Message: cmp.Or(m.Err.Detail, m.Err.ErrorBody())}
		if ref.Kind == "" {
			cause.Field = strings.TrimSuffix(fmt.Sprintf("items[%d].%s", m.Item, cause.Field), ".")
		}
		details.Causes, lines = append(details.Causes, cause), append(lines, cause.Field+": "+cause.Message)
	}
	err := Refuse(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, "%s", strings.Join(lines, "; "))
	err.ErrStatus.Details = details
	return err
}

// Refuse makes a Status error whose message is exactly the one given.
func Refuse(code int32, reason metav1.StatusReason, format string, args ...any) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

// Conflict refuses a request that the present state does not allow.
func Conflict(format string, args ...any) error {
	return Refuse(http.StatusConflict, metav1.StatusReasonConflict, format, args...)
}

// Unnamed stands for an object that does not exist for the user.
const Unnamed = "an object outside your scope"

// Shared is a refusal that objects outside the user's scope can cause. Anonymous names none of them.
type Shared struct {
	Err       error
	Anonymous string
}

func (s Shared) Error() string { return s.Err.Error() }
func (s Shared) Unwrap() error { return s.Err }

// Anonymize rewords a refusal that objects outside the user's scope caused.
// Of one that has no wording for that, only the place is kept.
func Anonymize(err error) error {
	const unexplained = "this conflicts with " + Unnamed + "; ask an admin to make the change"
	mistakes, ok := errors.AsType[Mistakes](err)
	if !ok {
		shared, _ := errors.AsType[Shared](err)
		return Conflict("%s", cmp.Or(shared.Anonymous, unexplained))
	}
	var hidden Mistakes
	for _, m := range mistakes {
		hidden.Add(m.Item, &field.Error{Type: m.Err.Type, Field: m.Err.Field, Detail: cmp.Or(m.Anonymous, unexplained)})
	}
	return hidden
}

// Find returns an object, or a NotFound error.
func Find(r state.Reader, ref v1.Ref) (v1.Object, error) {
	if o := state.Objects(ref.Kind).Get(r, ref.Name); o != nil {
		return o, nil
	}
	resource, _ := v1.FindResource(ref.Kind)
	err := Refuse(http.StatusNotFound, metav1.StatusReasonNotFound, "%s not found", text.Line(ref.String(), 300))
	err.ErrStatus.Details = &metav1.StatusDetails{Group: v1.Group, Kind: resource.Plural, Name: ref.Name}
	return nil, err
}

// suggestion offers the name nearest to one that does not exist, or is empty.
func suggestion(r state.Reader, ref v1.Ref) string {
	var names []string
	for _, o := range state.Objects(ref.Kind).List(r) {
		names = append(names, o.GetName())
	}
	if nearest := text.Nearest(ref.Name, names); nearest != "" {
		return fmt.Sprintf(" (did you mean %s?)", nearest)
	}
	return ""
}
