package placement

import (
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// Seating is where a fleet's new machines go.
type Seating struct {
	roster.Decision
	// Groups are those that are new, or retired.
	Groups []*state.Group
}

// Assign gives each new anti-affinity machine a seat in one of the fleet's
// groups, adds a group when all are full, and retires empty ones.
func Assign(r *roster.Roster, groups []*state.Group, clusterTag string) (s Seating) {
	seats := map[string]int{}
	free := func(g *state.Group) bool { return g.ID == 0 || seats[g.Name]+g.Others < g.Limit }
	for _, m := range r.Members {
		if m.Status.Instance.ID != 0 && m.Status.Instance.PlacementGroup != "" {
			seats[m.Status.Instance.PlacementGroup]++
		}
	}
	var unplaced roster.Members
	for _, m := range r.Members {
		if m.Status.Instance.ID != 0 || !revision.IsSet(lifecycle.Provider(m.Machine).AntiAffinity) {
			continue
		}
		i := slices.IndexFunc(groups, func(g *state.Group) bool { return g.Name == m.Status.Instance.PlacementGroup })
		if i >= 0 && (free(groups[i]) || !m.Active()) {
			seats[groups[i].Name]++
		} else if m.Active() {
			unplaced = append(unplaced, m)
		}
	}
	for _, m := range unplaced {
		region := m.Spec.FailureDomain
		i := slices.IndexFunc(groups, func(g *state.Group) bool { return g.Region == region && !g.Deleting && free(g) })
		if i < 0 {
			added := &state.Group{Key: state.Key{Name: clusterTag + "-" + names.Suffix(r.Rand) + names.Suffix(r.Rand)}, Fleet: r.Ref, Region: region}
			i, groups, s.Groups = len(groups), append(groups, added), append(s.Groups, added)
		}
		seats[groups[i].Name]++
		if groups[i].ID != 0 && s.HasRoom(r) { // Its size is known only once it exists.
			seated := new(*m.Machine)
			seated.Status.Instance.PlacementGroup = groups[i].Name
			s.Put(m, seated)
		}
	}
	for _, group := range groups {
		if waits := r.GroupWaits[group.Name]; len(waits) > 0 {
			s.Waits = append(s.Waits, waits...)
		} else if group.Deleting {
			s.Wait(reason.PlacementGroup, "placement group "+group.Name+" is being removed", "Linode has removed it")
		}
		if seats[group.Name] == 0 && !group.Deleting {
			retired := new(*group)
			retired.Deleting = true
			s.Groups = append(s.Groups, retired)
		}
	}
	return s
}
