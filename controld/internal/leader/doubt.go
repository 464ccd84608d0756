package leader

import (
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
)

// Doubt has the term check the state against Linode and the agents before it
// acts. It must come before the first step.
func (c *Core) Doubt() { c.doubting = true }

// postponed sets a subject aside while the state is in doubt. The listing is part of the check.
func (c *Core) postponed(s plan.Subject) bool {
	if state.LevelOf(c.d) < level.Oldest { // It could not store the plans. The level's rise wakes everything.
		return true
	}
	if c.doubting && s.Kind != plan.OfInventory {
		c.held.push(s)
		return true
	}
	return false
}

// endDoubt wakes what was set aside if the check is over, and otherwise says when it will be.
func (c *Core) endDoubt() (next plan.Next) {
	holds, until := c.rewind.HoldsPlans(c.world.Now)
	if c.doubting = holds; holds {
		next.WakeBy(until)
		return next
	}
	c.rewind.Conclude(c.d, c.world)
	c.wakeAll(&c.held)
	return next
}

// warnOfOldServers says once why nothing is planned, unless the level rises as soon as the servers have greeted each other.
func (c *Core) warnOfOldServers() {
	if !c.warned && state.LevelOf(c.d) < level.Oldest && c.world.Now.Sub(c.world.TermStart) >= c.world.Silence() {
		c.warned = true
		reason.WarnCluster(c.d, c.world.Now, reason.ServersTooOld, "no machine is created, changed or removed until every server is running and upgraded; see `skein cluster status`")
	}
}
