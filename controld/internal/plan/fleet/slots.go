package fleet

import (
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/resize"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/share"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/slot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// bySlot is the layout of a stateful fleet.
type bySlot struct{ *pass }

// A slot keeps its region, so assign settles what these would.
func (bySlot) spill(roster.Members) {}
func (bySlot) divide()              {}

func (p bySlot) assign() {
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
	for _, m := range a.Mismatched {
		m.SlotMismatch = true
	}
	p.apply(a.Decision)
}

func (p bySlot) outgoing() resize.Outgoing {
	causes, notes := slot.Outgoing(p.r, resize.Replaced(p.r, p.course))
	return resize.Outgoing{Notes: notes, Causes: causes}
}

// fill gives a new machine its domain's lowest vacant slot.
func (p bySlot) fill(m *v1.Machine, d *roster.Domain) {
	state.Slots.Put(p.d, slot.Fill(d.Vacant[0], m))
	d.Vacant = d.Vacant[1:]
}
