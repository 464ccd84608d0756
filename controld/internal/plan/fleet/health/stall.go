package health

import (
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
)

// ExplainStall names the unheard machines whose timers the leader's own stalls have started over.
// The fleet says so once, since a write for each machine would starve the leader further.
func ExplainStall(r *roster.Roster) (notes plan.Notes) {
	if r.Now.Before(r.SeriesEnd()) {
		notes.WakeBy(r.Now.Add(r.Heartbeat)) // A further stall changes no record.
	}
	end := plan.Latest(r.SeriesEnd(), r.Stall.To.Add(r.Spec.Health.ReplaceAfter.Std()))
	if !r.Now.Before(end) {
		return notes
	}
	var names []string
	for _, m := range r.Members {
		heardAt, found := r.SeenOf(m.Machine).HeardAt, m.Status.Instance.FoundAt
		if m.Status.Agent == nil && found != nil {
			heardAt = found.Add(r.Spec.Health.StartupTimeout.Std())
		}
		// Every agent looks overdue for a moment after one pause, so that alone is no news.
		overdue := r.Stall.To.Sub(plan.Latest(heardAt, r.TermStart, r.Stall.First)) >= r.Silence() && r.Stall.From.After(r.Stall.First)
		if found != nil && !lifecycle.Ended(m.Machine) && heardAt.Before(r.Stall.From) && (m.Silent() || overdue && r.Now.Sub(heardAt) >= r.Silence()) {
			names = append(names, m.Name)
		}
	}
	if len(names) > 0 {
		notes.WakeBy(plan.Latest(r.Now.Add(r.Heartbeat), end))
		notes.Trouble(reason.LeaderStarved, "the leader was paused or short of CPU, so it cannot yet tell whether these unheard machines are dead: "+reason.Names(names),
			"they are heard, or the leader runs without a pause for replaceAfter; give its server more CPU")
	}
	return notes
}
