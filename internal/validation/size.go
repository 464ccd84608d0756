package validation

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/limits"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const sizeOrigin = "size"

// withSizes adds an error for each part of o that is too large, unless it has one.
func withSizes(errs field.ErrorList, o v1.Object) field.ErrorList {
	for _, e := range limits.Exceeded(o) {
		at := text.Line(e.Path, 400)
		if len(errs) < maxErrors && !slices.ContainsFunc(errs, func(err *field.Error) bool { return err.Field == at }) {
			errs = append(errs, &field.Error{Type: field.ErrorTypeInvalid, Field: at, BadValue: field.OmitValueType{}, Detail: e.String(), Origin: sizeOrigin})
		}
	}
	return errs
}

// excuseSizes drops the errors about parts of o that are no larger than in
// the stored object, so that one from before a limit can still be edited.
func excuseSizes(errs field.ErrorList, o, stored v1.Object) field.ErrorList {
	before, after := limits.Exceeded(stored), limits.Exceeded(o)
	size := func(in []limits.Excess, path string) int {
		excess, _ := each.Find(in, func(e limits.Excess) bool { return e.Path == path })
		return excess.Size
	}
	return slices.DeleteFunc(errs, func(err *field.Error) bool {
		was := size(before, err.Field)
		return err.Origin == sizeOrigin && was > 0 && size(after, err.Field) <= was
	})
}
