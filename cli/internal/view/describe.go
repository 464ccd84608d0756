package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Description is an object with what it owns and what happened to it.
type Description struct {
	Object v1.Object `json:"object"`
	// Owned lists the deployments, sets and machines below the object.
	Owned []v1.Object `json:"owned"`
	// Slots are those that a fleet of its name takes up.
	Slots []*v1.Slot `json:"slots,omitempty"`
	// Runs are those of a job, or of a fleet's release command, oldest first.
	Runs []v1.Run `json:"runs,omitempty"`
	// Jobs are those that run on a fleet.
	Jobs []*v1.Job `json:"jobs,omitempty"`
	// UsedBy lists the objects that refer to this one.
	UsedBy []v1.Ref    `json:"usedBy,omitempty"`
	Events []*v1.Event `json:"events"`
}

// Describe prints d. Unless wide, it folds long runs of machines that are alike.
func Describe(p *terminal.Printer, d Description, now time.Time, wide bool) {
	p.Printf("%s\n", p.Style(terminal.Heading, v1.RefOf(d.Object).String()))
	facts(p, d, now)
	kind := KindOf(v1.RefOf(d.Object).Kind)
	if kind.sections != nil {
		kind.sections(p, d, now, wide)
	}
	if _, isOwner := d.Object.(v1.Owner); !isOwner { // An owner has them in its own sections.
		for _, w := range titled(p, "Waiting", v1.WaitsOf(d.Object)) {
			wait(p, "  ", w, now)
		}
		if kind.Conditions != nil {
			conditions(p, kind.Conditions(d.Object), now)
		}
	}
	for _, e := range titled(p, "Recent events", d.Events[max(0, len(d.Events)-limit(wide, 15)):]) {
		Event(p, "  ", e, now)
	}
}

func facts(p *terminal.Printer, d Description, now time.Time) {
	row := kinds.Row(d.Object, now)
	for i, column := range kinds.Columns(v1.RefOf(d.Object).Kind) {
		if column.Name != "Name" && column.Name != "Waiting" {
			fact(p, column.Name, row[i])
		}
	}
	if parent, ok := Parent(d.Object); ok {
		fact(p, "Owner", parent.String())
	}
	fact(p, "Labels", strings.ReplaceAll(labels.Set(d.Object.GetLabels()).String(), ",", ", "))
	var annotations []string
	for key, value := range d.Object.GetAnnotations() {
		if !strings.HasPrefix(key, "kubectl.kubernetes.io/") {
			annotations = append(annotations, key+"="+value)
		}
	}
	slices.Sort(annotations)
	fact(p, "Annotations", strings.Join(annotations, "\n"))
	fact(p, "Used by", Refs(d.UsedBy))
}

func fact(p *terminal.Printer, name, value string) {
	if value != "" && value != table.None {
		p.Paragraph(fmt.Sprintf("  %-12s ", name+":"), strings.Repeat(" ", 15), terminal.Sprintf("%s", value))
	}
}

func describeMachine(p *terminal.Printer, d Description, now time.Time, _ bool) {
	m := d.Object.(*v1.Machine)
	printFacts(p, AppFacts(m.Spec.App))
	fact(p, "Label", m.Status.Instance.Label)
	fact(p, "At Linode", m.Status.Instance.State)
	if f := m.Status.Failure; f != nil {
		fact(p, "Failure", f.Reason+": "+f.Message)
	}
	if r := m.Status.Removal; r != nil {
		fact(p, "Removal", r.Reason)
	}
	if drain := m.Status.Drain; drain != nil {
		fact(p, "Not drained", drain.Waiver)
	}
	for _, c := range titled(p, "Checks", m.Status.Checks) {
		first := terminal.Sprintf("  %-18s %-7s %-6s ", c.Name, CheckState(c), table.Age(c.At.Time, now))
		p.Paragraph(string(first), strings.Repeat(" ", 36), terminal.Sprintf("%s", c.Message))
	}
}

// CheckState is one word for a check's result. One that falters has failed a try, and still counts as passing.
func CheckState(c v1.CheckStatus) string {
	switch {
	case !c.Passing:
		return "fails"
	case c.Message != "":
		return "falters"
	}
	return "passes"
}

func describeOwner(p *terminal.Printer, d Description, now time.Time, wide bool) {
	o := d.Object.(v1.Owner)
	printFacts(p, append(AppFacts(o.SetSpec().Template.Spec.App), DeployFacts(o, d.Owned)...))
	conditions(p, o.OwnerStatus().Conditions, now)
	describeAutoscale(p, o, now)
	domains(p, o.OwnerStatus().Domains, now)
	slots(p, d.Slots, now, wide)
	lastRuns(p, "Release command", d.Runs, now, wide)
	jobs(p, d.Jobs, now, wide)
	heading(p, "Machines")
	t := tree{p: p, now: now, wide: wide, children: map[v1.Ref][]v1.Object{}}
	for _, child := range d.Owned {
		parent, _ := Parent(child)
		t.children[parent] = append(t.children[parent], child)
	}
	for _, children := range t.children {
		if _, are := children[0].(*v1.Machine); are {
			slices.SortFunc(children, v1.ListOrder)
		}
	}
	t.draw(o, "  ", "  ")
}

func describeRun(p *terminal.Printer, d Description, _ time.Time, wide bool) {
	heading(p, "Results")
	Run(p, d.Object.(*v1.ConfigRun), wide)
}

func conditions(p *terminal.Printer, list []metav1.Condition, now time.Time) {
	for _, c := range titled(p, "Conditions", list) {
		why := c.Reason
		if c.Message != "" {
			why += ": " + c.Message
		}
		first := terminal.Sprintf("  %-18s %-7s %-6s ", c.Type, c.Status, table.Age(c.LastTransitionTime.Time, now))
		p.Paragraph(string(first), strings.Repeat(" ", 36), terminal.Sprintf("%s", why))
	}
}

func domains(p *terminal.Printer, list []v1.DomainStatus, now time.Time) {
	for _, d := range titled(p, "Failure domains", list) {
		line := terminal.Sprintf("%s: share %d, wanted %d", d.Name, d.Share, d.Wanted)
		if d.Spill != nil {
			line = terminal.Sprintf("%s; short of capacity for %s: %s", line, table.Age(d.Spill.Since.Time, now), d.Spill.Message)
		}
		p.Paragraph("  ", "    ", line)
	}
}

// MachineState is a machine's phase, or for a running one whether it is Ready.
func MachineState(m *v1.Machine) string {
	switch {
	case m.Status.Phase != v1.PhaseRunning:
		return string(cmp.Or(m.Status.Phase, v1.PhasePending))
	case meta.IsStatusConditionTrue(m.Status.Conditions, v1.ConditionReady):
		return "Ready"
	}
	return "NotReady"
}

func describeNotifier(p *terminal.Printer, d Description, now time.Time, _ bool) {
	n := d.Object.(*v1.Notifier)
	heading(p, "Last delivery")
	if last := n.Status.LastDelivery; last != nil {
		p.Printf("  %s ago: %s %s (%s)\n", table.Age(last.At.Time, now), last.Type, last.Reason, last.ID)
	} else {
		p.Printf("  none yet; try `skein notifier test %s`\n", n.Name)
	}
}
