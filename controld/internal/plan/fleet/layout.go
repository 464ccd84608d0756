package fleet

import (
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/resize"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/share"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// layout is how a fleet's replicas get their places. A pass calls these in order.
type layout interface {
	// assign comes first, even in a fleet that is frozen or being deleted.
	assign()
	// spill limits the regions that are full or whose new machines have failed, and divide says how many each should hold.
	spill(failed roster.Members)
	divide()
	outgoing() resize.Outgoing
	// fill gives a new machine its place.
	fill(*v1.Machine, *roster.Domain)
}

// byWeight is the layout of a fleet whose machines are interchangeable.
type byWeight struct{ *pass }

func (byWeight) assign()                          {}
func (byWeight) fill(*v1.Machine, *roster.Domain) {}

func (p byWeight) spill(failed roster.Members) {
	for _, d := range p.r.Listed() {
		spilling := share.SpillOver(p.r, d, failed)
		d.Spill = spilling.Spill
		p.apply(spilling.Decision)
	}
}

func (p byWeight) divide() {
	shares, notes := share.Divide(p.r)
	p.Add(notes)
	for d, s := range shares {
		d.Share, d.Want = s.Share, s.Want
	}
}

func (p byWeight) outgoing() resize.Outgoing { return resize.ChooseOutgoing(p.r, p.course) }
