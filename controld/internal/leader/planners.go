package leader

import (
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/autoscale"
	"github.com/skein-fleet/skein/controld/internal/plan/balancer"
	"github.com/skein-fleet/skein/controld/internal/plan/dryrun"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/plan/gossipkey"
	"github.com/skein-fleet/skein/controld/internal/plan/inventory"
	"github.com/skein-fleet/skein/controld/internal/plan/machine"
	"github.com/skein-fleet/skein/controld/internal/plan/notify"
	"github.com/skein-fleet/skein/controld/internal/plan/placement"
	"github.com/skein-fleet/skein/controld/internal/plan/slot"
	"github.com/skein-fleet/skein/controld/internal/plan/tidy"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// planners makes every planner for one term.
func planners(board *autoscale.Board) []plan.Planner {
	return append([]plan.Planner{
		inventory.Planner(tidy.Subject, plan.Subject{Kind: plan.OfPort}, slot.Listings),
		inventory.Maintenance(),
		gossipkey.Planner(),
		machine.Planner(),
		fleet.Planner(v1.KindMachinePool),
		fleet.Planner(v1.KindMachineDeployment),
		fleet.Planner(v1.KindMachineSet),
		autoscale.Planner(board),
		dryrun.Planner(),
		placement.Planner(),
		balancer.Planner(),
		tidy.Planner(),
		notify.Planner(),
	}, slot.Planners()...)
}
