package fleet

import (
	"slices"

	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/names"
	"github.com/skein-fleet/skein/controld/internal/reason"
	"github.com/skein-fleet/skein/controld/internal/revision"
	"github.com/skein-fleet/skein/controld/internal/state"
)

// place gives each new anti-affinity machine a seat in a placement group, adds
// a group when all are full, and retires empty ones. It returns how many remain.
func (f *fleetPlan) place() int {
	groups := state.Groups.InFleet(f.d, f.ref)
	seats := map[string]int{}
	free := func(g *state.Group) bool { return g.ID == 0 || seats[g.Name]+g.Others < g.Limit }
	for _, m := range f.members {
		if m.Status.Instance.ID != 0 {
			seats[m.Status.Instance.PlacementGroup]++
		}
	}
	var unplaced []*member
	for _, m := range f.members {
		if m.Status.Instance.ID != 0 || !revision.IsSet(lifecycle.Provider(m.Machine).AntiAffinity) {
			continue
		}
		if g := state.Groups.Get(f.d, m.Status.Instance.PlacementGroup); g != nil && (free(g) || !m.active()) {
			seats[g.Name]++
		} else if m.active() {
			unplaced = append(unplaced, m)
		}
	}
	for _, m := range unplaced {
		region := m.Spec.FailureDomain
		i := slices.IndexFunc(groups, func(g *state.Group) bool {
			return g.Region == region && !g.Deleting && free(g)
		})
		if i < 0 {
			label := state.ClusterOf(f.d).Tag() + "-" + names.Suffix(f.Rand) + names.Suffix(f.Rand)
			i, groups = len(groups), append(groups, &state.Group{Key: state.Key{Name: label}, Fleet: f.ref, Region: region})
			state.Groups.Put(f.d, groups[i])
		}
		group := groups[i]
		seats[group.Name]++
		if group.ID != 0 && f.hasRoom() { // Its size is known only once it exists.
			seated := new(*m.Machine)
			seated.Status.Instance.PlacementGroup = group.Name
			f.store(m, seated)
		}
	}
	for _, group := range groups {
		if err := f.GroupErrs[group.Name].Err; err != nil {
			f.CallFailed("placement group "+group.Name, err)
		} else if group.Deleting {
			f.Wait(reason.PlacementGroup, "placement group "+group.Name+" is being removed", "Linode has removed it")
		}
		if seats[group.Name] == 0 && !group.Deleting {
			retired := new(*group)
			retired.Deleting = true
			state.Groups.Put(f.d, retired)
		}
	}
	return len(groups)
}
