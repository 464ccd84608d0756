package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

type tree struct {
	p        *terminal.Printer
	now      time.Time
	wide     bool
	children map[v1.Ref][]v1.Object
}

// draw prints o after branch, and what is below it after indent.
func (t tree) draw(o v1.Object, branch, indent string) {
	children, folded := t.fold(t.children[v1.RefOf(o)])
	under := indent + "  "
	if len(children) > 0 {
		under = indent + "│ "
	}
	switch o := o.(type) {
	case v1.Owner:
		s := o.OwnerStatus()
		t.p.Paragraph(branch, under, terminal.Sprintf("%s  %d/%d ready  %s", v1.RefOf(o), s.ReadyReplicas, Desired(o), state(t.p, table.OwnerState(o))))
	case *v1.Machine:
		t.p.Paragraph(branch, under, terminal.Sprintf("%s  %s  %s", v1.RefOf(o), state(t.p, MachineState(o)), cmp.Or(o.Status.Instance.PublicIPv4, table.None)))
		if f := o.Status.Failure; f != nil && !slices.ContainsFunc(v1.WaitsOf(o), func(w v1.Wait) bool { return w.Message == f.Message }) {
			t.p.Paragraph(under, under+"  ", terminal.Sprintf("%s: %s", t.p.Style(terminal.Bad, f.Reason), f.Message))
		}
	}
	for _, w := range v1.WaitsOf(o) {
		if !t.shownBelow(o, w) {
			wait(t.p, under, w, t.now)
		}
	}
	for i, child := range children {
		if i == len(children)-1 && folded == 0 {
			t.draw(child, indent+"└─ ", indent+"   ")
		} else {
			t.draw(child, indent+"├─ ", indent+"│  ")
		}
	}
	if folded > 0 {
		t.p.Printf("%s└─ %d more like these (-o wide lists them)\n", indent, folded)
	}
}

// shownBelow reports whether an owner's wait only repeats one of a machine below it.
func (t tree) shownBelow(o v1.Object, w v1.Wait) bool {
	return slices.ContainsFunc(t.children[v1.RefOf(o)], func(child v1.Object) bool {
		if m, ok := child.(*v1.Machine); ok {
			return slices.ContainsFunc(m.Status.Waiting, func(own v1.Wait) bool { return causeOf(own) == causeOf(w) })
		}
		return t.shownBelow(child, w)
	})
}

// fold leaves out machines past the first few that have the same state and waits.
func (t tree) fold(all []v1.Object) (shown []v1.Object, folded int) {
	alike := map[string]int{}
	for _, o := range all {
		if m, ok := o.(*v1.Machine); ok {
			key := MachineState(m)
			for _, w := range m.Status.Waiting {
				key += " " + w.Reason
			}
			if alike[key]++; alike[key] > limit(t.wide, 10) {
				folded++
				continue
			}
		}
		shown = append(shown, o)
	}
	return shown, folded
}
