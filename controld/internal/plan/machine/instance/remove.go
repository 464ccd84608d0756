package instance

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// Abandon removes a machine that has no known instance. If a create may still
// land, it first waits a while and looks once more.
func Abandon(p *plan.Step) {
	s, unsettled := &p.M.Status, p.Seen.Writes.UnsettledAt
	// Its own instance, without the tag, is no longer Skein's. A tombstone would
	// take that instance's NodeBalancer nodes.
	if s.Agent != nil && p.Seen.Foreign != 0 && !p.Seen.Busy {
		p.Removed = true
		p.Note(p.M, reason.Released, "instance %d lacks the tag %s, so it is left alone, and is still billed", p.Seen.Foreign, p.Cluster.Tag())
		return
	}
	// An agent that speaks proves that there is an instance, whatever searches say.
	settledAt := plan.Latest(unsettled, p.Seen.HeardAt).Add(p.Silence())
	if !p.Seen.Busy && (unsettled.IsZero() || s.Removal.Force || !p.Seen.SoughtAt.Before(settledAt)) {
		if s.Agent != nil {
			p.Warn(p.M, reason.DrainWaived, "removed without a drain acknowledgement: its agent enrolled, but its instance was never found")
		}
		bury(p, "no instance was found for it")
		return
	}
	p.Wait(reason.CreateUnsettled, "Linode may have created its instance, though the answer was lost", "a search for its label finds the instance, or shows that there is none")
	// Each word of an agent puts settledAt off, so the search cannot wait for that.
	if !unsettled.IsZero() && (p.Seen.SoughtAt.Before(unsettled) || p.Due(settledAt) || s.Agent != nil && p.Due(p.Seen.SoughtAt.Add(p.Heartbeat))) {
		find(p)
	}
}

func bury(p *plan.Step, format string, args ...any) {
	p.Removed = true
	t := &state.Tombstone{Key: state.Key{Name: names.NodeLabel(p.M.Status.Instance.Label)}, Machine: p.M.Name, At: p.Now, Balancers: lifecycle.Provider(p.M).NodeBalancers}
	for _, n := range p.M.Status.Nodes {
		t.Balancers = append(slices.Clip(t.Balancers), n.NodeBalancer)
	}
	p.Tombstone = t
	p.Note(p.M, reason.Deleted, format, args...)
}

// Release stops managing an instance. It leaves no tombstone, and leaves the
// NodeBalancer nodes, so that the instance goes on serving.
func Release(p *plan.Step) {
	s := &p.M.Status.Instance
	switch {
	case s.ID == 0:
		Abandon(p)
	case s.Gone || s.Untagged && p.Seen.Instance != nil && !p.Seen.Busy:
		p.Removed = true
		p.Note(p.M, reason.Released, "instance %d is no longer managed, and is still billed", s.ID)
	default:
		p.AwaitLinode(reason.Releasing, fmt.Sprintf("instance %d still has the tag %s", s.ID, p.Cluster.Tag()), "Linode has removed the tag")
		ConfirmAbsence(p)
		if retagUnconfirmed(p) {
			Look(p)
		} else {
			changeTags(p, nil, []string{p.Cluster.Tag()})
		}
	}
}

// Delete deletes the instance of a machine whose delete is committed, and
// removes the machine once Linode no longer has it.
func Delete(p *plan.Step) {
	s, seen := &p.M.Status.Instance, p.Seen
	if s.Gone {
		bury(p, "instance %d is deleted", s.ID)
		return
	}
	if !shutDown(p) {
		return
	}
	p.AwaitLinode(reason.Deleting, fmt.Sprintf("instance %d is being deleted", s.ID), "Linode no longer has it")
	// Linode can accept a delete and do nothing.
	patience := min(max(p.Inventory, 10*time.Second), time.Minute)
	if s.State == "deleting" {
		patience = 90 * time.Second
	}
	lingered := seen.InstanceAt.Sub(seen.DeletedAt)
	if seen.DeletedAt.IsZero() || lingered >= patience {
		p.Ask(plan.Request{Call: cloud.Call{Op: cloud.OpDelete}, Answered: deleted})
		return
	}
	// Each look at an instance that lingers doubles the wait for the next.
	if seen.Unlisted || p.Due(seen.DeletedAt.Add(min(patience, max(p.Linger, 2*lingered)))) {
		p.Ask(plan.Request{Call: cloud.Call{Op: cloud.OpGet}, Queue: confirmQueue, Paced: afterLinger, Answered: confirmed})
	}
}
