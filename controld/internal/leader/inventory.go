package leader

import (
	"fmt"
	"reflect"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/names"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// inventory is the periodic listing that observes the whole fleet.
type inventory struct {
	due  time.Time
	last plan.Trouble
	// strays have been reported by this leader.
	strays map[int]bool

	// These describe the listing in progress. listed is nil between listings.
	startedAt time.Time
	listed    map[int]bool
	// account is set if a page came from another Linode user than the known one.
	account int
}

func (c *Core) listSoon() {
	c.inventory.due = c.world.Now
	c.others.push(subject{kind: ofInventory})
}

func (c *Core) planInventory() plan.Next {
	inv := &c.inventory
	if inv.listed != nil {
		return plan.Next{}
	}
	if inv.due.After(c.world.Now) {
		return plan.Next{WakeAt: inv.due}
	}
	inv.startedAt, inv.due = c.world.Now, c.world.Now.Add(c.world.Inventory)
	inv.listed, inv.account = map[int]bool{}, 0
	c.wantPage(1)
	plan.Tidy(c.d, c.world.Now)
	c.refreshNodes()
	return plan.Next{}
}

func (c *Core) wantPage(page int) {
	c.scheduler.want(&Job{Call: cloud.Call{Op: cloud.OpList, Tag: state.ClusterOf(c.d).Tag(), Page: page}, key: subject{kind: ofInventory}})
}

func (c *Core) pageDone(job *Job, r cloud.Result) {
	inv, cluster := &c.inventory, state.ClusterOf(c.d)
	if r.Err != nil {
		// A partial listing says nothing about what it left out.
		inv.last = c.failed(inv.last, r.Err)
		inv.due = inv.last.RetryAt
		c.endListing(r.Err)
		return
	}
	if r.Account != cluster.Account {
		inv.account = r.Account
	}
	for _, instance := range r.Instances {
		if cloud.HasTag(instance.Tags, cluster.Tag()) { // Linode's filter may match loosely.
			inv.listed[instance.ID] = true
			c.listedInstance(instance, job.askedAt)
		}
	}
	if job.Call.Page < r.Pages {
		c.wantPage(job.Call.Page + 1)
		return
	}
	inv.last = plan.Trouble{}
	if inv.account != 0 && !c.acceptAccount() {
		c.endListing(&cloud.Error{Fault: cloud.WrongAccount, Reason: "the token sees none of this cluster's instances"})
		return
	}
	for _, m := range state.Machines.List(c.d) {
		seen, instance := c.world.Seen[string(m.UID)], &m.Status.Instance
		if instance.ID == 0 && !c.world.Listed && seen.SoughtAt.IsZero() {
			// This is enough to retry a create, whose label guards it. It is not enough
			// to give one up, since pages can skip an instance.
			seen.SoughtAt = seen.UnsettledAt
		} else if instance.ID != 0 && !inv.listed[instance.ID] && !instance.FoundAt.After(inv.startedAt) {
			seen.Unlisted = true
		}
		if seen.Unlisted || m.Status.ReadySince == nil {
			c.observed(string(m.UID))
		}
	}
	c.endListing(nil)
}

func (c *Core) endListing(err *cloud.Error) {
	if !c.world.Listed {
		c.world.Listed = true
		c.wakeMachines(func(m *v1.Machine) bool { return m.Status.Instance.ID == 0 })
	}
	if !reflect.DeepEqual(err, c.world.LinodeErr) {
		c.world.LinodeErr = err
		c.wakeFleets()
	}
	c.inventory.listed = nil
	c.others.push(subject{kind: ofInventory})
}

// acceptAccount judges a token that belongs to another Linode user. To a token
// for another account every instance is a 404, which would look like the death
// of the whole fleet; a second user of the same account sees them.
func (c *Core) acceptAccount() bool {
	cluster, known, recognised := new(*state.ClusterOf(c.d)), false, false
	for _, m := range state.Machines.List(c.d) {
		instance := &m.Status.Instance
		known = known || instance.ID != 0 && !instance.Gone
		recognised = recognised || c.inventory.listed[instance.ID]
	}
	if recognised || !known || cluster.Account == 0 {
		cluster.Account = c.inventory.account
		state.Clusters.Put(c.d, cluster)
		return true
	}
	if cluster.Frozen == "" {
		cluster.Frozen = "the Linode token belongs to another account, which has none of this cluster's instances"
		state.Clusters.Put(c.d, cluster)
		c.warn("Frozen", "%s; restore the token, then run `skein cluster resume`", cluster.Frozen)
	}
	return false
}

func (c *Core) warn(reason, format string, args ...any) {
	c.d.Emit(c.world.Now, v1.Event{Type: v1.EventWarning, InvolvedObject: state.ClusterOf(c.d).Ref(), Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func (c *Core) listedInstance(instance cloud.Instance, askedAt time.Time) {
	uid, ours := c.index.byID[instance.ID]
	if !ours {
		uid = c.index.byLabel[instance.Label]
		if m := state.MachineByUID(c.d, uid); m != nil && m.Status.Instance.ID == 0 {
			found := c.world.Seen[uid].Instance
			ours = found == nil || found.ID == instance.ID
		}
	}
	switch seen := c.world.Seen[uid]; {
	case ours:
		changed := seen.Instance == nil || !reflect.DeepEqual(*seen.Instance, instance)
		if c.saw(seen, instance, askedAt); changed {
			c.observed(uid)
		}
	case c.buried(instance):
		// Listings can be stale, so ask again before deleting.
		c.scheduler.want(&Job{Call: cloud.Call{Op: cloud.OpGet, InstanceID: instance.ID}, key: subject{ofLate, itoa(instance.ID)}})
	case !c.inventory.strays[instance.ID]:
		c.inventory.strays[instance.ID] = true
		c.warn("StrayInstance", "instance %d (%s) has the cluster's tag and no machine; it is left alone and billed; see `skein cluster strays`", instance.ID, instance.Label)
	}
}

// buried reports whether an instance landed after its machine was removed.
func (c *Core) buried(instance cloud.Instance) bool {
	cluster := state.ClusterOf(c.d)
	return cluster.Frozen == "" && c.index.byID[instance.ID] == "" && cloud.HasTag(instance.Tags, cluster.Tag()) &&
		state.Tombstones.Get(c.d, names.NodeLabel(instance.Label)) != nil
}

// lateDone takes a late instance from the second look to its delete. After any
// failure the next listing starts over.
func (c *Core) lateDone(job *Job, r cloud.Result) {
	if r.Err == nil && job.Call.Op == cloud.OpGet && c.buried(r.Instance) && r.Instance.Status != "deleting" {
		c.warn("LateInstance", "instance %d (%s) appeared after its machine was removed, and is being deleted", r.Instance.ID, r.Instance.Label)
		c.scheduler.want(&Job{Call: cloud.Call{Op: cloud.OpDelete, InstanceID: r.Instance.ID}, key: job.key})
	}
}
