package admit

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/secretkeys"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// leaveSizeToAutoscaler keeps an autoscaled fleet's live size, within its new bounds. Old may be nil.
func leaveSizeToAutoscaler(old, o v1.Owner) {
	a, spec := v1.AutoscaleOf(o), o.SetSpec()
	if a == nil {
		o.OwnerStatus().Autoscale = nil
		return
	}
	if old != nil {
		spec.Replicas = old.SetSpec().Replicas
	}
	spec.Replicas = new(min(max(*cmp.Or(spec.Replicas, a.Min), *a.Min), a.Max))
}

// greatestSize returns the most replicas that a fleet may have, and the field that says so.
func greatestSize(o v1.Owner) (int32, *field.Path) {
	if a := v1.AutoscaleOf(o); a != nil {
		return a.Max, specPath.Child("autoscale", "max")
	}
	return *o.SetSpec().Replicas, specPath.Child("replicas")
}

// MayScale refuses to set the size of a fleet that sets its own.
func MayScale(o v1.Owner) error {
	if a := v1.AutoscaleOf(o); a != nil {
		return refuse.Conflict("%s is autoscaled between %d and %d, which sets its replicas; change spec.autoscale.min (or max) in its manifest and apply that, or remove spec.autoscale", v1.RefOf(o), *a.Min, a.Max)
	}
	return nil
}

// missingToken refuses a query whose Secret is not there.
func missingToken(r state.Reader, o v1.Owner) *field.Error {
	for at, key := range secretkeys.OfQueries(o) {
		if err := missingKey(r, at, key.Name, key.Key); err != nil {
			return err
		}
	}
	return nil
}
