package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// addSlot counts a slot's cost and its trouble.
func (f *Fleet) addSlot(s *v1.Slot) {
	f.Slots = append(f.Slots, s)
	if cost := s.Status.MonthlyCost; cost != nil && f.MonthlyCost != nil {
		*f.MonthlyCost += *cost
	}
	for _, w := range troubles(s.Status.Waiting) {
		f.troubles.add(s, w)
	}
}

// slots prints a table of slots. Retained ones come first, since they are billed and easily forgotten.
func slots(p *terminal.Printer, list []*v1.Slot, now time.Time, wide bool) {
	if len(list) == 0 {
		return
	}
	heading(p, "Slots")
	empty := func(s *v1.Slot) int { return min(len(s.Status.Machine), 1) }
	list = slices.SortedFunc(slices.Values(list), func(a, b *v1.Slot) int {
		return cmp.Or(empty(a)-empty(b), v1.ListOrder(a, b))
	})
	shown := min(len(list), limit(wide, 10))
	t := p.Table("  ", "Name", "Machine", "Volumes", "Address", "Monthly")
	for _, s := range list[:shown] {
		cells := map[string]string{}
		for i, value := range kinds.Row(s, now) {
			cells[kinds.Columns(v1.KindSlot)[i].Name] = value
		}
		t.Row(s.Name, cmp.Or(s.Status.Machine, "("+strings.ToLower(cells["Status"])+")"), cells["Volumes"], cells["Address"], cells["Monthly"])
	}
	t.Flush()
	if shown < len(list) {
		p.Printf("  and %d more (skein get slots lists them)\n", len(list)-shown)
	}
}

func describeSlot(p *terminal.Printer, d Description, _ time.Time, _ bool) {
	s := d.Object.(*v1.Slot)
	for _, v := range titled(p, "Volumes", s.Status.Volumes) {
		facts := []string{"not made yet"}
		switch {
		case v.Missing:
			facts = []string{fmt.Sprintf("id %d no longer exists", v.ID)}
		case v.InstanceID != 0:
			facts = []string{fmt.Sprintf("id %d, %d GB, %s, attached to instance %d as %s", v.ID, v.SizeGB, v.State, v.InstanceID, v.Device)}
		case v.ID != 0:
			facts = []string{fmt.Sprintf("id %d, %d GB, %s, not attached", v.ID, v.SizeGB, v.State)}
		}
		if v.NextDevice != "" {
			facts = append(facts, "after a boot as "+v.NextDevice)
		}
		if want := s.Spec.Volume(v.Name); want != nil && want.MountPath != "" {
			facts = append(facts, want.Filesystem+" on "+want.MountPath)
		}
		if v.ID != 0 && !v.Used {
			facts = append(facts, "never used")
		}
		p.Paragraph("  ", "    ", terminal.Sprintf("%s (%s): %s", v.Name, v.Label, strings.Join(facts, ", ")))
	}
}

func slotData(o v1.Object) string {
	if n := len(o.(*v1.Slot).Status.Volumes); n > 0 {
		return " with all the data on its " + Count(n, "volume")
	}
	return ""
}
