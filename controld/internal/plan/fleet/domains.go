package fleet

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (f *fleetPlan) before(d *domain) v1.DomainStatus {
	if i := slices.IndexFunc(f.status.Domains, func(s v1.DomainStatus) bool { return s.Name == d.name }); i >= 0 {
		return f.status.Domains[i]
	}
	return v1.DomainStatus{}
}

// apportion shares n machines by weight. What rounding leaves over goes to the
// largest remainders, and among equals to whoever had more, so that reordering
// the domains moves nothing.
func (f *fleetPlan) apportion(n int, among []*domain) map[*domain]int {
	weight := func(d *domain) int {
		if pool, ok := f.owner.(*v1.MachinePool); ok {
			return int(cmp.Or(pool.Spec.Weights[d.name], 1))
		}
		return 1
	}
	total := 0
	for _, d := range among {
		total += weight(d)
	}
	shares, left := map[*domain]int{}, n
	for _, d := range among {
		shares[d] = n * weight(d) / total
		left -= shares[d]
	}
	among = slices.Clone(among)
	slices.SortStableFunc(among, func(a, b *domain) int {
		return cmp.Or(cmp.Compare(n*weight(b)%total, n*weight(a)%total), cmp.Compare(f.before(b).Wanted, f.before(a).Wanted))
	})
	for _, d := range among[:left] {
		shares[d]++
	}
	return shares
}

func (f *fleetPlan) listed() []*domain {
	return slices.DeleteFunc(slices.Clone(f.domains), func(d *domain) bool { return !d.listed })
}

// divide sets how many machines each domain should hold.
func (f *fleetPlan) divide() {
	listed := f.listed()
	shares := f.apportion(f.replicas, listed)
	var open []*domain
	displaced := 0
	for _, d := range listed {
		d.share, d.want = shares[d], shares[d]
		if d.spill != nil && int(d.spill.Limit) < d.share {
			d.want = int(d.spill.Limit)
			displaced += d.share - d.want
		} else if d.spill == nil {
			open = append(open, d)
		}
	}
	if len(open) == 0 { // Nowhere to go: each region keeps asking for its own share.
		for _, d := range listed {
			d.want = d.share
		}
		return
	}
	for d, extra := range f.apportion(displaced, open) {
		d.want += extra
	}
	for _, d := range listed {
		if d.want < d.share {
			f.Trouble(reason.SpilledOver, fmt.Sprintf("%s has no capacity, so %s of its %d run elsewhere: %s", d.name, explain.Count(d.share-d.want, "machine"), d.share, d.spill.Message),
				"the region has capacity again; machines then move back one at a time")
		}
	}
}

// spillOver limits a region that is out of capacity to the machines that it
// has, and lifts the limit one machine at a time.
func (f *fleetPlan) spillOver() {
	listed := f.listed()
	if len(listed) == 1 {
		listed[0].spill = nil
		return
	}
	for _, d := range listed {
		elsewhere := slices.ContainsFunc(listed, func(other *domain) bool { return other != d && other.spill == nil })
		if refusal := f.withdrawRefused(d, elsewhere); refusal != nil {
			f.limit(d, refusal)
		} else if d.spill != nil {
			f.relax(d)
		}
	}
}

// withdrawRefused returns the refusal if the region is turning machines away,
// and withdraws those that certainly do not exist.
func (f *fleetPlan) withdrawRefused(d *domain, elsewhere bool) (refusal *cloud.Error) {
	for _, m := range d.members {
		if m.Status.Instance.ID != 0 || !m.active() {
			continue
		}
		err := f.Refusals[m.Labels[v1.LabelSet]].Err
		if err == nil || err.Fault != cloud.NoCapacity {
			continue
		}
		refusal = err
		// A create with an unknown outcome stays put until searches have found
		// nothing for as long as a start may take.
		seen := f.SeenOf(m.Machine)
		settledAt := seen.UnsettledAt.Add(f.spec.Health.StartupTimeout.Std())
		if elsewhere && !seen.Busy && !m.pinned() && (seen.UnsettledAt.IsZero() || seen.SoughtAt.After(settledAt)) && f.hasRoom() {
			f.remove(m, "SpillOver", d.name+" has no capacity")
		}
	}
	return refusal
}

func (f *fleetPlan) limit(d *domain, refusal *cloud.Error) {
	spill := v1.Spill{Since: metav1.NewMicroTime(f.Now), Message: refusal.Reason}
	if d.spill == nil {
		f.Warn(f.owner, "SpillOver", "%s has no capacity: %s", d.name, refusal.Reason)
	} else {
		spill.Since, spill.RetryAt = d.spill.Since, d.spill.RetryAt
	}
	spill.Limit = int32(count(d.members, func(m *member) bool { return m.active() && (!m.outdated || !f.rolls()) }))
	if !spill.RetryAt.After(f.Now) {
		pause := f.Inventory
		if f.budget.Surge == 0 { // Without surge each try costs a working machine, so tries grow rare.
			pause = min(30*pause, max(pause, f.Now.Sub(spill.Since.Time)))
		}
		spill.RetryAt = metav1.NewMicroTime(f.Now.Add(pause))
	}
	d.spill = &spill
	f.WakeBy(spill.RetryAt.Time)
}

func (f *fleetPlan) relax(d *domain) {
	limit, share := int(d.spill.Limit), int(f.before(d).Share)
	holds := count(d.members, func(m *member) bool { return m.active() && m.started() })
	switch {
	case holds < min(limit, share):
	case limit >= share:
		d.spill = nil
		f.Note(f.owner, "SpillEnded", "%s holds its share again", d.name)
	case count(f.members, (*member).active) <= f.replicas && f.Passed(f.Now, d.spill.RetryAt.Time):
		d.spill = new(*d.spill)
		d.spill.Limit++
	}
}
