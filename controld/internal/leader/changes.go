package leader

import (
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// index finds machines, by uid, from what Linode calls their instances.
type index struct {
	byID    map[int]string
	byLabel map[string]string
	silent  map[string]bool
	// pending counts each set's machines that have no instance.
	pending map[string]int
}

func newIndex() index {
	return index{byID: map[int]string{}, byLabel: map[string]string{}, silent: map[string]bool{}, pending: map[string]int{}}
}

// absorb wakes whatever the draft's new writes touch, and nothing else.
func (c *Core) absorb() {
	for ; c.cursor < len(c.d.Changes()); c.cursor++ {
		switch change := c.d.Changes()[c.cursor]; record := change.Record().(type) {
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
		case *v1.ConfigRun:
			if change.Old == nil {
				c.others.push(subject{ofRun, record.Name})
			}
		case *state.Group:
			c.others.push(subject{ofGroup, record.Name})
			c.wake(ofFleet(record.Fleet))
		case *state.Cluster:
			c.clusterChanged(change.Old.(*state.Cluster), record)
		}
	}
}

func (c *Core) machineChanged(old, updated *v1.Machine) {
	before, m := c.world.Census, updated
	if updated != nil {
		c.enter(updated)
	} else {
		m = old
	}
	uid := string(m.UID)
	if old != nil {
		c.leave(old, updated == nil)
		if updated != nil && old.Status.Agent == nil && m.Status.Agent != nil && c.world.Seen[uid].HeardAt.IsZero() {
			c.world.Seen[uid].HeardAt = c.world.Now // Enrolling is the agent's first word.
		}
	}
	// A call planned from the old record must not go out.
	c.scheduler.drop(subject{ofMachine, uid})
	c.machines.push(subject{ofMachine, uid})
	c.wake(ofFleet(state.FleetOf(m)))
	if before != c.world.Census {
		c.wakeAll(&c.watchful)
		c.wakeAll(&c.openRuns)
	}
}

func (c *Core) enter(m *v1.Machine) {
	uid, instance := string(m.UID), &m.Status.Instance
	c.world.Add(m, 1)
	if c.world.Seen[uid] == nil {
		c.world.Seen[uid] = &plan.Seen{}
	}
	c.index.byLabel[instance.Label], c.index.silent[uid] = uid, lifecycle.Silent(m)
	if instance.ID == 0 {
		c.index.pending[m.Labels[v1.LabelSet]]++
	} else {
		c.index.byID[instance.ID] = uid
	}
}

func (c *Core) leave(m *v1.Machine, forGood bool) {
	c.world.Add(m, -1)
	if set := m.Labels[v1.LabelSet]; m.Status.Instance.ID == 0 {
		if c.index.pending[set]--; c.index.pending[set] == 0 {
			// A refusal is news about the machines that met it, not about later ones.
			delete(c.index.pending, set)
			delete(c.world.Refusals, set)
		}
	}
	if forGood {
		delete(c.world.Seen, string(m.UID))
		delete(c.index.silent, string(m.UID))
		delete(c.index.byLabel, m.Status.Instance.Label)
		delete(c.index.byID, m.Status.Instance.ID)
	}
}

func (c *Core) ownerChanged(ref v1.Ref, old, updated v1.Owner) {
	if updated == nil {
		delete(c.world.BrakeLifted, ref)
		return
	}
	braked := func(o v1.Owner) bool {
		return o != nil && lifecycle.IsTrue(o.OwnerStatus().Conditions, v1.ConditionReplacementStopped)
	}
	edited := old == nil || old.GetGeneration() != updated.GetGeneration()
	if !edited && braked(old) == braked(updated) {
		return
	}
	if braked(old) && !braked(updated) {
		c.world.BrakeLifted[ref] = c.world.Now
	}
	c.others.push(ofFleet(ref))
	for _, m := range state.Machines.InFleet(c.d, ref) {
		if m.Status.ReadySince != nil {
			continue
		}
		c.machines.push(subject{ofMachine, string(m.UID)})
		if refusal, ok := c.world.Refusals[m.Labels[v1.LabelSet]]; ok && edited { // The edit may be the cure.
			c.world.Refusals[m.Labels[v1.LabelSet]] = plan.Trouble{Err: refusal.Err}
		}
	}
}

func (c *Core) clusterChanged(old, updated *state.Cluster) {
	c.clusterChangedAt = c.world.Now
	c.others.push(subject{kind: ofGossip})
	if old.Frozen == updated.Frozen {
		return
	}
	c.world.Since = c.world.Now
	c.listSoon()
	c.wakeMachines(func(*v1.Machine) bool { return true })
	c.wakeFleets()
	for _, group := range state.Groups.List(c.d) {
		c.others.push(subject{ofGroup, group.Name})
	}
}

func (c *Core) wakeMachines(matches func(*v1.Machine) bool) {
	for _, m := range state.Machines.List(c.d) {
		if matches(m) {
			c.observed(string(m.UID))
		}
	}
}

func (c *Core) wakeFleets() {
	for _, owner := range state.Fleets(c.d) {
		c.wake(ofFleet(v1.RefOf(owner)))
	}
}
