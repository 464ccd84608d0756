package command

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

func (a *app) describe() *cobra.Command {
	return a.reading(a.onObject(allKinds, "describe KIND/NAME", `Show an object, what it owns, and why anything waits

It draws the tree from pool to machine. Each wait has its reason, its age and
what ends it. Conditions and recent events follow.`, `
  skein describe deployment/web
  skein describe pool web -o wide`, func(ctx context.Context, ref v1.Ref) error {
		d, err := a.readDescription(ctx, ref)
		if err != nil {
			return err
		}
		return a.show(d, func() { view.Describe(a.out, d, time.Now(), a.wide()) })
	}))
}

func (a *app) readDescription(ctx context.Context, ref v1.Ref) (view.Description, error) {
	object, err := a.objects(ref.Kind).Get(ctx, ref.Name)
	d := view.Description{Object: object, Owned: []v1.Object{}, Events: []*v1.Event{}}
	if err != nil {
		return d, err
	}
	a.refreshAutoscale(ctx, object)
	family := map[v1.Ref]bool{ref: true}
	var others []v1.Object
	if label := kinds.Of(ref.Kind).Label; label != "" {
		others, err = a.listAll(ctx, fleetKinds[slices.Index(fleetKinds, ref.Kind)+1:], client.Selector{Labels: label + "=" + ref.Name}, false)
	} else if kinds.Of(ref.Kind).Declared {
		users := kinds.Where(func(k kinds.Kind) bool { return k.Declared && k.Uses != nil })
		others, err = a.listAll(ctx, users, client.Selector{}, false)
	}
	if err != nil {
		return d, err
	}
	if owner, ok := object.(v1.Owner); ok && v1.SlotsOf(owner) != nil {
		slots, err := client.For[*v1.Slot](a.client).List(ctx, client.Selector{})
		if err != nil {
			return d, err
		}
		d.Slots = slices.DeleteFunc(slots.Items, func(s *v1.Slot) bool { return s.Name != v1.SlotName(ref.Name, s.Spec.Ordinal) })
	}
	if err := a.readRuns(ctx, &d); err != nil {
		return d, err
	}
	for _, slot := range d.Slots {
		family[v1.RefOf(slot)] = true
	}
	// Parents come before their children in the list.
	for _, o := range others {
		if parent, _ := view.Parent(o); family[parent] {
			family[v1.RefOf(o)] = true
			d.Owned = append(d.Owned, o)
		} else if slices.ContainsFunc(kinds.Uses(o), func(use kinds.Use) bool { return use.Ref == ref }) {
			d.UsedBy = append(d.UsedBy, v1.RefOf(o))
		}
	}
	list, err := client.For[*v1.Event](a.client).List(ctx, eventsOf(ref))
	d.Events = append(d.Events, each.Where(list.Items, func(e *v1.Event) bool { return family[e.InvolvedObject] || e.Concerns(ref) })...)
	return d, err
}

// readRuns adds a job's runs, or a fleet's jobs and the runs of its release command.
func (a *app) readRuns(ctx context.Context, d *view.Description) (err error) {
	ref := v1.RefOf(d.Object)
	owner, isOwner := d.Object.(v1.Owner)
	isFleet := isOwner && len(owner.GetOwnerReferences()) == 0
	if ref.Kind == v1.KindJob || isFleet && v1.ReleaseOf(owner) != nil {
		d.Runs, err = a.objects(ref.Kind).Runs(ctx, ref.Name)
	}
	if err != nil || !isFleet {
		return err
	}
	jobs, err := a.listAll(ctx, jobKinds, client.Selector{}, false)
	for _, o := range jobs {
		if job := o.(*v1.Job); job.Status.Fleet == ref {
			d.Jobs = append(d.Jobs, job)
		}
	}
	return err
}
