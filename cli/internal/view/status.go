package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/table"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Fleet is what `skein status` shows.
type Fleet struct {
	Cluster v1.ClusterStatus `json:"cluster"`
	Trouble []Trouble        `json:"trouble"`
	Owners  []OwnerSummary   `json:"owners"`
	Slots   []*v1.Slot       `json:"slots,omitempty"`
	Jobs    []*v1.Job        `json:"jobs,omitempty"`
	// Phases counts machines by phase.
	Phases map[v1.Phase]int `json:"phases"`
	// MonthlyCost includes the slots. It is absent while prices are unknown.
	MonthlyCost *float64 `json:"monthlyCost,omitempty"`

	troubles troubleList
}

// OwnerSummary is one top-level owner.
type OwnerSummary struct {
	v1.Ref
	State       string              `json:"state"`
	Desired     int                 `json:"desired"`
	Ready       int32               `json:"ready"`
	UpToDate    int32               `json:"upToDate"`
	Drifted     int32               `json:"drifted"`
	Revision    int64               `json:"revision"`
	MonthlyCost *float64            `json:"monthlyCost,omitempty"`
	Autoscale   *v1.AutoscaleStatus `json:"autoscale,omitempty"`
	// App names its image or its program's bundle.
	App string `json:"app,omitempty"`
	// Waiting holds the waits that are normal progress.
	Waiting []v1.Wait `json:"waiting,omitempty"`
}

// Summarize gathers the fleet's state. With priced false, costs are left out.
func Summarize(cluster v1.ClusterStatus, objects []v1.Object, costs []v1.Cost, priced bool) Fleet {
	f := Fleet{Cluster: cluster, Owners: []OwnerSummary{}, Phases: map[v1.Phase]int{}}
	prices := map[v1.Ref]*float64{}
	if priced {
		f.MonthlyCost = new(0.0)
		for _, cost := range costs {
			prices[cost.Ref] = &cost.Monthly
			*f.MonthlyCost += cost.Monthly - cost.Slots // Each slot adds its own, since some have no fleet.
		}
	}
	below := troubleBelow(objects)
	for _, o := range objects {
		switch o := o.(type) {
		case v1.Owner:
			f.addOwner(o, prices[v1.RefOf(o)], below)
		case *v1.Machine:
			f.addMachine(o)
		case *v1.Slot:
			f.addSlot(o)
		default:
			if job, ok := o.(*v1.Job); ok {
				f.Jobs = append(f.Jobs, job)
			}
			for _, w := range troubles(v1.WaitsOf(o)) {
				f.troubles.add(o, w)
			}
		}
	}
	slices.SortFunc(f.Slots, v1.ListOrder)
	f.Trouble = f.troubles.sorted()
	slices.SortStableFunc(f.Owners, func(a, b OwnerSummary) int { return cmp.Compare(urgency(b.State), urgency(a.State)) })
	return f
}

func troubles(waits []v1.Wait) []v1.Wait {
	return each.Where(waits, func(w v1.Wait) bool { return w.Trouble })
}

func urgency(state string) int {
	switch state {
	case v1.ConditionReady:
		return 0
	case "Progressing", "Analysing", "Deleting", v1.ConditionPaused:
		return 1
	}
	return 2
}

func (f *Fleet) addOwner(o v1.Owner, cost *float64, below map[ownersCause]bool) {
	s := o.OwnerStatus()
	summary := OwnerSummary{
		Ref: v1.RefOf(o), State: table.OwnerState(o), Desired: Desired(o), Ready: s.ReadyReplicas,
		UpToDate: s.UpToDateReplicas, Drifted: s.DriftedReplicas, Revision: s.Revision, MonthlyCost: cost, Autoscale: s.Autoscale,
		App: table.App(o.SetSpec().Template.Spec.App),
	}
	for _, w := range s.Waiting {
		if !w.Trouble {
			summary.Waiting = append(summary.Waiting, w)
		} else if w.Of == (v1.Ref{}) && !below[ownersCause{summary.Ref, causeOf(w)}] { // A machine or a slot tells of its own.
			f.troubles.add(o, w)
		}
	}
	if _, owned := Parent(o); owned {
		return
	}
	for _, c := range s.Conditions {
		stalled := c.Type == v1.ConditionProgressing && c.Status == metav1.ConditionFalse
		raised := (c.Type == v1.ConditionRolledBack || c.Type == v1.ConditionReplacementStopped) && c.Status == metav1.ConditionTrue
		explained := slices.ContainsFunc(s.Waiting, func(w v1.Wait) bool { return w.Trouble && (w.Reason == c.Reason || w.Reason == c.Type) })
		if (stalled || raised) && !explained {
			f.troubles.add(o, v1.Wait{Reason: c.Reason, Message: c.Message, Since: c.LastTransitionTime})
		}
	}
	f.Owners = append(f.Owners, summary)
}

func (f *Fleet) addMachine(m *v1.Machine) {
	f.Phases[cmp.Or(m.Status.Phase, v1.PhasePending)]++
	own := troubles(m.Status.Waiting)
	for _, w := range own {
		f.troubles.add(m, w)
	}
	if len(own) > 0 {
		return
	}
	ready := meta.FindStatusCondition(m.Status.Conditions, v1.ConditionReady)
	if failure := m.Status.Failure; failure != nil {
		f.troubles.add(m, v1.Wait{Reason: failure.Reason, Message: failure.Message, Since: metav1.Time(failure.At)})
	} else if ready != nil && MachineState(m) == "NotReady" && m.Status.StartedAt != nil && m.Status.Update == nil && m.Status.Upkeep.Turn == nil {
		f.troubles.add(m, v1.Wait{Reason: ready.Reason, Message: ready.Message, Since: ready.LastTransitionTime})
	}
}

// Status prints the fleet on one screen, trouble first.
func Status(p *terminal.Printer, f Fleet, now time.Time, wide bool) {
	if alarms := ClusterAlarms(f.Cluster); len(alarms)+len(f.Trouble) > 0 {
		p.Printf("%s\n", p.Style(terminal.Heading, "Trouble"))
		for _, alarm := range alarms {
			p.Paragraph("  ", "    ", p.Style(terminal.Bad, alarm))
		}
		shown := min(len(f.Trouble), limit(wide, 6))
		for _, t := range f.Trouble[:shown] {
			p.Paragraph("  ", "  ", terminal.Sprintf("%s", text.Names(t.Objects, limit(wide, 3))))
			wait(p, "    ", t.Wait, now)
		}
		if shown < len(f.Trouble) {
			p.Paragraph("  ", "    ", terminal.Sprintf("and %s (-o wide lists them)", tally(f.Trouble[shown:])))
		}
		p.Printf("\n")
	}
	p.Paragraph("Servers:  ", "          ", terminal.Sprintf("%s", QuorumLine(f.Cluster)))
	p.Paragraph("Machines: ", "          ", terminal.Sprintf("%s", PhaseLine(f.Phases)))
	if f.MonthlyCost != nil {
		p.Printf("Cost:     %s a month\n", Dollars(*f.MonthlyCost))
	} else {
		p.Printf("Cost:     unknown for now\n")
	}
	if len(f.Owners) == 0 {
		slots(p, f.Slots, now, wide)
		p.Printf("\nNothing is declared yet. Start with: skein apply -f FILE\n")
		return
	}
	p.Printf("\n")
	columns := []string{"Name", "Status", "Ready", "Up-to-date", "Drifted", "Monthly"}
	if slices.ContainsFunc(f.Owners, func(o OwnerSummary) bool { return o.App != "" }) {
		columns = append(columns, "App")
	}
	t := p.Table("", columns...)
	for _, o := range f.Owners {
		row := []any{o.Ref, state(p, o.State), fmt.Sprintf("%d/%d", o.Ready, o.Desired), o.UpToDate, o.Drifted, Money(o.MonthlyCost), cmp.Or(o.App, table.None)}
		t.Row(row[:len(columns)]...)
	}
	t.Flush()
	autoscaled(p, f.Owners)
	slots(p, f.Slots, now, wide)
	jobs(p, f.Jobs, now, wide)
	for _, o := range f.Owners {
		for _, w := range titled(p, o.String()+" is waiting", o.Waiting) {
			wait(p, "  ", w, now)
		}
	}
}

// PhaseLine sums up machines by phase.
func PhaseLine(phases map[v1.Phase]int) string {
	var parts []string
	for _, phase := range []v1.Phase{v1.PhaseRunning, v1.PhasePending, v1.PhaseProvisioning, v1.PhaseJoining, v1.PhaseStandby, v1.PhaseStopped, v1.PhaseDraining, v1.PhaseDeleting, v1.PhaseFailed} {
		if n := phases[phase]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, phase))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}
