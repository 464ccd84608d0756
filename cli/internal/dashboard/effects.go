package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// effect is what an action would do, shown before it is sent.
type effect struct {
	Machines, Cost string
	Notes          []string
	Changes        []v1.FieldChange
}

func says(machines string) func(context.Context, order) (effect, error) {
	return func(context.Context, order) (effect, error) {
		return effect{Machines: machines, Cost: "No change."}, nil
	}
}

func (o order) fleet() view.OwnerSummary { return o.state.Summary(o.state.FleetOf(v1.RefOf(o.object))) }

func (o order) machines() string {
	if _, ok := o.object.(*v1.Machine); ok {
		return "1 machine"
	}
	return view.Count(len(o.state.Machines(v1.RefOf(o.object))), "machine")
}

func monthly(amount *float64) string {
	if amount == nil {
		return "an amount that is unknown for now"
	}
	return view.Dollars(*amount) + " a month"
}

func (o order) steadyCost() string {
	return "The fleet costs " + monthly(o.fleet().MonthlyCost) + ". Each extra machine is billed by the hour while it overlaps an old one."
}

// scaleEffect has the servers plan the fleet as it is, with the new size.
func scaleEffect(ctx context.Context, o order) (effect, error) {
	ref := v1.RefOf(o.object)
	resource, _ := v1.FindResource(ref.Kind)
	owner := resource.New().(v1.Owner)
	data, err := json.Marshal(o.object)
	if err == nil {
		err = json.Unmarshal(data, owner)
	}
	if err != nil {
		return effect{}, err
	}
	owner.SetSpec().Replicas, *owner.OwnerStatus() = &o.number, v1.OwnerStatus{}
	owner.SetResourceVersion("")
	owner.SetCreationTimestamp(metav1.Time{})
	if data, err = json.Marshal(owner); err != nil {
		return effect{}, err
	}
	plan, err := o.client.Plan(ctx, v1.ApplyRequest{Items: []json.RawMessage{data}})
	i := slices.IndexFunc(plan.Owners, func(p v1.OwnerPlan) bool { return p.Ref == ref })
	if err != nil || i < 0 || plan.Owners[i].Before == plan.Owners[i].After && int(o.number) == view.Desired(o.object.(v1.Owner)) {
		return effect{Machines: fmt.Sprintf("The fleet stays at %d.", o.number), Cost: "No change."}, err
	}
	p := plan.Owners[i]
	e := effect{Machines: fmt.Sprintf("From %d to %d.", p.Before, p.After), Cost: "From " + monthly(p.MonthlyCostBefore) + " to " + monthly(p.MonthlyCostAfter) + ".", Notes: p.Notes}
	if len(p.Delete) > 0 {
		e.Machines += fmt.Sprintf(" This drains and deletes %s, with any data on them: %s.", view.Count(len(p.Delete), "machine"), text.Names(p.Delete, 8))
	}
	if len(p.RetainedSlots) > 0 {
		e.Notes = append(e.Notes, "These slots are kept, and still billed: "+text.Names(p.RetainedSlots, 8)+".")
	}
	e.Notes = append(e.Notes, "If your manifest sets replicas, its next apply sets them back.")
	return e, nil
}

func restartEffect(_ context.Context, o order) (effect, error) {
	return effect{Machines: "This replaces " + o.machines() + " with new ones, within the budgets. Data on the old instances is lost.", Cost: o.steadyCost()}, nil
}

func resumeEffect(_ context.Context, o order) (effect, error) {
	f := o.fleet()
	return effect{
		Machines: fmt.Sprintf("The rollout of revision %d goes on, past a canary, its analysis or a stall. It has %s left to change.", f.Revision, view.Count(max(0, f.Desired-int(f.UpToDate)), "machine")),
		Cost:     o.steadyCost(),
	}, nil
}

func unfreezeEffect(_ context.Context, o order) (effect, error) {
	var ready, desired int
	for _, f := range o.state.Status.Owners {
		ready, desired = ready+int(f.Ready), desired+f.Desired
	}
	return effect{
		Machines: fmt.Sprintf("Every create, drain and delete that the freeze held back goes ahead. %d are ready, and %d are declared.", ready, desired),
		Cost:     "The cluster costs " + monthly(o.state.Status.MonthlyCost) + ", and then follows what is declared.",
		Notes:    []string{"After a restore, look at the strays first."},
	}, nil
}

func undoEffect(ctx context.Context, o order) (effect, error) {
	revisions, err := objects(o.client, o.object).Revisions(ctx, o.object.GetName())
	if err != nil {
		return effect{}, err
	}
	i := slices.IndexFunc(revisions, func(r v1.Revision) bool { return r.Number == int64(o.number) })
	if i < 0 {
		return effect{}, refusal{http.StatusBadRequest, "No such revision", fmt.Sprintf("%s has no revision %d. Choose one from its history.", v1.RefOf(o.object), o.number)}
	}
	e := effect{
		Machines: fmt.Sprintf("The fleet's %s return to revision %d, within the budgets. Those that need another instance are replaced, and their data is lost.", o.machines(), o.number),
		Cost:     o.steadyCost() + " A change of type below changes the price.",
		Notes:    []string{"Change your manifest too, or its next apply rolls forward again."},
		Changes:  reverted(revisions[i+1:]),
	}
	return e, nil
}

// reverted returns the net changes that take later revisions back.
func reverted(later []v1.Revision) (changes []v1.FieldChange) {
	for _, r := range later {
		for _, c := range r.Changes {
			if i := slices.IndexFunc(changes, func(known v1.FieldChange) bool { return known.Path == c.Path }); i >= 0 {
				changes[i].Old = c.New
			} else {
				changes = append(changes, v1.FieldChange{Path: c.Path, Old: c.New, New: c.Old, Effect: c.Effect})
			}
		}
	}
	return slices.DeleteFunc(changes, func(c v1.FieldChange) bool { return c.Old == c.New })
}

func rebootEffect(_ context.Context, o order) (effect, error) {
	return effect{Machines: "This drains and reboots " + o.machines() + ", within the budget. With maxUnavailable 0, an extra machine stands in meanwhile.", Cost: o.steadyCost()}, nil
}

func deleteEffect(_ context.Context, o order) (effect, error) {
	e := effect{Machines: "This drains and deletes " + o.machines() + ", with any data on them. It cannot be undone.", Cost: "The bill falls by " + monthly(o.fleet().MonthlyCost) + "."}
	if v1.SlotsOf(o.object.(v1.Owner)) != nil {
		e.Notes = []string{"The fleet's slots outlive it, and are still billed."}
	}
	return e, nil
}

func standbyEffect(_ context.Context, o order) (effect, error) {
	f := o.fleet()
	return effect{Machines: fmt.Sprintf("This drains 1 machine and keeps its instance. %s has %d of %d ready now.", f.Ref, f.Ready, f.Desired), Cost: "The instance is still billed."}, nil
}

func replaceEffect(_ context.Context, o order) (effect, error) {
	return effect{Machines: "This deletes 1 instance and any data on it. Its successor is created first, unless it needs the same slot.", Cost: o.steadyCost()}, nil
}
