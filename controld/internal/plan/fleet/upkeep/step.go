package upkeep

import (
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func reportOf(p *plan.Step) agentproto.UpkeepReport {
	if r := p.Seen.Report; r != nil && r.Upkeep != nil {
		return *r.Upkeep
	}
	return agentproto.UpkeepReport{}
}

// Observe records what the agent says of upkeep, and whether a reboot has happened.
func Observe(p *plan.Step) {
	s, r := &p.M.Status, reportOf(p)
	u := &s.Upkeep
	if !lifecycle.Active(p.M) {
		*u = v1.MachineUpkeep{RebootRequired: u.RebootRequired, JustRebooted: u.JustRebooted, RebootedAt: u.RebootedAt,
			RebootRepeats: u.RebootRepeats, RebootUnknown: u.RebootUnknown} // Its orders and its turn are void.
	}
	if p.Seen.Report == nil || s.Agent == nil {
		return
	}
	if able := r.Boot != ""; s.Agent.Upkeep != able || s.Agent.Package != r.Package {
		s.Agent = new(*s.Agent)
		s.Agent.Upkeep, s.Agent.Package = able, r.Package
	}
	if lifecycle.DrainedForUpkeep(p.M) && u.Turn.Chore == v1.ChoreReboot && u.Turn.AskedAt != nil {
		observeBoot(p, r.Boot)
	}
	observeRequest(p, r)
}

func serves(p *plan.Step) bool { return p.M.Status.ReadySince != nil && lifecycle.InBalancers(p.M) }

// overdue gives a machine the time that healing would.
func overdue(p *plan.Step, since time.Time) bool {
	patience := max(p.Owner.SetSpec().Health.ReplaceAfter.Std(), p.Silence()+2*p.Heartbeat)
	return p.Due(plan.Latest(since, p.WatchedSince(p.M)).Add(patience))
}
