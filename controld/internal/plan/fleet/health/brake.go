package health

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
)

// Brake is whether replacement is stopped because so many machines look
// unhealthy that the fault is more likely ours than theirs.
type Brake struct {
	plan.Notes
	// Why is empty while the brake is off.
	Why string
	// MayReplace is also false in the pass that lifts the brake, when every timer starts over.
	MayReplace bool
}

// BrakeOf judges a fleet. Machines that a failed revision cut off are explained, and do not count.
func BrakeOf(r *roster.Roster) (b Brake) {
	limit := r.Spec.Health.MaxUnhealthy
	var sick, size, cutOff int
	suspect := false
	for _, m := range r.Members {
		ill := lifecycle.Unhealthy(m.Machine)
		if ill || m.Active() {
			size++
		}
		switch {
		case lifecycle.Ended(m.Machine), lifecycle.DownForUpkeep(m.Machine):
		case m.Status.CutOff:
			cutOff++
		case ill:
			sick, suspect = sick+1, true
		case m.Silent():
			suspect = true
		}
	}
	allowed := max(1, roster.Scaled(limit, size, false))
	silentAllowed := max(1, roster.Scaled(limit, r.Enrolled, false))
	if limit.Type == intstr.Int {
		silentAllowed = max(allowed, allowed*r.Enrolled/max(1, size))
	}
	b.Watchful = suspect
	if sick > allowed {
		b.Why = fmt.Sprintf("%d of %d machines are unhealthy, and maxUnhealthy (%s) allows %d", sick, size, limit, allowed)
	} else if suspect && r.Silent-cutOff > silentAllowed {
		b.Why = fmt.Sprintf("%d of the cluster's %d agents are silent, and maxUnhealthy (%s) allows %d", r.Silent, r.Enrolled, limit, silentAllowed)
	}
	b.MayReplace = b.Why == "" && !lifecycle.ReplacementStopped(r.Owner)
	if b.Why != "" {
		b.Trouble(reason.ReplacementStopped, b.Why, "enough of them recover, you raise health.maxUnhealthy, or you delete the dead ones with --force")
	}
	return b
}
