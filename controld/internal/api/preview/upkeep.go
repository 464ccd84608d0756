package preview

import (
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// upkeepBefore returns a fleet's upkeep as it was before an apply.
func upkeepBefore(out admit.Outcome, after state.Reader, ref v1.Ref) v1.Upkeep {
	if o, applied := each.Find(out.Before, func(o v1.Object) bool { return o != nil && v1.RefOf(o) == ref }); applied {
		return v1.UpkeepOf(o.(v1.Owner))
	}
	return v1.UpkeepOf(state.OwnerOf(after, ref))
}

// newlyExpired names the machines that an apply puts past their lifetime, of those that would otherwise stay.
func newlyExpired(out admit.Outcome, after state.Reader, ref v1.Ref, staying []*v1.Machine, now time.Time) []string {
	was, is := upkeepBefore(out, after, ref), v1.UpkeepOf(state.OwnerOf(after, ref))
	expired := func(m *v1.Machine, u v1.Upkeep) bool {
		at, expires := lifecycle.ExpiresAt(m, u)
		return expires && !now.Before(at)
	}
	newly := each.Where(staying, func(m *v1.Machine) bool { return expired(m, is) && !expired(m, was) && !lifecycle.Pinned(m) })
	return each.Map(newly, (*v1.Machine).GetName)
}

func addUpkeep(p *v1.OwnerPlan, out admit.Outcome, after state.Reader, staying []*v1.Machine, now time.Time) {
	was, is := upkeepBefore(out, after, p.Ref), v1.UpkeepOf(state.OwnerOf(after, p.Ref))
	when := ", within the budgets"
	if len(is.Windows) > 0 {
		when += " and the upkeep windows"
	}
	if expired := newlyExpired(out, after, p.Ref, staying, now); len(expired) > 0 {
		p.InPlace = slices.DeleteFunc(p.InPlace, func(name string) bool { return slices.Contains(expired, name) })
		p.Replace, p.Peak = append(p.Replace, expired...), max(p.Peak, p.After+min(len(expired), roster.BudgetOf(state.OwnerOf(after, p.Ref)).Surge))
		p.Notes = append(p.Notes, reason.Count(len(expired), "machine")+" would be past maxLifetime, and be replaced"+when)
	}
	if p.Before > 0 && is.Reboot == v1.RebootWhenRequired && was.Reboot != is.Reboot {
		p.Notes = append(p.Notes, "machines that already ask for a reboot would be drained and rebooted"+when)
	}
	if p.Before > 0 && is.Agent == v1.AgentAuto && was.Agent != is.Agent {
		p.Notes = append(p.Notes, "agents that are older than the servers' package would be upgraded"+when)
	}
}
