package leader

import (
	"github.com/skein-fleet/skein/controld/internal/notify/backlog"
	"github.com/skein-fleet/skein/controld/internal/notify/trouble"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/cluster/dryrun"
	"github.com/skein-fleet/skein/controld/internal/plan/cluster/gossipkey"
	"github.com/skein-fleet/skein/controld/internal/plan/cluster/inventory"
	"github.com/skein-fleet/skein/controld/internal/plan/cluster/tidy"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/autoscale"
	"github.com/skein-fleet/skein/controld/internal/plan/job"
	"github.com/skein-fleet/skein/controld/internal/plan/machine"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/balancer"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/placement"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/slot"
	"github.com/skein-fleet/skein/controld/internal/plan/runs"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// planners makes every planner for one term.
func planners(board *autoscale.Board, ledger *trouble.Ledger) []plan.Planner {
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
		runs.Planner(),
		job.Planner(),
		placement.Planner(),
		balancer.Planner(),
		tidy.Planner(),
		ledger.Planner(),
		backlog.Planner(ledger),
	}, slot.Planners()...)
}
