package kinds

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var specPath = field.NewPath("spec")

// Read decodes, defaults and validates one object. The object is nil if its kind is unknown.
func Read(data []byte) (o v1.Object, warnings []string, errs field.ErrorList) {
	return validation.Read(data, Default, Validate)
}

// Default writes the defaults into o.
func Default(o v1.Object) (warnings []string) {
	if fill := Of(NameOf(o)).defaults; fill != nil {
		return fill(o)
	}
	return nil
}

// Validate checks everything about a defaulted object that needs no live state.
func Validate(o v1.Object) field.ErrorList {
	r := new(validation.Report)
	r.Metadata(o)
	if check := Of(NameOf(o)).check; check != nil {
		check(r, specPath, o)
	}
	return r.Errors()
}
