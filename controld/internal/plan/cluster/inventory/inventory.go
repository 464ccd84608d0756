// Package inventory owns the periodic listing that observes every instance, and
// decides about those that match no machine.
package inventory

import (
	"reflect"
	"strconv"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Soon is the subject that brings the next listing forward.
var Soon = plan.Subject{Kind: plan.OfInventory, Name: "soon"}

var (
	self = plan.Subject{Kind: plan.OfInventory}
	page = plan.Subject{Kind: plan.OfInventory, Name: "page"}
)

// strayRefresh is how often the record of a stray that is still listed is renewed, so that it is not tidied away.
const strayRefresh = 7 * 24 * time.Hour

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

// Planner lists the instances once each Settings.Inventory. The other subjects
// that are due as often are planned along with it.
func Planner(along ...plan.Subject) plan.Planner {
	inv := &inventory{strays: map[int]bool{}}
	return plan.Planner{
		Kind: plan.OfInventory,
		All:  func(state.Reader) []string { return []string{Soon.Name} },
		Plan: func(d *state.Draft, w *plan.World, name string) (next plan.Next) {
			if name == Soon.Name {
				inv.due = w.Now
			}
			if inv.listed != nil || !next.Passed(w.Now, inv.due) {
				return next
			}
			inv.startedAt, inv.due = w.Now, w.Now.Add(w.Inventory)
			inv.listed, inv.account = map[int]bool{}, 0
			return plan.Next{Requests: []plan.Request{inv.page(d, 1)}, Wake: along}
		},
	}
}

func (inv *inventory) page(r state.Reader, n int) plan.Request {
	return plan.Request{Call: cloud.Call{Op: cloud.OpList, Tag: state.ClusterOf(r).Tag(), Page: n}, For: page, Answered: inv.answered}
}

func (inv *inventory) answered(d *state.Draft, w *plan.World, a plan.Answer) (next plan.Next) {
	cluster := state.ClusterOf(d)
	if a.Err != nil {
		// A partial listing says nothing about what it left out.
		inv.last = w.Failed(inv.last, a.Err)
		inv.due = inv.last.RetryAt
		if inv.last.Count == 1 && a.Is(cloud.Outage) { // Linode fails the odd call, which is no news for any fleet.
			return inv.end(d, w, next, w.LinodeErr)
		}
		return inv.end(d, w, next, a.Err)
	}
	if a.Account != cluster.Account {
		inv.account = a.Account
	}
	for i := range a.Instances {
		if instance := &a.Instances[i]; cloud.HasTag(instance.Tags, cluster.Tag()) { // Linode's filter may match loosely.
			inv.listed[instance.ID] = true
			inv.note(d, w, &next, instance, a.AskedAt)
		}
	}
	if a.Call.Page < a.Pages {
		next.Requests = append(next.Requests, inv.page(d, a.Call.Page+1))
		return next
	}
	inv.last = plan.Trouble{}
	if inv.account != 0 && !inv.acceptAccount(d, w) {
		return inv.end(d, w, next, &cloud.Error{Fault: cloud.WrongAccount, Reason: "the token sees none of this cluster's instances"})
	}
	next.WakeMachines(state.Machines.List(d), func(m *v1.Machine) bool {
		seen, instance := w.Seen[string(m.UID)], &m.Status.Instance
		if instance.ID == 0 && !w.Listed && seen.SoughtAt.IsZero() {
			// This is enough to retry a create, whose label guards it. It is not enough
			// to give one up, since pages can skip an instance.
			seen.SoughtAt = seen.Writes.UnsettledAt
		} else if instance.ID != 0 && !inv.listed[instance.ID] && !instance.FoundAt.After(inv.startedAt) {
			seen.Unlisted = true
		}
		return seen.Unlisted || m.Status.ReadySince == nil
	})
	return inv.end(d, w, next, nil)
}

func (inv *inventory) end(r state.Reader, w *plan.World, next plan.Next, err *cloud.Error) plan.Next {
	if !w.Listed {
		w.Listed = true
		next.WakeMachines(state.Machines.List(r), func(m *v1.Machine) bool { return m.Status.Instance.ID == 0 })
	}
	if !reflect.DeepEqual(err, w.LinodeErr) {
		w.LinodeErr = err
		next.WakeFleets(r)
	}
	inv.listed, next.Wake = nil, append(next.Wake, self)
	return next
}

// acceptAccount judges a token that belongs to another Linode user. To a token
// for another account every instance is a 404, which would look like the death
// of the whole fleet; a second user of the same account sees them.
func (inv *inventory) acceptAccount(d *state.Draft, w *plan.World) bool {
	cluster, known, recognised := new(*state.ClusterOf(d)), false, false
	for _, m := range state.Machines.List(d) {
		instance := &m.Status.Instance
		known = known || instance.ID != 0 && !instance.Gone
		recognised = recognised || inv.listed[instance.ID]
	}
	if recognised || !known || cluster.Account == 0 {
		cluster.Account = inv.account
		state.Clusters.Put(d, cluster)
		return true
	}
	if cluster.Frozen == "" {
		cluster.Frozen = "the Linode token belongs to another account, which has none of this cluster's instances"
		state.Clusters.Put(d, cluster)
		reason.WarnCluster(d, w.Now, reason.Frozen, "%s; restore the token, then run `skein cluster resume`", cluster.Frozen)
	}
	return false
}

// note files one listed instance: with its machine, as late, or as a stray.
func (inv *inventory) note(d *state.Draft, w *plan.World, next *plan.Next, instance *cloud.Instance, askedAt time.Time) {
	uid, ours := w.ByID[instance.ID]
	if !ours {
		uid = w.ByLabel[instance.Label]
		if m := state.MachineByUID(d, uid); m != nil && m.Status.Instance.ID == 0 {
			found := w.Seen[uid].Instance
			ours = found == nil || found.ID == instance.ID
		}
	}
	switch seen := w.Seen[uid]; {
	case ours:
		// A listing also confirms a write, whatever it shows.
		news := seen.Instance == nil || !reflect.DeepEqual(seen.Instance, instance) || !seen.Writes.Before(seen.InstanceAt)
		if seen.Saw(*instance, askedAt, w.Now); news {
			next.Wake = append(next.Wake, plan.Subject{Kind: plan.OfMachine, Name: uid})
		}
	case buried(d, w, *instance):
		// Listings can be stale, so ask again before deleting.
		next.Requests = append(next.Requests, plan.Request{
			Call: cloud.Call{Op: cloud.OpGet, InstanceID: instance.ID}, For: plan.Subject{Kind: "late", Name: strconv.Itoa(instance.ID)}, Answered: deleteIfLate,
		})
	default:
		inv.noteStray(d, w, instance)
	}
}

// noteStray tells of a stray once. Its record keeps a new leader from repeating that, and a later start from taking it for a sign of an old disk.
func (inv *inventory) noteStray(d *state.Draft, w *plan.World, instance *cloud.Instance) {
	key := state.StrayKey(instance.ID)
	if s := state.Strays.Get(d, key.Name); s != nil && w.Now.Sub(s.At) <= strayRefresh {
		return
	}
	state.Strays.Put(d, &state.Stray{Key: key, At: w.Now})
	if !inv.strays[instance.ID] {
		inv.strays[instance.ID] = true
		reason.WarnCluster(d, w.Now, reason.StrayInstance, "instance %d (%s) has the cluster's tag but belongs to no machine; Skein leaves it alone, and Linode bills it; see `skein cluster strays`", instance.ID, instance.Label)
	}
}

// buried reports whether an instance landed after its machine was removed.
func buried(r state.Reader, w *plan.World, instance cloud.Instance) bool {
	cluster := state.ClusterOf(r)
	return cluster.Frozen == "" && w.ByID[instance.ID] == "" && cloud.HasTag(instance.Tags, cluster.Tag()) &&
		state.Tombstones.Get(r, names.NodeLabel(instance.Label)) != nil
}

// deleteIfLate follows the second look at a late instance. After any failure
// the next listing starts over.
func deleteIfLate(d *state.Draft, w *plan.World, a plan.Answer) (next plan.Next) {
	if a.Err == nil && buried(d, w, a.Instance) && a.Instance.Status != "deleting" {
		reason.WarnCluster(d, w.Now, reason.LateInstance, "instance %d (%s) appeared after its machine was removed, and is being deleted", a.Instance.ID, a.Instance.Label)
		next.Requests = []plan.Request{{Call: cloud.Call{Op: cloud.OpDelete, InstanceID: a.Instance.ID}, For: a.For}}
	}
	return next
}
