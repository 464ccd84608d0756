package validation

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// VariableHint ends the message about a variable that nothing replaced.
const VariableHint = "give the variable's value to skein with --var NAME=VALUE or --var-file FILE"

// Unreplaced refuses a value, such as a name or an image, that still holds a
// variable. It returns whether it did, so that the caller can skip its own checks.
func (r *Report) Unreplaced(at *field.Path, value string) bool {
	found := strings.Contains(value, "${{")
	if found {
		r.Invalid(at, "%s holds a variable that was not replaced; %s", quote(value), VariableHint)
	}
	return found
}
