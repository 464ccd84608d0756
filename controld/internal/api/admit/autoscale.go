package admit

import (
	"cmp"
	"fmt"
	"math"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/price"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/autoscale"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/share"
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
		return Conflict("%s is autoscaled between %d and %d, which sets its replicas; change spec.autoscale.min (or max) in its manifest and apply that, or remove spec.autoscale", v1.RefOf(o), *a.Min, a.Max)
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

// previewAutoscale adds how far the size and the cost may move.
func previewAutoscale(p *v1.OwnerPlan, after state.Reader, future []*v1.Machine, catalog *cloud.Catalog) {
	owner := state.OwnerOf(after, p.Ref)
	a := v1.AutoscaleOf(owner)
	if a == nil {
		return
	}
	r := roster.New(&plan.World{}, owner, state.HistoryOf(after, p.Ref), future)
	span := &v1.AutoscaleRange{Min: int(*a.Min), Max: int(a.Max)}
	if a.MaxMonthlyCost != nil && p.MonthlyCostAfter != nil {
		if ceiling := autoscale.Affordable(r, catalog); ceiling.Size < span.Max {
			span.Max = max(span.Min, ceiling.Size)
			p.Notes = append(p.Notes, fmt.Sprintf("%s, so the fleet stops at %d, short of its max of %d", ceiling.Why, span.Max, a.Max))
		}
	}
	span.MonthlyCostMin, span.MonthlyCostMax = costAt(r, span.Min, catalog), costAt(r, span.Max, catalog)
	p.Autoscale = span
}

// costAt prices a fleet of its first-choice types.
func costAt(r *roster.Roster, size int, catalog *cloud.Catalog) *float64 {
	r.Replicas, r.Spare = size, 0
	shares, _ := share.Divide(r)
	total := 0.0
	for _, d := range r.Listed() {
		each, ok := price.Of(catalog, d.Target.Value(), d.Target.Value().Type)
		if !ok {
			return nil
		}
		total += each * float64(shares[d].Share)
	}
	return new(math.Round(total*100) / 100)
}
