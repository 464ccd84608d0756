package metrics

import (
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (g gauges) upkeep(view state.View) {
	now := time.Now()
	for _, owner := range state.Fleets(view) {
		fleet, due := v1.RefOf(owner), map[v1.Chore]float64{}
		for _, m := range state.Machines.InFleet(view, fleet) {
			u := m.Status.Upkeep
			at, expires := lifecycle.ExpiresAt(m, v1.UpkeepOf(owner))
			due[v1.ChoreExpiry] += one(expires && !now.Before(at))
			due[v1.ChoreReboot] += one(u.RebootRequired || u.Pending(v1.ChoreReboot))
			due[v1.ChoreUpgrade] += one(u.Pending(v1.ChoreUpgrade))
		}
		for chore, n := range due {
			g.add("upkeep_due_machines", "Machines for which an expiry, a reboot or an agent upgrade is due or under way.", n, "fleet", fleet.String(), "chore", string(chore))
		}
		g.add("agent_upgrade_stopped", "1 while a failure has stopped the fleet's agent upgrade.", one(owner.OwnerStatus().UpgradeStop != nil), "fleet", fleet.String())
	}
}
