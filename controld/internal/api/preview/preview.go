// Package preview says what a write would lead to, and what that would cost. It
// runs the fleets' planners on a private draft, and does no I/O. A plan, a dry
// run and the check of a confirmation all come from Write.Project.
package preview

import (
	"cmp"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Write is a change that has been made on a draft. Neither draft is written to.
type Write struct {
	Before, After *state.Draft
	// Changes lead from the one to the other.
	Changes []state.Change
	Env     admit.Env
	// Earlier, if set, is of the same write on an earlier state. Only the fleets that have changed since are projected again.
	Earlier *Foresight
}

// Outlook is where a fleet is headed after a write.
type Outlook struct {
	Ref v1.Ref
	// Course is how far it goes with no further order.
	Course
	// thawed is how far it goes once any freeze has ended, and Whole how far if its rollout is resumed too.
	thawed, Whole Course
	// anyway is what thawed would be without the write.
	anyway Course
	// resumes is true if Whole needs `skein rollout resume`.
	resumes bool
	// touched is false if the write changes nothing of it.
	touched bool
}

// Project returns the outlook of the fleets named, and then of any other that the write touches.
func (w Write) Project(named ...v1.Ref) []*Outlook {
	outlooks := w.outlooks(named)
	// A fleet that is to be pruned waits for the others.
	order := w.recall(outlooks)
	if len(order) == 0 {
		return outlooks
	}
	slices.SortStableFunc(order, func(a, b *Outlook) int { return cmp.Compare(len(w.successors(a.Ref)), len(w.successors(b.Ref))) })

	total := len(state.Machines.List(w.Before))
	projections := each.Map(order, func(o *Outlook) *projection { return newProjection(w.Before, w.Env, o.Ref) })
	stage := func(d *state.Draft, step func(o *Outlook, p *projection, others int)) *state.Draft {
		for i, p := range projections {
			step(order[i], p, total-len(p.before))
		}
		return d.Fork()
	}
	d, unchanged, frozen := w.After.Fork(), w.Before.Fork(), state.ClusterOf(w.After).Frozen != ""
	d = stage(d, func(o *Outlook, p *projection, others int) {
		p.run(d, others)
		o.Course = p.course(d)
		o.thawed = o.Course
	})
	if frozen {
		thaw(d)
		thaw(unchanged)
		d = stage(d, func(o *Outlook, p *projection, others int) {
			p.run(d, others)
			o.thawed = p.course(d)
		})
	}
	stage(d, func(o *Outlook, p *projection, others int) {
		if o.Whole, o.resumes = o.thawed, p.held(d); o.resumes || len(w.successors(p.ref)) > 0 {
			p.resume(d, others)
			o.Whole = p.course(d)
		}
		if !atRest(w.Before, p.ref) {
			anyway := newProjection(w.Before, w.Env, p.ref)
			anyway.run(unchanged, others)
			o.anyway = anyway.course(unchanged)
		}
		for _, c := range []*Course{&o.Course, &o.thawed, &o.Whole} {
			c.leaveOut(&o.anyway, w.After)
		}
	})
	return outlooks
}

func thaw(d *state.Draft) {
	cluster := new(*state.ClusterOf(d))
	cluster.Frozen = ""
	state.Clusters.Put(d, cluster)
}

func (w Write) outlooks(named []v1.Ref) (list []*Outlook) {
	known := map[v1.Ref]*Outlook{}
	add := func(ref v1.Ref) *Outlook {
		if known[ref] == nil {
			known[ref] = &Outlook{Ref: ref}
			list = append(list, known[ref])
		}
		return known[ref]
	}
	for _, ref := range named {
		add(ref)
	}
	for _, c := range w.Changes {
		switch record := c.Record().(type) {
		case v1.Owner, *v1.Machine, *v1.Slot:
			add(state.FleetOf(record.(v1.Object))).touched = true
		case *state.Cluster:
			for _, owner := range state.Fleets(w.After) {
				add(v1.RefOf(owner)).touched = true
			}
			for _, s := range state.Slots.List(w.After) { // One that has outlived its fleet is in the cluster's cost too.
				add(state.FleetOf(s))
			}
		}
	}
	for _, o := range slices.Clone(list) {
		for _, ref := range w.successors(o.Ref) {
			add(ref)
		}
	}
	return list
}

// successors are the fleets that must serve before this one is pruned.
func (w Write) successors(ref v1.Ref) []v1.Ref {
	if h := state.HistoryOf(w.After, ref); h != nil {
		return h.PruneAfter
	}
	return nil
}

// atRest reports whether a fleet is known to have nothing left to do.
func atRest(r state.Reader, ref v1.Ref) bool {
	owner := state.OwnerOf(r, ref)
	if owner == nil {
		return true
	}
	s := owner.OwnerStatus()
	return s.ObservedGeneration == owner.GetGeneration() && lifecycle.IsTrue(s.Conditions, v1.ConditionReady) && len(s.Waiting) == 0
}
