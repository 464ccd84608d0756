// Package placement decides about the placement groups that keep a fleet's
// instances on different hosts.
package placement

import (
	"cmp"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/resource"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// again, before a group's label, is the subject that has it read again.
const again = "again "

// Planner makes or removes each group at Linode, to match its record.
func Planner() plan.Planner {
	memories := map[string]*resource.Memory[cloud.Group]{}
	return plan.Planner{
		Kind: plan.OfGroup,
		All:  state.Groups.Names,
		Concerns: func(c state.Change) []plan.Subject {
			if g, ok := c.Record().(*state.Group); ok {
				return []plan.Subject{{Kind: plan.OfGroup, Name: g.Name}, plan.FleetSubject(g.Fleet)}
			}
			return nil
		},
		Plan: func(d *state.Draft, w *plan.World, name string) plan.Next {
			name, doubted := strings.CutPrefix(name, again)
			stored := state.Groups.Get(d, name)
			if stored == nil {
				delete(memories, name)
				delete(w.GroupWaits, name)
				return plan.Next{}
			}
			if memories[name] == nil && (doubted || stored.ID == 0 || stored.Asked || stored.Deleting) { // A settled group costs no call.
				memories[name] = resource.NewMemory[cloud.Group](stored.Asked, w.Now)
			}
			switch {
			case memories[name] == nil:
				return plan.Next{}
			case doubted:
				return plan.Next{Wake: []plan.Subject{{Kind: plan.OfGroup, Name: name}}}
			}
			next, settled := keep(d, w, stored, memories[name])
			if settled {
				delete(memories, name)
			}
			return next
		},
	}
}

// Recheck follows a refused create, in case the machine's group is gone or has
// filled with instances that are not machines.
func Recheck(m *v1.Machine, refusal *cloud.Error) []plan.Subject {
	if name := m.Status.Instance.PlacementGroup; name != "" && (refusal.Fault == cloud.Invalid || refusal.Fault == cloud.NotFound) {
		return []plan.Subject{{Kind: plan.OfGroup, Name: again + name}}
	}
	return nil
}

func keep(d *state.Draft, w *plan.World, stored *state.Group, memory *resource.Memory[cloud.Group]) (next plan.Next, settled bool) {
	g, spec := new(*stored), cloud.Group{Label: stored.Name, Region: stored.Region}
	p := &resource.Pass{World: w, Cluster: state.ClusterOf(d), Owner: "placement group " + g.Name, Unsettled: reason.PlacementGroup}
	t := &resource.Thing[cloud.Group]{
		In: p, Memory: memory, What: "the group", Look: cloud.Call{Op: cloud.OpFindGroup, Group: spec}, Items: func(r cloud.Result) []cloud.Group { return r.Groups },
	}
	t.Keep(func() {
		found, exists := each.Find(t.Found, func(cloud.Group) bool { return true })
		switch {
		case g.Deleting && (exists || g.ID != 0 && t.Writes.At.IsZero()): // A search may not show a new one yet.
			t.Write("deleting", cloud.Call{Op: cloud.OpDeleteGroup, Group: cloud.Group{ID: cmp.Or(found.ID, g.ID)}}, leaveIfUsed)
		case g.Deleting:
			if t.Settled() {
				g = nil
			}
		case exists:
			p.Wake, settled = record(d, g, found), true
		case t.Quiet():
			g.Asked = t.Write("creating", cloud.Call{Op: cloud.OpCreateGroup, Group: spec}, nil) || g.Asked
		}
	})
	if g == nil {
		state.Groups.Delete(d, stored.Name)
	} else if *state.Fit(d, g) != *stored {
		state.Groups.Put(d, g)
	}
	if waits := slices.DeleteFunc(p.Waits, func(w v1.Wait) bool { return reason.Frozen.Is(w.Reason) }); !slices.Equal(waits, w.GroupWaits[stored.Name]) {
		w.GroupWaits[stored.Name], p.Wake = waits, append(p.Wake, plan.FleetSubject(stored.Fleet))
	}
	return p.Next, settled
}

// leaveIfUsed forgets a group that has members which are not machines, such as released instances.
func leaveIfUsed(d *state.Draft, a plan.Answer) {
	if a.Is(cloud.Invalid) {
		reason.WarnCluster(d, a.AskedAt, reason.PlacementGroupKept, "placement group %s is left in place: %s", a.For.Name, a.Err.Reason)
		state.Groups.Delete(d, a.For.Name)
	}
}

// record notes what Linode said of a group, and returns the machines that wait for it.
func record(r state.Reader, g *state.Group, found cloud.Group) (waiting []plan.Subject) {
	g.ID, g.Limit, g.Others, g.Asked = found.ID, max(1, found.Limit), found.Members, false
	for _, m := range state.Machines.InFleet(r, g.Fleet) {
		switch instance := &m.Status.Instance; {
		case instance.PlacementGroup != g.Name:
		case instance.ID != 0:
			g.Others = max(0, g.Others-1)
		default:
			waiting = append(waiting, plan.MachineSubject(m))
		}
	}
	return waiting
}
