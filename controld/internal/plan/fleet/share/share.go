// Package share decides how many machines each of a pool's regions holds.
package share

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Shares are a region's machines by its weight, and after spill-over.
type Shares struct{ Share, Want int }

// Divide returns the shares of the listed domains.
func Divide(r *roster.Roster) (shares map[*roster.Domain]Shares, notes plan.Notes) {
	listed := r.Listed()
	byWeight := apportion(r, r.Replicas-r.Spare, listed)
	open := slices.DeleteFunc(r.Listed(), func(d *roster.Domain) bool { return d.Spill != nil })
	want, displaced := maps.Clone(byWeight), 0
	for _, d := range listed {
		// With nowhere to go, each region keeps asking for its own share.
		if d.Spill != nil && len(open) > 0 {
			want[d] = min(byWeight[d], int(d.Spill.Limit))
			displaced += byWeight[d] - want[d]
		}
	}
	extra := apportion(r, displaced, open)
	shares = map[*roster.Domain]Shares{}
	for _, d := range listed {
		shares[d] = Shares{byWeight[d], want[d] + extra[d]}
		if elsewhere := byWeight[d] - want[d]; elsewhere > 0 {
			why, until := cause(d.Name, d.Spill)
			notes.Trouble(reason.SpilledOver, fmt.Sprintf("%s, so %s of its %d run elsewhere: %s", why, reason.Count(elsewhere, "machine"), byWeight[d], d.Spill.Message), until)
		}
	}
	keepSpare(r, shares, open)
	return shares, notes
}

// keepSpare leaves an autoscaled fleet's spare machines where they are, since each goes at the end of its own paid hour.
func keepSpare(r *roster.Roster, shares map[*roster.Domain]Shares, open []*roster.Domain) {
	for range r.Spare {
		able := slices.DeleteFunc(r.Listed(), func(d *roster.Domain) bool {
			return d.Spill != nil && len(open) > 0 && shares[d].Want >= int(d.Spill.Limit)
		})
		above := func(d *roster.Domain) int { return int(r.Stored(d).Wanted) - shares[d].Want }
		d := slices.MaxFunc(able, func(a, b *roster.Domain) int { return cmp.Compare(above(a), above(b)) })
		shares[d] = Shares{shares[d].Share, shares[d].Want + 1}
	}
}

// apportion shares n machines by weight. What rounding leaves over goes to the
// largest remainders, and among equals to whoever had more, so that reordering
// the domains moves nothing.
func apportion(r *roster.Roster, n int, among []*roster.Domain) map[*roster.Domain]int {
	weight := func(d *roster.Domain) int {
		if pool, ok := r.Owner.(*v1.MachinePool); ok {
			return int(cmp.Or(pool.Spec.Weights[d.Name], 1))
		}
		return 1
	}
	total := 0
	for _, d := range among {
		total += weight(d)
	}
	shares, left := map[*roster.Domain]int{}, n
	for _, d := range among {
		shares[d] = n * weight(d) / total
		left -= shares[d]
	}
	among = slices.Clone(among)
	slices.SortStableFunc(among, func(a, b *roster.Domain) int {
		return cmp.Or(cmp.Compare(n*weight(b)%total, n*weight(a)%total), cmp.Compare(r.Stored(b).Wanted, r.Stored(a).Wanted))
	})
	for _, d := range among[:left] {
		shares[d]++
	}
	return shares
}
