package fleet

import (
	"cmp"

	"github.com/skein-fleet/skein/controld/internal/plan/fleet/inplace"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/turn"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/upkeep"
)

// Turns has every kind of turn, in the order in which they get to the gate.
var Turns = []*turn.Kind{inplace.Update, inplace.Mend, inplace.Retreat, inplace.Converge, inplace.Leave, inplace.Remount, upkeep.Upgrade, upkeep.Reboot}

// giveTurns returns the domain that needs a stand-in before its machines can be drained, if any does.
func (p *pass) giveTurns(turns *turn.Pass) (standIn *roster.Domain) {
	for _, kind := range Turns {
		q := turn.Give(turns, kind)
		p.apply(q.Decision)
		standIn = cmp.Or(standIn, q.StandIn)
	}
	if standIn != nil && !turn.Drains(turns, Turns) { // The next pass would return it.
		return nil
	}
	return standIn
}

// survey marks the machines that are due upkeep, and reports whether the windows are shut.
func (p *pass) survey(braked bool) (windowShut bool) {
	upgrades := upkeep.JudgeUpgrades(p.r)
	p.r.Status.UpgradeStop = upgrades.Stop
	p.apply(upgrades.Decision)
	agenda := upkeep.Survey(p.r, Turns, braked)
	p.apply(agenda.Decision)
	for m, chore := range agenda.Chores {
		m.Chore = chore
	}
	return agenda.WindowShut
}
