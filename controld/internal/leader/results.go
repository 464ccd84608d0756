package leader

import (
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/cluster/inventory"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// A pause that the rate limit forces is worth telling of if it is this long:
// after a 429, or while calls are merely paced.
const (
	longRefusal = 3 * time.Second
	longPause   = 30 * time.Second
)

func (c *Core) dispatch() ([]Job, plan.Next) {
	cluster := state.ClusterOf(c.d)
	halted := cluster.Frozen != "" || c.rewind.HoldsCalls(c.world.Now)
	jobs, next := c.scheduler.dispatch(c.world.Now, func(job *Job, out int) (bool, time.Time) {
		switch {
		case halted && job.Call.Op.Writes() && job.Ticket == 0:
			return false, time.Time{}
		case job.request.Paced != nil:
			return job.request.Paced(c.world, &job.request, out)
		}
		return true, time.Time{}
	})
	for i := range jobs {
		if jobs[i].Call.Op != cloud.OpList { // A listing is how another token is judged.
			jobs[i].Call.Account = cluster.Account
		}
		if seen := c.world.Seen[jobs[i].UID]; seen != nil {
			seen.Busy = true
		}
	}
	if throttle := c.scheduler.throttle(c.world.Now); throttle != c.world.Throttle {
		c.world.Throttle = throttle
		c.wakeFleets()
	}
	next.WakeBy(c.world.Throttle.Until)
	return jobs, next
}

// done returns a call's result to the planner that asked.
func (c *Core) done(e Done) {
	r := e.Result
	job, outdated := c.scheduler.finish(e.ID, r, c.world.Now)
	if job == nil {
		return
	}
	c.checkAccount(job, r)
	if job.Call.Op == cloud.OpList && job.request.For.Kind == plan.OfInventory {
		c.rewind.Listed(c.d, c.world, job.Call, r)
	}
	asker, seen := job.request.For, c.world.Seen[job.UID]
	if seen != nil {
		seen.Busy = false
	}
	switch {
	case job.UID != "" && seen == nil: // Its machine is gone.
	case r.Is(cloud.RateLimited) && job.UID == "" && outdated && job.Call.Op.Writes(): // It may no longer be wanted.
		c.wake(asker)
		return
	case r.Is(cloud.RateLimited) && job.UID == "" && job.Ticket == 0:
		c.scheduler.want(job)
		return
	case !r.Is(cloud.RateLimited) && job.request.Answered != nil:
		c.follow(asker, c.safely(asker, func() plan.Next {
			return job.request.Answered(c.d, c.world, plan.Answer{Request: &job.request, Result: r, AskedAt: job.askedAt})
		}))
	}
	if seen != nil {
		c.notify(asker)
	}
	c.answered(asker)
}

// checkAccount learns whose token it is from the first answer of a new cluster,
// and has a listing judge any other.
func (c *Core) checkAccount(job *Job, r cloud.Result) {
	unknown := state.ClusterOf(c.d).Account == 0 && len(c.world.ByID) == 0
	if unknown && r.Account != 0 && r.Err == nil && job.Call.Op != cloud.OpList {
		cluster := new(*state.ClusterOf(c.d))
		cluster.Account = r.Account
		state.Clusters.Put(c.d, cluster)
	}
	if r.Is(cloud.WrongAccount) && c.world.LinodeErr == nil {
		c.wake(inventory.Soon)
	}
}
