package leader

import (
	"time"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// confirmQueue holds the calls that confirm a delete. No set can have its name.
const confirmQueue = "/confirm"

// confirm learns how long deleted instances stay visible, one call at a time,
// so that the others need only one look each.
type confirm struct{ learnt bool }

const (
	minLinger = 200 * time.Millisecond
	maxLinger = 30 * time.Second
)

func (c *Core) dispatch() ([]Job, plan.Next) {
	now, cluster := c.world.Now, state.ClusterOf(c.d)
	jobs, next := c.scheduler.dispatch(now, func(job *Job, out int) (bool, time.Time) {
		refusal, refused := c.world.Refusals[job.queue]
		switch {
		case cluster.Frozen != "" && job.Call.Op.Writes() && job.Ticket == 0:
			return false, time.Time{}
		case job.queue == confirmQueue:
			return after(now, c.world.Seen[job.UID].DeletedAt.Add(c.world.Linger), c.confirm.learnt || out == 0)
		case refused && job.Call.Op == cloud.OpCreate: // One machine asks for its whole set.
			return after(now, refusal.RetryAt, out == 0)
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
	return jobs, next
}

func after(now, at time.Time, otherwise bool) (bool, time.Time) {
	if now.Before(at) {
		return false, at
	}
	return otherwise, time.Time{}
}

// failed returns the trouble after one more failure. The wait doubles, with
// jitter, up to half a minute.
func (c *Core) failed(last plan.Trouble, err *cloud.Error) plan.Trouble {
	wait := min(c.world.Heartbeat/2, time.Second) << min(last.Count, 10)
	wait = min(wait, max(c.world.Inventory/2, c.world.Heartbeat), 30*time.Second)
	wait -= time.Duration(c.world.Rand.Int64N(int64(wait/4) + 1))
	return plan.Trouble{Err: err, Count: last.Count + 1, RetryAt: c.world.Now.Add(wait)}
}

func (c *Core) done(e Done) {
	job, r := c.scheduler.finish(e.ID, e.Result, c.world.Now), e.Result
	if job == nil {
		return
	}
	if cluster := new(*state.ClusterOf(c.d)); cluster.Account == 0 && r.Account != 0 && r.Err == nil && job.Call.Op != cloud.OpList && len(c.index.byID) == 0 {
		cluster.Account = r.Account
		state.Clusters.Put(c.d, cluster)
	}
	if r.Is(cloud.WrongAccount) && c.world.LinodeErr == nil {
		c.listSoon()
	}
	if seen := c.world.Seen[job.UID]; seen != nil {
		seen.Busy = false
		if !r.Is(cloud.RateLimited) {
			c.machineDone(job, r, seen)
		}
		c.observed(job.UID)
		return
	}
	if r.Is(cloud.RateLimited) && job.Ticket == 0 && job.UID == "" {
		c.scheduler.want(job)
		return
	}
	switch job.key.kind {
	case ofInventory:
		c.pageDone(job, r)
	case ofMaintenance:
		c.maintenanceDone(job, r)
	case ofLate:
		c.lateDone(job, r)
	case ofNodes:
		c.nodesDone(job, r)
	case ofGroup:
		c.groupDone(job, r)
	}
}

func (c *Core) machineDone(job *Job, r cloud.Result, seen *plan.Seen) {
	op := job.Call.Op
	switch {
	case op == cloud.OpCreate:
		c.createDone(job, r, seen)
		return
	case op == cloud.OpAddNode || op == cloud.OpSetNodeMode || op == cloud.OpRemoveNode:
		c.nodeDone(job, r)
	case r.Is(cloud.NotFound) && op != cloud.OpFind:
		seen.Gone, r.Err = true, nil
		if job.queue == confirmQueue {
			c.confirm.learnt, c.world.Linger = true, c.world.Linger*49/50
		}
	case r.Err != nil:
	case op == cloud.OpFind:
		c.findDone(job, r, seen)
		return
	case op == cloud.OpDelete:
		seen.DeletedAt = c.world.Now
	case op == cloud.OpRetag:
		c.saw(seen, r.Instance, c.world.Now)
	default:
		c.saw(seen, r.Instance, job.askedAt)
		if job.queue == confirmQueue {
			c.confirm.learnt = false
			c.world.Linger = min(maxLinger, max(minLinger, c.world.Linger, c.world.Now.Sub(seen.DeletedAt)*3/2))
		}
	}
	if r.Err != nil {
		seen.Trouble, seen.FailedOp = c.failed(seen.Trouble, r.Err), op
	} else {
		seen.Trouble = plan.Trouble{}
	}
}

// saw records an instance, unless a later question has already been answered.
func (c *Core) saw(seen *plan.Seen, instance cloud.Instance, askedAt time.Time) {
	seen.Unlisted = false
	if askedAt.Before(seen.InstanceAt) {
		return
	}
	if seen.Instance == nil && (seen.FailedOp == cloud.OpCreate || seen.FailedOp == cloud.OpFind) {
		seen.Trouble = plan.Trouble{}
	}
	seen.Instance, seen.InstanceAt = &instance, askedAt
	if cloud.InTransition(instance.Status) {
		seen.ExcusedAt = c.world.Now
	}
}

func (c *Core) createDone(job *Job, r cloud.Result, seen *plan.Seen) {
	before := c.world.Refusals[job.queue]
	switch {
	case r.Err == nil:
		if seen.Instance == nil { // A listing may have found it first.
			c.saw(seen, r.Instance, job.askedAt)
		}
		delete(c.world.Refusals, job.queue)
	case seen.Instance != nil:
	case r.Err.Refused():
		if !before.RetryAt.After(c.world.Now) { // Calls that were out together fail as one.
			c.world.Refusals[job.queue] = c.failed(before, r.Err)
		}
		seen.Trouble = plan.Trouble{}
		if !seen.UnsettledAt.IsZero() { // An earlier try may still land, so keep looking.
			seen.SoughtAt = time.Time{}
		}
		c.recheckGroup(job)
	default:
		seen.UnsettledAt, seen.SoughtAt = c.world.Now, time.Time{}
		seen.Trouble, seen.FailedOp = c.failed(seen.Trouble, r.Err), cloud.OpCreate
		if seen.Count == 1 {
			seen.RetryAt = time.Time{}
		}
	}
	if now := c.world.Refusals[job.queue].Err; (now == nil) != (before.Err == nil) || now != nil && *now != *before.Err {
		c.wakeMachines(func(m *v1.Machine) bool { return m.Status.Instance.ID == 0 && m.Labels[v1.LabelSet] == job.queue })
	}
}

// findDone takes an instance as ours only if it has the label and the tag.
func (c *Core) findDone(job *Job, r cloud.Result, seen *plan.Seen) {
	seen.SoughtAt, seen.Foreign = job.askedAt, 0
	if seen.FailedOp == cloud.OpFind {
		seen.Err = nil
	}
	for _, instance := range r.Instances {
		switch {
		case instance.Label != job.Call.Label || seen.Instance != nil:
		case cloud.HasTag(instance.Tags, state.ClusterOf(c.d).Tag()):
			c.saw(seen, instance, job.askedAt)
		default:
			seen.Foreign = instance.ID
		}
	}
}

func (c *Core) maintenanceDone(job *Job, r cloud.Result) {
	if r.Err != nil {
		c.maintenance = c.failed(c.maintenance, r.Err)
	} else {
		c.maintenance, c.world.Maintenance, c.world.MaintenanceAt = plan.Trouble{}, map[int]bool{}, job.askedAt
		for _, id := range r.Maintenance {
			if seen := c.world.Seen[c.index.byID[id]]; seen != nil {
				c.world.Maintenance[id], seen.ExcusedAt = true, c.world.Now
			}
		}
	}
	c.wakeMachines(func(m *v1.Machine) bool { return m.Status.ReadySince == nil && m.Status.Agent != nil })
}
