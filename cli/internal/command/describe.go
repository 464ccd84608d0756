package command

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/secretkeys"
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
	a.freshen(ctx, object)
	family, events := map[v1.Ref]bool{ref: true}, eventsOf(ref)
	var others []v1.Object
	if label, isOwner := ownerLabels[ref.Kind]; isOwner {
		events = client.Selector{}
		others, err = a.listAll(ctx, fleetKinds[slices.Index(fleetKinds, ref.Kind)+1:], client.Selector{Labels: label + "=" + ref.Name}, false)
	} else if resource, _ := v1.FindResource(ref.Kind); resource.Declared {
		others, err = a.listAll(ctx, ownerKinds, client.Selector{}, false)
	}
	if err != nil {
		return d, err
	}
	if owner, ok := object.(v1.Owner); ok && v1.SlotsOf(owner) != nil {
		d.Slots = slices.DeleteFunc(a.slots(ctx, false), func(s *v1.Slot) bool { return s.Name != v1.SlotName(ref.Name, s.Spec.Ordinal) })
	}
	for _, slot := range d.Slots {
		family[v1.RefOf(slot)] = true
	}
	if ref.Kind == v1.KindSecret {
		for _, o := range a.listNewer(ctx, v1.KindNotifier, false) {
			if slices.ContainsFunc(secretkeys.OfNotifier(o.(*v1.Notifier)), func(k v1.SecretKey) bool { return k.Name == ref.Name }) {
				d.UsedBy = append(d.UsedBy, v1.RefOf(o))
			}
		}
	}
	// Parents come before their children in the list.
	for _, o := range others {
		if parent, owned := view.Parent(o); family[parent] {
			family[v1.RefOf(o)] = true
			d.Owned = append(d.Owned, o)
		} else if owner, ok := o.(v1.Owner); ok && !owned && uses(owner, ref) {
			d.UsedBy = append(d.UsedBy, v1.RefOf(o))
		}
	}
	list, err := client.For[*v1.Event](a.client).List(ctx, events)
	for _, e := range list.Items {
		if family[e.InvolvedObject] {
			d.Events = append(d.Events, e)
		}
	}
	return d, err
}

func uses(o v1.Owner, ref v1.Ref) bool {
	spec := o.SetSpec().Template.Spec
	switch ref.Kind {
	case v1.KindMachineClass:
		return spec.ProviderSpec.ValueFrom != nil && spec.ProviderSpec.ValueFrom.MachineClass.Name == ref.Name
	case v1.KindConfigBundle:
		return spec.Config != nil && spec.Config.Bundle == ref.Name
	case v1.KindSecret:
		for _, token := range secretkeys.OfQueries(o) {
			if token.Name == ref.Name {
				return true
			}
		}
		return spec.Config != nil && slices.ContainsFunc(spec.Config.Secrets, func(s v1.SecretFile) bool { return s.Name == ref.Name })
	}
	return false
}
