package preview

import (
	"fmt"
	"math"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/linode/preflight"
	"github.com/skein-fleet/skein/controld/internal/model/price"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/autoscale"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/share"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/slot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Cost is the one price of a fleet: its instances and its slots. It is nil if the catalog, which may be nil, lacks a price.
func Cost(r state.Reader, ref v1.Ref, catalog *cloud.Catalog) *v1.Cost {
	return costOf(ref, state.Machines.InFleet(r, ref), slotsOf(r, ref), catalog)
}

func costOf(ref v1.Ref, machines []*v1.Machine, slots []*v1.Slot, catalog *cloud.Catalog) *v1.Cost {
	if catalog == nil {
		return nil
	}
	cost := v1.Cost{Ref: ref}
	for _, m := range machines {
		if m.Status.Instance.ID == 0 || m.Status.Instance.Gone {
			continue
		}
		each, ok := price.Machine(catalog, m)
		if !ok {
			return nil
		}
		cost.Monthly += each
	}
	for _, s := range slots {
		gigabytes, addresses := slot.Owns(s)
		each := catalog.Prices.Monthly(s.Spec.Region, gigabytes, addresses)
		if each == nil {
			return nil
		}
		cost.Slots += *each
	}
	cost.Monthly, cost.Slots = cents(cost.Monthly+cost.Slots), cents(cost.Slots)
	return &cost
}

func monthly(cost *v1.Cost) *float64 {
	if cost == nil {
		return nil
	}
	return &cost.Monthly
}

// costBefore includes the retained slots that the write has the fleet take over, since those are billed already.
func (w Write) costBefore(ref v1.Ref, catalog *cloud.Catalog) *float64 {
	return monthly(costOf(ref, state.Machines.InFleet(w.Before, ref), w.slotsBefore(ref), catalog))
}

func (c *Course) cost(ref v1.Ref, catalog *cloud.Catalog) *float64 {
	return monthly(costOf(ref, c.machines, slotsOf(c.end, ref), catalog))
}

func cents(dollars float64) float64 { return math.Round(dollars*100) / 100 }

// sum is nil if either is.
func sum(a, b *float64) *float64 {
	if a == nil || b == nil {
		return nil
	}
	return new(cents(*a + *b))
}

// NoteAccount adds to a plan what its manifests do not show. Catalog may be nil.
func NoteAccount(plan *v1.Plan, after state.Reader, catalog *cloud.Catalog, account cloud.Account) {
	for i := range plan.Owners {
		p := &plan.Owners[i]
		note := func(text string) {
			if text != "" && !slices.Contains(p.Notes, text) {
				p.Notes = append(p.Notes, text)
			}
		}
		for _, target := range admit.Targets(after, p.Ref) {
			v := target.Value()
			if p.Create+len(p.Replace) > 0 || p.Resumed != nil && p.Resumed.Create+len(p.Resumed.Replace) > 0 {
				note(preflight.DefaultFirewall(v, account))
			}
			if p.MonthlyCostAfter == nil {
				continue
			}
			if charge := catalog.Types[v.Type].Instance.At(v.Region); charge.Uncapped() {
				note(fmt.Sprintf("%s has only an hourly price, so its monthly cost is an estimate: %d hours at $%g, with no cap", v.Type, cloud.HoursInMonth, charge.Hourly))
			}
			if catalog.ForcedBackups && !revision.IsSet(v.BackupsEnabled) {
				note("the cost includes backups, which the account adds to every instance")
			}
		}
	}
}

// addAutoscale adds how far the size and the cost may move.
func addAutoscale(p *v1.OwnerPlan, after state.Reader, future []*v1.Machine, catalog *cloud.Catalog) {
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
	return new(cents(total))
}
