package fleet

import (
	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
)

// awaitRewrite reports whether any agent has yet to say how it fared with a Secret that was given to all at once.
// One that failed is then trouble on its own machine.
func (p *pass) awaitRewrite() bool {
	r := p.r
	if r.History.Written == r.History.Rewritten {
		return false
	}
	id, left := orders.SecretsID(r.History), 0
	for _, m := range r.Members {
		report := r.SeenOf(m.Machine).Report
		switch {
		case !m.Active() || !m.Started() || m.Silent():
		case report != nil && report.Level() < level.Third: // It does not say.
		case report == nil || report.Secrets == nil || report.Secrets.ID != id || report.Secrets.Error != "" && !lifecycle.SecretUnwritten(m.Machine):
			if left++; left == 1 {
				p.Awaits = append(p.Awaits, plan.Subject{Kind: plan.OfAgent, Name: string(m.UID)})
			}
		}
	}
	if left > 0 {
		p.Wait(reason.WritingSecrets, reason.Count(left, "machine")+" still to write a Secret's new value", "their agents report that they have")
		return true
	}
	r.History = new(*r.History)
	r.History.Written = r.History.Rewritten
	state.Histories.Put(p.d, r.History)
	return false
}
