// Package rewind notices that the state is older than the world, as when a server
// starts from a restored disk, and freezes the cluster before it acts on that.
//
// There are two signs: an instance that this cluster made and the state has never
// heard of, and agents that hold orders from beyond the end of the log.
package rewind

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	// agentsAhead is how many agents must be ahead. Root on one machine can make its agent say anything.
	agentsAhead = 2
	// agentHeartbeats is how long agents get to return. They try at least once a heartbeat.
	agentHeartbeats = 2
	// clockSlack allows for Linode's clock.
	clockSlack = time.Minute
)

// Watch gathers the signs over one term. The zero value holds nothing back, and
// still heeds agents.
type Watch struct {
	// unlisted is true until a whole listing has been judged, and untried until one has ended in any way.
	unlisted, untried bool
	// unheard has the machines whose agents are awaited until the deadline.
	unheard  map[string]bool
	deadline time.Time
	// ahead has the machines whose agents are, by uid.
	ahead map[string]bool
	// lone is the name of the first such machine, until an Event has told of it.
	lone string
	// recorded is true if the state began the term with records of strays.
	recorded bool
	froze    bool
}

// Doubt starts a term in which nothing vouches for the state.
func Doubt(r state.Reader, w *plan.World) Watch {
	watch := Watch{unlisted: true, untried: true, unheard: map[string]bool{}, deadline: w.Now.Add(agentHeartbeats * w.Heartbeat)}
	watch.recorded = len(state.Strays.Names(r)) > 0
	for _, m := range state.Machines.List(r) {
		if m.Status.Agent != nil && !m.Status.Instance.Gone {
			watch.unheard[string(m.UID)] = true
		}
	}
	return watch
}

// HoldsPlans reports whether planners must wait, and until when at most. Their
// writes would carry the log past the agents, which would then obey old orders.
func (x *Watch) HoldsPlans(now time.Time) (bool, time.Time) {
	return !x.froze && (x.untried || len(x.unheard) > 0) && now.Before(x.deadline), x.deadline
}

// HoldsCalls reports whether writes to Linode must wait.
func (x *Watch) HoldsCalls(now time.Time) bool {
	plans, _ := x.HoldsPlans(now)
	return plans || x.unlisted
}

// Heard judges an agent's report.
func (x *Watch) Heard(d *state.Draft, w *plan.World, uid string, report *agentproto.Report) {
	delete(x.unheard, uid)
	if x.froze || x.ahead[uid] || !report.Orders.After(agentproto.Position{Epoch: state.ClusterOf(d).Epoch, Index: d.Index()}) {
		return
	}
	if x.ahead == nil {
		x.ahead = map[string]bool{}
	}
	if x.ahead[uid] = true; len(x.ahead) >= agentsAhead {
		x.freeze(d, w, "agents hold orders that are newer than it is")
	} else if m := state.MachineByUID(d, uid); m != nil {
		x.lone = m.Name
	}
}

// Conclude tells of an agent that is ahead alone, once the others have had their say.
func (x *Watch) Conclude(d *state.Draft, w *plan.World) {
	if x.lone != "" && !x.froze {
		reason.WarnCluster(d, w.Now, reason.AgentAhead, "the agent of machine/%s holds orders that are newer than the servers' data, and so ignores theirs; "+
			"if a server's disk was restored, apply your current manifests, and then run `skein replace machine/%[1]s`", x.lone)
	}
	x.lone = ""
}

// Listed judges a page of the inventory, before anything else has told of its strays.
func (x *Watch) Listed(d *state.Draft, w *plan.World, call cloud.Call, result cloud.Result) {
	if !x.unlisted || result.Is(cloud.RateLimited) {
		return
	}
	for _, instance := range result.Instances {
		if !x.froze && x.forgotten(d, w, instance) {
			x.freeze(d, w, fmt.Sprintf("it has no record of making instance %d (%s)", instance.ID, instance.Label))
		}
	}
	if result.Err != nil || call.Page >= result.Pages {
		x.untried, x.unlisted = false, result.Err != nil
	}
}

// forgotten reports whether only a later state of this cluster can have made an instance.
func (x *Watch) forgotten(r state.Reader, w *plan.World, instance cloud.Instance) bool {
	if !cloud.HasTag(instance.Tags, state.ClusterOf(r).Tag()) || !names.IsInstanceLabel(instance.Label) ||
		w.ByID[instance.ID] != "" || w.ByLabel[instance.Label] != "" || state.Tombstones.Get(r, names.NodeLabel(instance.Label)) != nil {
		return false
	}
	return state.Strays.Get(r, state.StrayKey(instance.ID).Name) == nil && (x.recorded || !seenBeforeRecords(r, instance))
}

// seenBeforeRecords judges a state that, like every one of format 1 or 2, has no records of strays. Each listing told of all
// that it found, so an instance is known if it is older than such an Event, or than all that are kept.
func seenBeforeRecords(r state.Reader, instance cloud.Instance) bool {
	events := slices.DeleteFunc(slices.Clone(state.Events.List(r)), func(e *v1.Event) bool { return e.User != "" }) // The audit trail was kept for longer.
	if len(events) > 0 && instance.Created.Add(clockSlack).Before(events[0].CreationTimestamp.Time) {
		return true
	}
	return slices.ContainsFunc(events, func(e *v1.Event) bool {
		return (reason.StrayInstance.Is(e.Reason) || reason.Released.Is(e.Reason)) && instance.Created.Before(e.CreationTimestamp.Add(clockSlack))
	})
}

// freeze starts a new epoch, as a restore does, so that agents obey again after the resume.
func (x *Watch) freeze(d *state.Draft, w *plan.World, sign string) {
	x.froze = true
	cluster, why := new(*state.ClusterOf(d)), "its data is older than its fleet, as after a disk restore: "+sign
	if cluster.Epoch = cluster.NextEpoch(w.Now); cluster.Frozen == "" {
		cluster.Frozen = why
	}
	state.Clusters.Put(d, cluster)
	reason.WarnCluster(d, w.Now, reason.Frozen, "the cluster is frozen because %s; see `skein cluster strays`, apply your current manifests, and then run `skein cluster resume`", why)
}
