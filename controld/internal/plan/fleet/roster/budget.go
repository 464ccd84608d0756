package roster

import (
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Budget is a rollout's limits in whole machines.
type Budget struct{ Surge, Unavailable int }

// BudgetOf resolves an owner's limits: surge rounds up and unavailable down, and
// if both come to zero one machine may be unavailable, or nothing could move. A
// bare set needs a budget only for `skein replace`.
func BudgetOf(owner v1.Owner) Budget {
	rollout := owner.RolloutSpec()
	if rollout == nil {
		return Budget{Surge: 1}
	}
	replicas, limits := int(*rollout.Replicas), rollout.Strategy.RollingUpdate
	b := Budget{Surge: Scaled(limits.MaxSurge, replicas, true), Unavailable: Scaled(limits.MaxUnavailable, replicas, false)}
	if b == (Budget{}) {
		b.Unavailable = 1
	}
	b.Unavailable = min(b.Unavailable, replicas)
	if rollout.Template.Spec.App != nil && b.Surge > 0 { // The last machine of an application waits for a stand-in.
		b.Unavailable = min(b.Unavailable, max(0, replicas-1))
	}
	return b
}

// Spare returns how far an autoscaled fleet's replicas are above the size that is called for.
func Spare(owner v1.Owner) int {
	spec, status := v1.AutoscaleOf(owner), owner.OwnerStatus().Autoscale
	if spec == nil || status == nil {
		return 0
	}
	return int(max(0, *owner.SetSpec().Replicas-max(status.Desired, *spec.Min)))
}

// Scaled resolves a number or a percentage.
func Scaled(limit *intstr.IntOrString, of int, roundUp bool) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(limit, of, roundUp) // Validated when it was stored.
	return n
}

// Parallel is how many machines may move in place at once.
func (b Budget) Parallel(t *v1.Template) int {
	n := 1
	if c := t.Spec.Config; c != nil {
		n = int(c.MaxParallel)
	}
	if t.Spec.App != nil {
		n = max(n, b.Unavailable)
	}
	return n
}
