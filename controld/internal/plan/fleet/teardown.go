package fleet

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// TearDown starts the removal of a top-level owner and all its machines.
func TearDown(d *state.Draft, stored v1.Owner, how v1.Removal, now time.Time) {
	ref := v1.RefOf(stored)
	owner, h := state.CopyOwner(stored), new(*state.HistoryOf(d, ref))
	how.Force, how.Release = how.Force || h.Teardown.Force, how.Release || h.Teardown.Release
	if h.Teardown == how {
		return
	}
	h.Teardown, h.PruneAfter = how, nil
	if owner.GetDeletionTimestamp() == nil {
		owner.SetDeletionTimestamp(new(metav1.NewTime(now)))
	}
	owner.SetGeneration(owner.GetGeneration() + 1)
	state.PutObject(d, owner)
	state.Histories.Put(d, h)
	// All at once, so that none can be protected between this and its turn.
	for _, m := range state.Machines.InFleet(d, ref) {
		state.Machines.Put(d, lifecycle.MarkForRemoval(m, how, now))
	}
}

// YetToServe reports whether a fleet wants machines, and has never had them all available.
func YetToServe(r state.Reader, owner v1.Owner) bool {
	return *owner.SetSpec().Replicas > 0 && revision.LastGood(state.HistoryOf(r, v1.RefOf(owner))) == nil
}

// prune deletes a pruned fleet once those that take its place serve, and reports whether it did.
func (p *pass) prune() bool {
	r := p.r
	if len(r.History.PruneAfter) == 0 {
		return false
	}
	keep := "; applying " + r.Ref.String() + " again keeps it"
	var awaited []string
	for _, ref := range r.History.PruneAfter {
		switch other := state.OwnerOf(p.d, ref); {
		case other == nil || other.GetDeletionTimestamp() != nil:
			r.History = new(*r.History)
			r.History.PruneAfter = nil
			state.Histories.Put(p.d, r.History)
			p.Warn(r.Owner, reason.PruneCancelled, "it is kept, because %s was deleted before it could take its place", ref)
			return false
		case YetToServe(p.d, other):
			awaited = append(awaited, ref.String())
		}
	}
	p.WakeBy(r.Now.Add(r.Heartbeat / 2)) // Another fleet's progress changes no record of this one.
	if len(awaited) > 0 {
		p.Wait(reason.PruneWaiting, "it will be pruned, but goes on serving until all the machines of "+reason.Names(awaited)+" are available", "they are"+keep)
		return false
	}
	if i := slices.IndexFunc(r.Members, func(m *roster.Member) bool { return m.Spec.Protected && m.Status.Removal == nil }); i >= 0 {
		m := v1.RefOf(r.Members[i].Machine)
		p.Trouble(reason.PruneWaiting, "it is to be pruned, but "+m.String()+" is protected", "you run `skein unprotect "+m.String()+"`"+keep)
		return false
	}
	p.Note(r.Owner, reason.Pruned, "the fleets that replace it are serving, so it is deleted")
	TearDown(p.d, p.stored, v1.Removal{Reason: string(reason.Deleted)}, r.Now)
	return true
}
