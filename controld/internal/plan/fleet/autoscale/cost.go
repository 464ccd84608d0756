package autoscale

import (
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/price"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/autoscale"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const pricesLast = time.Hour

// prices are fetched only while some fleet has a maxMonthlyCost.
type prices struct {
	catalog *cloud.Catalog
	at      time.Time
	trouble plan.Trouble
}

func (p *prices) refresh(w *plan.World) []plan.Request {
	if w.Now.Sub(p.at) < pricesLast {
		return nil
	}
	return w.Retry(p.trouble, plan.Request{Call: cloud.Call{Op: cloud.OpCatalog}, For: plan.Subject{Kind: "autoscale-prices"}, Answered: p.answered}).Requests
}

func (p *prices) answered(_ *state.Draft, w *plan.World, a plan.Answer) plan.Next {
	if a.Err != nil {
		p.trouble = w.Failed(p.trouble, a.Err)
	} else {
		*p = prices{catalog: a.Catalog, at: w.Now}
	}
	return plan.Next{}
}

// Affordable is the ceiling that maxMonthlyCost sets. Machines count at their
// real types, and surge machines only toward the average. A further one is
// priced as the dearest that the fleet may get: in any region, and of any
// fallback type that it has had to take.
func Affordable(r *roster.Roster, catalog *cloud.Catalog) autoscale.Claim {
	known, next, total := true, 0.0, 0.0
	for _, d := range r.Listed() {
		each, ok := price.Of(catalog, d.Target.Value(), d.Target.Value().Type)
		known, next = known && ok, max(next, each)
	}
	counted := r.Members.Filter((*roster.Member).Counted)
	for _, m := range counted {
		each, ok := price.Machine(catalog, m.Machine)
		if !ok { // Linode no longer sells it.
			each = next
		}
		if total += each; slices.Contains(m.Domain.Target.Value().FallbackTypes, m.Type()) {
			next = max(next, each)
		}
	}
	if !known {
		return autoscale.Claim{Size: r.Replicas, Reason: autoscale.ByCost, Why: "maxMonthlyCost allows no growth until Linode has given its prices"}
	}
	total += float64(max(0, r.Replicas-len(counted))) * next
	return autoscale.Affordable(*v1.AutoscaleOf(r.Owner).MaxMonthlyCost, r.Replicas, total/float64(max(1, r.Replicas, len(counted))), next)
}
