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

func slotCells(s *v1.Slot, name, age cell) []cell {
	var volumes, ids []string
	for _, v := range s.Status.Volumes {
		switch {
		case v.Missing:
			volumes = append(volumes, v.Name+":missing")
		case v.ID != 0:
			volumes, ids = append(volumes, fmt.Sprintf("%s:%dGB", v.Name, v.SizeGB)), append(ids, number(v.ID))
		}
	}
	var address, record, cost, waiting string
	if a := s.Status.Address; a != nil {
		address = a.IPv4
	}
	if r := s.Status.Record; r != nil && r.ID != 0 {
		record = r.Target
	}
	if c := s.Status.MonthlyCost; c != nil {
		cost = fmt.Sprintf("$%.2f", *c)
	}
	if len(s.Status.Waiting) > 0 {
		waiting = s.Status.Waiting[0].Reason
	}
	return []cell{
		name, plain("Status", slotState(s)), plain("Machine", s.Status.Machine), plain("Region", s.Spec.Region), plain("Volumes", strings.Join(volumes, ",")),
		plain("Address", address), plain("Monthly", cost), age, plain("Waiting", waiting), wide("Volume-IDs", strings.Join(ids, ",")), wide("DNS", record),
	}
}
