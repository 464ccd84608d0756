package fleet

import (
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/upkeep"
)

// survey marks the machines that are due upkeep, and reports whether the windows are shut.
func (p *pass) survey(braked bool) (windowShut bool) {
	upgrades := upkeep.JudgeUpgrades(p.r)
	p.r.Status.UpgradeStop = upgrades.Stop
	p.apply(upgrades.Decision)
	agenda := upkeep.Survey(p.r, braked)
	p.apply(agenda.Decision)
	for m, chore := range agenda.Chores {
		m.Chore = chore
	}
	return agenda.WindowShut
}
