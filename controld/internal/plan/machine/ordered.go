package machine

import (
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// explainOrders shows on a machine each order that has yet to begin. Its fleet says why.
func explainOrders(p *plan.Step) {
	s := &p.M.Status
	if s.Removal != nil {
		return
	}
	frozen, standby := p.Cluster.Frozen != "", lifecycle.InStandby(p.M)
	for _, order := range []struct {
		waits bool
		what  string
	}{
		{s.Replace, "to be replaced"},
		{s.Upkeep.RebootOrdered, "to be rebooted"},
		{s.Upkeep.UpgradeOrdered, "to get a new agent"},
		{s.Converge != nil && p.M.Spec.Converges(), "to " + lifecycle.Convergence(p.M)},
		{frozen && p.M.Spec.Standby && !standby, "to be drained for standby"},
		{frozen && !p.M.Spec.Standby && standby, "to return from standby"},
	} {
		if order.waits {
			p.Wait(reason.Queued, "the machine is "+order.what, untilTurn(p))
		}
	}
}

func untilTurn(p *plan.Step) string {
	if p.Cluster.Frozen != "" {
		return "you run `skein cluster resume`, and its turn comes"
	}
	return "its turn comes; `skein describe " + v1.RefOf(p.Owner).String() + "` says what the fleet waits for"
}
