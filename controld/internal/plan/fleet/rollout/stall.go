package rollout

import (
	"fmt"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// explainStall says what kept a rollout from its progressDeadline, and what ends the stop.
func explainStall(r *roster.Roster) (message, until string) {
	message = fmt.Sprintf("no progress for progressDeadline (%s)", r.Owner.RolloutSpec().ProgressDeadline)
	cause, found := culprit(r)
	if found {
		message += ": " + cause.Message
	}
	switch {
	case !found || !reason.OutsideTemplate(cause.Reason):
		return message, "you apply a fixed template, undo the rollout, or run " + resume(r)
	case r.Members.Any((*roster.Member).AwaitsRollout):
		return message, cause.Until + ", and you then run " + resume(r)
	}
	return message, cause.Until
}

// culprit returns the wait of a machine that should have made progress, or else one of the fleet's own.
func culprit(r *roster.Roster) (v1.Wait, bool) {
	for _, trouble := range []bool{true, false} {
		for _, m := range r.Members {
			w, found := each.Find(m.Status.Waiting, func(w v1.Wait) bool { return w.Trouble == trouble && !reason.Queued.Is(w.Reason) })
			if found && m.Status.Removal == nil && !m.Available && !m.Pinned() && (m.HasChange() || !m.Started()) {
				w.Message = m.Name + ": " + w.Message
				return w, true
			}
		}
	}
	return each.Find(r.Status.Waiting, func(w v1.Wait) bool {
		return reason.OutsideTemplate(w.Reason) || reason.CreatesSlowed.Is(w.Reason)
	})
}
