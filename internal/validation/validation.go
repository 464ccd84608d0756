// Package validation decodes, defaults and checks API objects. Package kinds
// says which of its rules apply to each kind.
//
// It needs no live state and does no I/O, so the server and `skein validate`
// give the same answers. No error holds a Secret's value or user data.
package validation

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// maxErrors bounds the mistakes reported for one object.
const maxErrors = 100

// Read decodes one object, fills in its defaults and checks it, and reports the
// mistakes of all three steps together. The object is nil if its kind is unknown.
func Read(data []byte, fill func(v1.Object) []string, check func(v1.Object) field.ErrorList) (o v1.Object, warnings []string, errs field.ErrorList) {
	d := decode(data)
	if d.object == nil {
		return nil, nil, d.errs
	}
	warnings = fill(d.object)
	errs = d.errs
	for _, err := range check(d.object) {
		// A field that could not be read is empty, which is no second mistake.
		if !slices.ContainsFunc(d.unread, func(unread string) bool { return follows(err, unread) }) {
			errs = append(errs, err)
		}
	}
	return d.object, warnings, withSizes(errs, d.object)
}

// follows reports whether err is only a consequence of the field unread being empty.
func follows(err *field.Error, unread string) bool {
	unread = strings.Replace(unread, ".providerConfig", ".providerSpec", 1)
	return within(err.Field, unread) || err.Type == field.ErrorTypeRequired && within(unread, err.Field)
}

func within(path, parent string) bool {
	rest, ok := strings.CutPrefix(path, parent)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// Report gathers mistakes. Each detail is a whole message, so that a value
// appears only where a check chooses to quote it.
type Report struct {
	errs field.ErrorList
}

// Errors lists the mistakes so far.
func (r *Report) Errors() field.ErrorList { return r.errs }

func (r *Report) full() bool { return len(r.errs) >= maxErrors }

func (r *Report) add(kind field.ErrorType, path *field.Path, detail string) {
	if r.full() {
		return
	}
	err := &field.Error{Type: kind, BadValue: field.OmitValueType{}, Detail: detail}
	if path != nil {
		err.Field = text.Line(path.String(), 400)
	}
	r.errs = append(r.errs, err)
}

// Invalid reports a wrong value.
func (r *Report) Invalid(path *field.Path, format string, args ...any) {
	r.add(field.ErrorTypeInvalid, path, fmt.Sprintf(format, args...))
}

// Required reports a field that is missing.
func (r *Report) Required(path *field.Path, detail string) {
	r.add(field.ErrorTypeRequired, path, detail)
}

// Forbidden reports a field that must not be set.
func (r *Report) Forbidden(path *field.Path, detail string) {
	r.add(field.ErrorTypeForbidden, path, detail)
}

// Between checks the range of a number.
func (r *Report) Between(path *field.Path, value, low, high int) {
	if value < low || value > high {
		r.Invalid(path, "must be between %d and %d, not %d", low, high, value)
	}
}

// Positive checks that a duration is above zero.
func (r *Report) Positive(path *field.Path, d v1.Duration) {
	if d <= 0 {
		r.Invalid(path, "must be longer than zero, not %s", d)
	}
}

func (r *Report) notNegative(path *field.Path, d v1.Duration) {
	if d < 0 {
		r.Invalid(path, "must not be negative, but is %s", d)
	}
}

// OneOf checks that a value is among those allowed.
func OneOf[T ~string](r *Report, path *field.Path, value T, allowed ...T) {
	if slices.Contains(allowed, value) {
		return
	}
	names := each.Map(allowed, func(a T) string { return string(a) })
	r.Invalid(path, "%s is not one of %s%s", quote(string(value)), strings.Join(names, ", "), text.Suggest(string(value), names))
}

func quote(s string) string { return fmt.Sprintf("%.80q", s) }
