package inplace

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// LeaveParallel is how many machines may leave a NodeBalancer at once.
func LeaveParallel(t *v1.Template, b roster.Budget) int {
	return max(roster.Parallel(t), b.Unavailable)
}

// Leave gives turns to machines that get traffic from every NodeBalancer in
// their spec, and still from one that it has dropped.
func Leave(r *roster.Roster, g *gate.Gate) (d roster.Decision) {
	change := gate.Change{Origin: gate.Rollout, Parallel: LeaveParallel(&r.History.Current().Template, r.Budget)}
	left := 0
	for _, m := range r.Members {
		if !m.InOldBalancer() || !m.Active() || m.Outgoing != "" || m.Status.Update != nil || m.Spec.Standby {
			continue
		}
		if left++; !m.Ready() || !lifecycle.InBalancers(m.Machine) || !d.HasRoom(r) {
			continue
		}
		if answer := g.Admit(m, change); answer == gate.Unheard {
			d.WakeBy(r.Now.Add(r.Heartbeat / 10))
		} else if answer == gate.Admitted {
			leaving := new(*m.Machine)
			leaving.Status.Update = &v1.UpdateStatus{Since: metav1.NewMicroTime(r.Now), Applied: true}
			d.Put(m, leaving)
			left--
		}
	}
	if left > 0 {
		d.Wait(reason.ChangingBalancers, fmt.Sprintf("%s still in a NodeBalancer that the template has dropped; they leave %d at a time", reason.Count(left, "machine"), change.Parallel),
			"every NodeBalancer in the template sends each of them traffic, and its turn comes")
	}
	return d
}
