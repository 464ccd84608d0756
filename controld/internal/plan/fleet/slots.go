package fleet

import (
	"github.com/skein-fleet/skein/controld/internal/plan/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/resize"
	"github.com/skein-fleet/skein/controld/internal/plan/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/share"
	"github.com/skein-fleet/skein/controld/internal/plan/slot"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// assignSlots takes the place of dividing by weight: a slot keeps its region.
func (p *pass) assignSlots() {
	r := p.r
	shares, _ := share.Divide(r) // Its notes are about spill-over.
	for d, s := range shares {
		d.Share = s.Share
	}
	a := slot.Assign(r, state.SlotsNamed(p.d, r.Ref.Name))
	for _, s := range a.Puts {
		state.Slots.Put(p.d, s)
	}
	for _, d := range r.Domains {
		d.Want, d.Vacant = a.Want[d], a.Vacant[d]
	}
	for _, m := range a.Unfit {
		m.Unfit = true
	}
	p.apply(a.Decision)
}

func (p *pass) chooseOutgoing() resize.Outgoing {
	if !p.r.Slotted {
		return resize.ChooseOutgoing(p.r, p.course)
	}
	causes, notes := slot.Outgoing(p.r, resize.Replaced(p.r, p.course))
	return resize.Outgoing{Notes: notes, Causes: causes}
}

func (p *pass) remount(g *gate.Gate) {
	if !p.r.Slotted {
		return
	}
	turns := slot.Remount(p.r, g, int64(p.d.Version()))
	p.apply(turns)
	for _, e := range turns.Edits {
		changed := new(*state.SlotOf(p.d, e.To))
		changed.Spec.Volumes = v1.SlotsOf(p.r.Owner).Volumes
		changed.Generation++
		state.Slots.Put(p.d, changed)
	}
}

// fill gives a new machine its domain's lowest vacant slot, if the fleet has slots.
func (p *pass) fill(m *v1.Machine, d *roster.Domain) {
	if p.r.Slotted {
		state.Slots.Put(p.d, slot.Fill(d.Vacant[0], m))
		d.Vacant = d.Vacant[1:]
	}
}
