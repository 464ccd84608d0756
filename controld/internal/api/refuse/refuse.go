// Package refuse makes the errors with which the API turns a request down.
package refuse

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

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
	err := With(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, "%s", strings.Join(lines, "; "))
	err.ErrStatus.Details = details
	return err
}

// With makes a Status error whose message is exactly the one given.
func With(code int32, reason metav1.StatusReason, format string, args ...any) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

// Conflict refuses a request that the present state does not allow.
func Conflict(format string, args ...any) error {
	return With(http.StatusConflict, metav1.StatusReasonConflict, format, args...)
}

// Forbidden refuses a request that the user may not make.
func Forbidden(format string, args ...any) error {
	return With(http.StatusForbidden, metav1.StatusReasonForbidden, format, args...)
}

// BadRequest refuses a request that cannot be understood.
func BadRequest(format string, args ...any) error {
	return With(http.StatusBadRequest, metav1.StatusReasonBadRequest, format, args...)
}

// NotFound refuses a request for something that does not exist.
func NotFound(format string, args ...any) *apierrors.StatusError {
	return With(http.StatusNotFound, metav1.StatusReasonNotFound, format, args...)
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
