// Package placement decides about the placement groups that keep a fleet's
// instances on different hosts. A group is stored before it is made.
package placement

import (
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Planner makes or removes each group at Linode, to match its record.
func Planner() plan.Planner {
	deletes := map[string]plan.Write{}
	return plan.Planner{
		Kind: plan.OfGroup,
		Plan: func(d *state.Draft, w *plan.World, name string) (next plan.Next) {
			switch g := state.Groups.Get(d, name); {
			case g == nil:
				delete(w.GroupErrs, name)
				delete(deletes, name)
			case state.ClusterOf(d).Frozen != "":
			case g.Deleting:
				// Only a 404 for the next delete shows that the last one worked.
				if next.Passed(w.Now, deletes[name].RepeatAt(name)) {
					return w.Retry(w.GroupErrs[name], request(cloud.OpDeleteGroup, g, func(d *state.Draft, w *plan.World, a plan.Answer) plan.Next {
						if a.Err == nil && deletes[name].At.IsZero() {
							deletes[name] = plan.Write{At: w.Now}
						} else if a.Err == nil {
							deletes[name] = deletes[name].Again(name, w.Now)
						}
						return answered(d, w, a)
					}))
				}
			case g.ID == 0:
				return w.Retry(w.GroupErrs[name], request(cloud.OpEnsureGroup, g, answered))
			}
			return next
		},
		All: state.Groups.Names,
		Concerns: func(c state.Change) []plan.Subject {
			if g, ok := c.Record().(*state.Group); ok {
				return []plan.Subject{{Kind: plan.OfGroup, Name: g.Name}, plan.FleetSubject(g.Fleet)}
			}
			return nil
		},
	}
}

func request(op cloud.Op, g *state.Group, answered func(*state.Draft, *plan.World, plan.Answer) plan.Next) plan.Request {
	return plan.Request{
		Call: cloud.Call{Op: op, Group: cloud.Group{ID: g.ID, Label: g.Name, Region: g.Region}},
		For:  plan.Subject{Kind: plan.OfGroup, Name: g.Name}, Answered: answered,
	}
}

// Recheck follows a refused create, in case the machine's group is gone or has
// filled with instances that are not machines.
func Recheck(r state.Reader, m *v1.Machine, refusal *cloud.Error) []plan.Request {
	g := state.Groups.Get(r, m.Status.Instance.PlacementGroup)
	if g == nil || refusal.Fault != cloud.Invalid && refusal.Fault != cloud.NotFound {
		return nil
	}
	return []plan.Request{request(cloud.OpEnsureGroup, g, answered)}
}

func answered(d *state.Draft, w *plan.World, a plan.Answer) (next plan.Next) {
	stored, deleting := state.Groups.Get(d, a.For.Name), a.Call.Op == cloud.OpDeleteGroup
	if stored == nil {
		return next
	}
	next.Wake = []plan.Subject{a.For, plan.FleetSubject(stored.Fleet)}
	switch {
	case deleting && a.Is(cloud.NotFound):
		state.Groups.Delete(d, stored.Name)
	case deleting && a.Is(cloud.Invalid):
		// It has members that are not machines, such as released instances.
		reason.WarnCluster(d, w.Now, reason.PlacementGroupKept, "placement group %s is left in place: %s", stored.Name, a.Err.Reason)
		state.Groups.Delete(d, stored.Name)
	case a.Err != nil:
		w.GroupErrs[stored.Name] = w.Failed(w.GroupErrs[stored.Name], a.Err)
	case deleting:
		delete(w.GroupErrs, stored.Name)
	default:
		delete(w.GroupErrs, stored.Name)
		next.Wake = append(next.Wake, record(d, stored, a.Group)...)
	}
	return next
}

// record stores what Linode has said of a group, and returns its machines.
func record(d *state.Draft, stored *state.Group, found cloud.Group) (seated []plan.Subject) {
	g := new(*stored)
	g.ID, g.Limit, g.Others = found.ID, max(1, found.Limit), found.Members
	for _, m := range state.Machines.InFleet(d, g.Fleet) {
		if instance := &m.Status.Instance; instance.PlacementGroup != g.Name {
			continue
		} else if instance.ID != 0 {
			g.Others = max(0, g.Others-1)
		}
		seated = append(seated, plan.MachineSubject(m))
	}
	if *g != *stored {
		state.Groups.Put(d, g)
	}
	return seated
}
