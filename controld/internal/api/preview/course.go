package preview

import (
	"maps"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Course is what becomes of one fleet's machines. Each list is sorted.
type Course struct {
	// Create counts machines made beyond those that replace others.
	Create                            int
	Replace, Delete, Release, InPlace []string
	Reboot, Upgrade                   []string
	Standby, Activate                 []string
	// Before, Peak and After count machines.
	Before, Peak, After int
	// DeletesFirst is true if the fleet goes short while a machine is replaced.
	DeletesFirst bool
	// Waits are those at which it stops.
	Waits []v1.Wait

	// end is the state that it ends in, and machines are its own there.
	end      state.Reader
	machines []*v1.Machine
	// expired are those of Replace that go for their age.
	expired []string
	// completes is true if its revision has completed in the end, and approved if its canary was passed on the way.
	standIn, completes, approved bool
}

// course compares the fleet in a later state with what it was. Machines that were
// on their way out already are not the write's doing.
func (p *projection) course(end state.Reader) Course {
	c := Course{Before: len(p.before), Peak: p.peak, Waits: p.waits, end: end, machines: state.Machines.InFleet(end, p.ref), standIn: p.needStandIn}
	c.After, c.approved = len(c.machines), p.approved
	if h := state.HistoryOf(end, p.ref); h != nil {
		c.completes = h.Current().Completed
	}
	for _, m := range c.machines {
		old := p.before[m.Name]
		if old == nil {
			if !lifecycle.StandIn(m) && !m.Status.Instance.Adopted {
				c.Create++
			}
			continue
		} else if old == m {
			continue
		}
		add := func(list *[]string, is bool) {
			if is {
				*list = append(*list, m.Name)
			}
		}
		add(&c.InPlace, orders.Revision(old) != orders.Revision(m) && (m.Status.Update == nil || m.Status.Update.Failed))
		add(&c.Reboot, p.chores[chore{v1.ChoreReboot, m.Name}])
		add(&c.Upgrade, p.chores[chore{v1.ChoreUpgrade, m.Name}])
		add(&c.Standby, lifecycle.InStandby(m) && !lifecycle.InStandby(old))
		add(&c.Activate, lifecycle.InStandby(old) && m.Status.ReadySince != nil)
	}
	for _, name := range slices.Sorted(maps.Keys(p.removed)) {
		old, how := p.before[name], p.removed[name].Status.Removal
		switch {
		case old == nil || how == nil:
		case how.Release && (old.Status.Removal == nil || !old.Status.Removal.Release):
			c.Release = append(c.Release, name)
		case old.Status.Removal != nil && old.Status.Removal.Force == how.Force, lifecycle.StandIn(old) && reason.Returned.Is(how.Reason):
		case !reason.ScaleDown.Is(how.Reason) && c.Create > 0:
			c.Create--
			if c.Replace = append(c.Replace, name); reason.Expired.Is(how.Reason) {
				c.expired = append(c.expired, name)
			}
		default:
			c.Delete = append(c.Delete, name)
		}
	}
	c.DeletesFirst = p.short && len(c.Replace) > 0
	return c
}

// deletes names every machine whose instance goes.
func (c *Course) deletes() []string {
	return slices.Sorted(slices.Values(slices.Concat(c.Replace, c.Delete)))
}

// size counts all that happens to machines.
func (c *Course) size() int {
	n := c.Create
	for _, list := range [][]string{c.Replace, c.Delete, c.Release, c.InPlace, c.Reboot, c.Upgrade, c.Standby, c.Activate} {
		n += len(list)
	}
	return n
}

// makeup counts the machines that it ends with, by all that their price depends on.
func (c *Course) makeup() map[string]int {
	counts := map[string]int{}
	for _, m := range c.machines {
		counts[m.Type()+" in "+lifecycle.Provider(m).Region]++
	}
	return counts
}

// leaveOut drops the upkeep that no operator has ordered, and that comes with or without the write.
func (c *Course) leaveOut(anyway *Course, after state.Reader) {
	hastened := without(c.expired, anyway.expired)
	dueAnyway := without(c.expired, hastened)
	c.Replace, c.expired = without(c.Replace, dueAnyway), hastened
	unordered := func(names []string, chore v1.Chore) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return state.Machines.Get(after, name).Status.Upkeep.Pending(chore) })
	}
	c.Reboot = without(c.Reboot, unordered(anyway.Reboot, v1.ChoreReboot))
	c.Upgrade = without(c.Upgrade, unordered(anyway.Upgrade, v1.ChoreUpgrade))
}

// without returns the names that a sorted list lacks.
func without(names, sorted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return found
	})
}
