package table

import (
	"fmt"
	"strings"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// slotState sums up a slot in one word.
func slotState(s *v1.Slot) string {
	switch {
	case s.DeletionTimestamp != nil:
		return "Deleting"
	case s.Status.Machine != "":
		return "Occupied"
	case s.Spec.Retained:
		return "Retained"
	}
	return "Vacant"
}

// Slot gives a slot's row.
func Slot(o v1.Object, c Common) []Cell {
	s := o.(*v1.Slot)
	var volumes, ids []string
	for _, v := range s.Status.Volumes {
		switch {
		case v.Missing:
			volumes = append(volumes, v.Name+":missing")
		case v.ID != 0:
			volumes, ids = append(volumes, fmt.Sprintf("%s:%dGB", v.Name, v.SizeGB)), append(ids, number(v.ID))
		}
	}
	var address, record, cost string
	if a := s.Status.Address; a != nil {
		address = a.IPv4
	}
	if r := s.Status.Record; r != nil && r.ID != 0 {
		record = r.Target
	}
	if monthly := s.Status.MonthlyCost; monthly != nil {
		cost = fmt.Sprintf("$%.2f", *monthly)
	}
	return []Cell{
		c.Name, Plain("Status", slotState(s)), Plain("Machine", s.Status.Machine), Plain("Region", s.Spec.Region), Plain("Volumes", strings.Join(volumes, ",")),
		Plain("Address", address), Plain("Monthly", cost), c.Age, Waiting(s.Status.Waiting), Wide("Volume-IDs", strings.Join(ids, ",")), Wide("DNS", record),
	}
}
