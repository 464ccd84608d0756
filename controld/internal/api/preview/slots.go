package preview

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/slot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// addSlots adds a fleet's slots, as they would end up, to its plan and its costs.
func addSlots(p *v1.OwnerPlan, before, after state.Reader, future []*v1.Slot, catalog *cloud.Catalog) {
	if v1.SlotsOf(state.OwnerOf(after, p.Ref)) == nil {
		return
	}
	slices.SortFunc(future, func(a, b *v1.Slot) int { return a.Spec.Ordinal - b.Spec.Ordinal })
	grown := 0
	for _, s := range future {
		gigabytes, addresses := slot.Owns(s)
		p.MonthlyCostBefore = plus(p.MonthlyCostBefore, catalog, s.Spec.Region, gigabytes, addresses)
		was := state.Slots.Get(before, s.Name)
		if was == nil {
			p.NewSlots = append(p.NewSlots, s.Name)
		} else if !slices.Equal(was.Spec.Volumes, s.Spec.Volumes) && slices.Contains(p.InPlace, s.Status.Machine) {
			grown++
		}
		if addresses > 0 && !s.Spec.ReservedIP {
			addresses, p.Notes = 0, append(p.Notes, fmt.Sprintf("%s loses its address %s permanently", v1.RefOf(s), s.Status.Address.IPv4))
		}
		if s.Spec.Retained {
			p.RetainedSlots = append(p.RetainedSlots, s.Name)
		} else if gigabytes = 0; s.Spec.ReservedIP {
			addresses = 1
		}
		for _, v := range s.Spec.Volumes {
			if !s.Spec.Retained {
				gigabytes += max(v.SizeGB, s.Status.Volume(v.Name).SizeGB)
			}
		}
		p.MonthlyCostAfter = plus(p.MonthlyCostAfter, catalog, s.Spec.Region, gigabytes, addresses)
	}
	if grown > 0 {
		p.Notes = append(p.Notes, "each machine is drained in turn, and its volumes are unmounted while they change")
	}
}
