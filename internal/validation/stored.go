package validation

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// cronOrigin, followed by a line, marks an error about that line.
const cronOrigin = "cron "

// ExcuseStored drops the errors about parts of o that the stored object already
// has, so that one from before a rule can still be edited and scaled.
func ExcuseStored(errs field.ErrorList, o, stored v1.Object) field.ErrorList {
	return slices.DeleteFunc(excuseSizes(errs, o, stored), func(err *field.Error) bool {
		return slices.ContainsFunc(windowsOf(stored), func(w v1.Window) bool { return err.Origin == cronOrigin+w.Cron })
	})
}

func windowsOf(o v1.Object) (windows []v1.Window) {
	owner, ok := o.(v1.Owner)
	if !ok {
		return nil
	}
	if upkeep := owner.SetSpec().Upkeep; upkeep != nil {
		windows = slices.Clone(upkeep.Windows)
	}
	if a := v1.AutoscaleOf(owner); a != nil {
		for _, s := range a.Schedules {
			windows = append(windows, s.Window)
		}
	}
	return windows
}
