package plan

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/names"
	"github.com/skein-fleet/skein/controld/internal/reason"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// remove runs the delete sequence.
func (p *machinePlan) remove() {
	s := &p.m.Status
	if s.Instance.ID == 0 {
		p.abandon()
		return
	}
	if s.Removal.CommittedAt == nil {
		p.confirmAbsence()
		if s.Instance.Untagged && !s.Instance.Gone && !s.Removal.Force {
			p.untagged()
			return
		}
		if !p.drain() || !p.leaveBalancers() || !s.Removal.Force && p.hooked(v1.PreTerminateHookPrefix, reason.PreTerminateHook) {
			return
		}
		s.Removal = new(*s.Removal)
		s.Removal.CommittedAt = stamp(p.Now)
	}
	if s.Instance.Gone {
		p.bury("instance %d is deleted", s.Instance.ID)
		return
	}
	p.Wait(reason.Deleting, fmt.Sprintf("instance %d is being deleted", s.Instance.ID), "Linode no longer has it")
	if p.seen.DeletedAt.IsZero() {
		p.call(cloud.Call{Op: cloud.OpDelete})
		return
	}
	// Each look at an instance that lingers doubles the wait for the next.
	waited := max(p.Linger, 2*p.seen.InstanceAt.Sub(p.seen.DeletedAt))
	if p.seen.Unlisted || p.passed(p.Now, p.seen.DeletedAt.Add(waited)) {
		p.call(cloud.Call{Op: cloud.OpGet})
	}
}

// leaveBalancers reports whether the machine has no NodeBalancer node left. A
// forced delete does not wait for Linode to recover: the tombstone catches the node.
func (p *machinePlan) leaveBalancers() bool {
	left := true
	p.keepNodes(func(n *v1.NodeStatus) bool {
		if b := p.Balancers[lifecycle.PortOf(n.NodeBalancer)]; p.m.Status.Removal.Force && (p.seen.Err != nil || b != nil && b.Err != nil) {
			return true
		}
		removed := p.removeNode(n)
		left = left && removed
		return !removed
	})
	return left
}

// abandon removes a machine that has no known instance. If a create may still
// land, it first waits a while and looks once more.
func (p *machinePlan) abandon() {
	s, unsettled := &p.m.Status, p.seen.UnsettledAt
	// Its own instance, without the tag, is no longer Skein's. A tombstone would
	// take that instance's NodeBalancer nodes.
	if s.Agent != nil && p.seen.Foreign != 0 && !p.seen.Busy {
		p.removed = true
		p.Note(p.m, "Released", "instance %d lacks the tag %s, so it is left alone, and is still billed", p.seen.Foreign, p.cluster.Tag())
		return
	}
	// An agent that speaks proves that there is an instance, whatever searches say.
	settledAt := latest(unsettled, p.seen.HeardAt).Add(p.Silence())
	if !p.seen.Busy && (unsettled.IsZero() || s.Removal.Force || !p.seen.SoughtAt.Before(settledAt)) {
		if s.Agent != nil {
			p.Warn(p.m, "DrainWaived", "removed without a drain acknowledgement: its agent enrolled, but its instance was never found")
		}
		p.bury("no instance was found for it")
		return
	}
	p.Wait(reason.CreateUnsettled, "a create may have taken effect", "a search for its label finds the instance, or shows that there is none")
	if !unsettled.IsZero() && (p.seen.SoughtAt.Before(unsettled) || p.passed(p.Now, settledAt)) {
		p.call(cloud.Call{Op: cloud.OpFind, Label: p.m.Status.Instance.Label})
	}
}

func (p *machinePlan) bury(format string, args ...any) {
	p.removed = true
	t := &state.Tombstone{Key: state.Key{Name: names.NodeLabel(p.m.Status.Instance.Label)}, Machine: p.m.Name, At: p.Now, Balancers: lifecycle.Provider(p.m).NodeBalancers}
	for _, n := range p.m.Status.Nodes {
		t.Balancers = append(slices.Clip(t.Balancers), n.NodeBalancer)
	}
	state.Tombstones.Put(p.d, t)
	p.Note(p.m, "Deleted", format, args...)
}

// release stops managing an instance. It leaves no tombstone, and leaves the
// NodeBalancer nodes, so that the instance goes on serving.
func (p *machinePlan) release() {
	s := &p.m.Status.Instance
	switch {
	case s.ID == 0:
		p.abandon()
	case s.Gone || s.Untagged && p.seen.Instance != nil && !p.seen.Busy:
		p.removed = true
		p.Note(p.m, "Released", "instance %d is no longer managed, and is still billed", s.ID)
	default:
		p.Wait(reason.Releasing, fmt.Sprintf("instance %d still has the tag %s", s.ID, p.cluster.Tag()), "Linode has removed the tag")
		p.confirmAbsence()
		p.call(cloud.Call{Op: cloud.OpRetag, RemoveTags: []string{p.cluster.Tag()}})
	}
}
