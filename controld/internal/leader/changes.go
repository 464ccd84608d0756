package leader

import (
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// index is what the leader keeps of the machines' records, to save reading them all.
type index struct {
	silent map[string]bool
	// pending counts each set's machines that have no instance.
	pending map[string]int
}

func newIndex() index { return index{silent: map[string]bool{}, pending: map[string]int{}} }

// absorb wakes whatever the draft's new writes touch, and nothing else.
func (c *Core) absorb() {
	for ; c.cursor < len(c.d.Changes()); c.cursor++ {
		change := c.d.Changes()[c.cursor]
		switch record := change.Record().(type) {
		case *v1.Machine:
			old, _ := change.Old.(*v1.Machine)
			updated, _ := change.New.(*v1.Machine)
			c.machineChanged(old, updated)
		case v1.Owner:
			if len(record.GetOwnerReferences()) == 0 {
				old, _ := change.Old.(v1.Owner)
				updated, _ := change.New.(v1.Owner)
				c.ownerChanged(v1.RefOf(record), old, updated)
			}
		case *state.Cluster:
			c.clusterChanged(change.Old.(*state.Cluster), record)
		}
		for _, p := range c.planners {
			if p.Concerns != nil {
				for _, s := range p.Concerns(change) {
					c.wake(s)
				}
			}
		}
	}
}

func (c *Core) machineChanged(old, updated *v1.Machine) {
	before, served, m := c.world.Census, len(c.world.Serving), updated
	if updated != nil {
		c.enter(updated)
	} else {
		m = old
	}
	gained := len(c.world.Serving)
	uid := string(m.UID)
	if old != nil {
		c.leave(old, updated == nil)
		if updated != nil && old.Status.Agent == nil && m.Status.Agent != nil && c.world.Seen[uid].HeardAt.IsZero() {
			c.world.Seen[uid].HeardAt = c.world.Now // Enrolling is the agent's first word.
		}
	}
	if old != nil && updated != nil && old.Generation != updated.Generation && c.world.Seen[uid].FailedOp == cloud.OpAddNode {
		c.world.Seen[uid].Trouble = plan.Trouble{} // The edit may be the cure.
	}
	// A call planned from the old record must not go out.
	c.scheduler.drop(plan.MachineSubject(m))
	c.machines.push(plan.MachineSubject(m))
	if ref := plan.FleetSubject(state.FleetOf(m)); old == nil || updated == nil || lifecycle.StandingOf(old) != lifecycle.StandingOf(updated) {
		c.wake(ref)
	} else {
		c.wakeAfter(ref, summaryRests)
	}
	if before != c.world.Census {
		c.wakeAll(&c.watchful)
	}
	if old != nil && (gained != served || gained != len(c.world.Serving)) {
		c.wakeUnreadyNodes()
	}
}

// wakeUnreadyNodes follows a port's gain of its first Ready machine, or the loss of its last.
func (c *Core) wakeUnreadyNodes() {
	for m := range state.Machines.All(c.d) {
		if m.Status.ReadySince == nil && len(m.Status.Nodes) > 0 {
			c.machines.push(plan.MachineSubject(m))
		}
	}
}

func (c *Core) enter(m *v1.Machine) {
	uid, instance := string(m.UID), &m.Status.Instance
	c.world.Count(m, 1)
	c.world.CountServing(m, 1)
	if c.world.Seen[uid] == nil {
		c.world.Seen[uid] = &plan.Seen{}
	}
	c.world.ByLabel[instance.Label], c.index.silent[uid] = uid, lifecycle.Silent(m)
	if instance.ID == 0 {
		c.index.pending[m.Labels[v1.LabelSet]]++
	} else {
		c.world.ByID[instance.ID] = uid
	}
}

func (c *Core) leave(m *v1.Machine, forGood bool) {
	c.world.Count(m, -1)
	c.world.CountServing(m, -1)
	if set := m.Labels[v1.LabelSet]; m.Status.Instance.ID == 0 {
		if c.index.pending[set]--; c.index.pending[set] == 0 {
			// A refusal is news about the machines that met it, not about later ones.
			delete(c.index.pending, set)
			delete(c.world.Refusals, set)
			delete(c.world.SoldOut, set)
		}
	}
	if forGood {
		delete(c.world.Seen, string(m.UID))
		delete(c.waiters, plan.Subject{Kind: plan.OfAgent, Name: string(m.UID)})
		delete(c.index.silent, string(m.UID))
		delete(c.world.ByLabel, m.Status.Instance.Label)
		delete(c.world.ByID, m.Status.Instance.ID)
	}
}

func (c *Core) ownerChanged(ref v1.Ref, old, updated v1.Owner) {
	if updated == nil {
		delete(c.world.BrakeLifted, ref)
		return
	}
	braked := func(o v1.Owner) bool {
		return o != nil && lifecycle.ReplacementStopped(o)
	}
	edited := old == nil || old.GetGeneration() != updated.GetGeneration()
	if !edited && braked(old) == braked(updated) {
		return
	}
	if braked(old) && !braked(updated) {
		c.world.BrakeLifted[ref] = c.world.Now
	}
	c.others.push(plan.FleetSubject(ref))
	for _, m := range state.Machines.InFleet(c.d, ref) {
		if m.Status.ReadySince != nil {
			continue
		}
		c.machines.push(plan.MachineSubject(m))
		if refusal, ok := c.world.Refusals[m.Labels[v1.LabelSet]]; ok && edited { // The edit may be the cure.
			c.world.Refusals[m.Labels[v1.LabelSet]] = plan.Trouble{Err: refusal.Err}
		}
	}
}

func (c *Core) clusterChanged(old, updated *state.Cluster) {
	if old.Frozen != updated.Frozen {
		if old.Frozen == "" {
			c.inheritWaits()
		} else {
			c.world.TermStart = c.world.Now
		}
	} else if old.Level == updated.Level {
		return
	}
	c.wakeEverything()
	for _, m := range state.Machines.List(c.d) {
		c.wake(plan.MachineSubject(m))
	}
}
