package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Totals sums a plan over its owners.
type Totals struct {
	Objects, Create, Replace, InPlace, Delete int
}

// Total sums a plan to its end, with every pause resumed. Objects counts those that are created, changed or pruned.
func Total(plan v1.Plan) Totals { return total(plan, true) }

func total(plan v1.Plan, resumed bool) Totals {
	var t Totals
	t.Objects = each.Count(plan.Items, func(item v1.Applied) bool { return item.Action != v1.Unchanged })
	t.Objects += each.Count(plan.Pruned, func(pruned v1.Pruned) bool { return pruned.UsedBy == "" })
	for _, o := range plan.Owners {
		if r := o.Resumed; r != nil && resumed {
			o.Create, o.Replace, o.InPlace, o.Delete = r.Create, r.Replace, r.InPlace, r.Delete
		}
		t.Create += o.Create
		t.Replace += len(o.Replace)
		t.InPlace += len(o.InPlace)
		t.Delete += len(o.Delete)
	}
	return t
}

func (t Totals) machines() string {
	return fmt.Sprintf("%d to create, %d to replace, %d to change in place, %d to delete", t.Create, t.Replace, t.InPlace, t.Delete)
}

// Plan prints what an apply would do. Wide lists every machine, and the fields of new objects.
func Plan(p *terminal.Printer, plan v1.Plan, wide bool) {
	shown := map[v1.Ref][]v1.FieldChange{}
	for _, item := range plan.Items {
		switch item.Action {
		case v1.Created:
			p.Printf("%s %s will be created\n", p.Style(terminal.Good, "+"), item.Ref)
		case v1.Configured:
			p.Printf("%s %s will be changed\n", p.Style(terminal.Caution, "~"), item.Ref)
		default:
			p.Printf("  %s is unchanged\n", item.Ref)
		}
		if wide || item.Action != v1.Created {
			shown[item.Ref] = item.Fields
			for _, change := range item.Fields {
				fieldChange(p, "    ", change)
			}
		}
	}
	for _, pruned := range plan.Pruned {
		p.Printf("%s %s will be pruned%s\n", p.Style(terminal.Bad, "-"), pruned.Ref, PruneCondition(pruned))
	}
	for _, owner := range plan.Owners {
		ownerPlan(p, owner, shown[owner.Ref], wide)
	}
	t, whole := total(plan, false), Total(plan)
	if whole == (Totals{}) {
		p.Printf("\nNo changes.\n")
		return
	}
	if p.Printf("\nPlan: %s.\n", t.machines()); whole != t {
		p.Printf("Once resumed, in all: %s.\n", whole.machines())
	}
	var before, after float64
	for _, o := range plan.Owners {
		if o.MonthlyCostBefore == nil || o.MonthlyCostAfter == nil {
			return
		}
		before, after = before+*o.MonthlyCostBefore, after+*o.MonthlyCostAfter
	}
	if len(plan.Owners) > 1 {
		p.Printf("Cost: %s\n", costChange(before, after))
	}
}

// PruneCondition follows the words "will be pruned".
func PruneCondition(pruned v1.Pruned) string {
	switch {
	case pruned.UsedBy != "":
		return " once " + pruned.UsedBy + " no longer uses it"
	case len(pruned.After) > 0:
		return " once the machines of " + Refs(pruned.After) + " serve"
	}
	return ""
}

func fieldChange(p *terminal.Printer, indent string, c v1.FieldChange) {
	effect := ""
	if c.Effect != "" {
		effect = " (" + c.Effect + ")"
	}
	if c.Old == "" && c.New == "" {
		p.Paragraph(indent, indent+"  ", terminal.Sprintf("%s%s", c.Path, p.Style(terminal.Caution, effect)))
		return
	}
	old, next := cmp.Or(text.Line(c.Old, 200), "(none)"), cmp.Or(text.Line(c.New, 200), "(none)")
	p.Paragraph(indent, indent+"  ", terminal.Sprintf("%s: %s → %s%s", c.Path, old, next, p.Style(terminal.Caution, effect)))
}

func ownerPlan(p *terminal.Printer, o v1.OwnerPlan, shown []v1.FieldChange, wide bool) {
	heading(p, o.String())
	line := func(tone terminal.Tone, label string, value terminal.Styled) {
		p.Paragraph(string(terminal.Sprintf("  %s ", p.Style(tone, fmt.Sprintf("%-9s", label)))), strings.Repeat(" ", 12), value)
	}
	machines := func(tone terminal.Tone, label string, names []string) {
		if len(names) > 0 {
			line(tone, label, terminal.Sprintf("%s: %s", Count(len(names), "machine"), text.Names(names, limit(wide, 10))))
		}
	}
	if o.Create > 0 {
		line(terminal.Good, "create", terminal.Sprintf("%s", Count(o.Create, "machine")))
	}
	machines(terminal.Bad, "replace", o.Replace)
	machines(terminal.Caution, "in place", o.InPlace)
	machines(terminal.Bad, "delete", o.Delete)
	if len(o.NewSlots) > 0 {
		line(terminal.Good, "new slots", terminal.Sprintf("%s", text.Names(o.NewSlots, limit(wide, 10))))
	}
	if len(o.RetainedSlots) > 0 {
		line(terminal.Caution, "retains", terminal.Sprintf("%s without a machine, with the data kept and billed until deleted: %s", Count(len(o.RetainedSlots), "slot"), text.Names(o.RetainedSlots, limit(wide, 10))))
	}
	for _, pace := range o.Paces {
		how := fmt.Sprintf("%d at a time", pace.AtOnce)
		if pace.AtOnce >= pace.Machines && pace.Machines > 1 {
			how = "all at once"
		}
		line(terminal.Plain, "pace", terminal.Sprintf("%s: %s, %s", pace.Change, Count(pace.Machines, "machine"), how))
	}
	// A cause in the owner's own diff is marked there. One from a class or a bundle is not.
	if slices.ContainsFunc(o.Causes, func(cause v1.FieldChange) bool { return !slices.Contains(shown, cause) }) {
		p.Printf("  because of\n")
		for _, cause := range o.Causes {
			fieldChange(p, "    ", cause)
		}
	}
	line(terminal.Plain, "instances", terminal.Sprintf("%d now, %d at the peak, %d after", o.Before, o.Peak, o.After))
	cost := "unknown, because Linode's prices are not available"
	if o.MonthlyCostBefore != nil && o.MonthlyCostAfter != nil {
		cost = costChange(*o.MonthlyCostBefore, *o.MonthlyCostAfter)
	}
	line(terminal.Plain, "cost", terminal.Sprintf("%s", cost))
	if o.Resumed != nil {
		line(terminal.Caution, "resumed", terminal.Sprintf("once you run %s", resumed(o.Resumed)))
	}
	if o.Autoscale != nil {
		line(terminal.Plain, "autoscale", rangeLine(o.Autoscale))
	}
	for _, note := range o.Notes {
		line(terminal.Caution, "note", terminal.Sprintf("%s", note))
	}
}

// limit lifts a limit for -o wide.
func limit(wide bool, n int) int {
	if wide {
		return 1 << 30
	}
	return n
}

func costChange(before, after float64) string {
	if Dollars(before) == Dollars(after) {
		return Dollars(after) + " a month, unchanged"
	}
	difference := "+" + Dollars(after-before)
	if after < before {
		difference = "-" + Dollars(before-after)
	}
	return fmt.Sprintf("%s → %s a month (%s)", Dollars(before), Dollars(after), difference)
}
