package autoscale

import (
	"fmt"
	"math"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// usualSteps is allowed for drain steps until the fleet has shown how long they take.
const usualSteps, longestDrain = 3 * time.Minute, 45 * time.Minute

// DrainTime estimates how long a machine takes to leave. Steps is how long its
// drain steps were last seen to take, or zero.
func DrainTime(t *v1.TemplateSpec, steps time.Duration) time.Duration {
	var delay time.Duration
	if value := t.ProviderSpec.Value; value != nil {
		for _, nb := range value.NodeBalancers {
			delay = max(delay, nb.DrainDelay.Std())
		}
	}
	if steps == 0 && len(t.Drain.Steps) > 0 {
		steps = min(usualSteps, t.Drain.Timeout.Std())
	}
	return min(delay+steps, longestDrain)
}

// HourEnding reports whether a surplus machine should start to leave now, so as
// to be gone just before Linode bills its next hour. Once that is too late, it
// may as well serve that hour.
func HourEnding(billedFrom, now time.Time, drain, heartbeat time.Duration) bool {
	const deleting = 30 * time.Second
	spare := time.Hour - now.Sub(billedFrom)%time.Hour - drain - deleting
	return spare > 0 && spare <= max(90*time.Second, 3*heartbeat)
}

// Affordable is the ceiling that a monthly budget sets on a fleet of this size.
// Its machines cost held on average, and each further one will cost next.
func Affordable(budget float64, size int, held, next float64) Claim {
	const cent = 0.005
	n, each := mostNeeded, next
	if left := budget + cent - held*float64(size); left < 0 {
		n, each = int((budget+cent)/held), held
	} else if next > 0 {
		n = size + int(math.Min(left/next, mostNeeded))
	}
	return Claim{n, ByCost, fmt.Sprintf("maxMonthlyCost ($%.2f) pays for %d at $%.2f a month", budget, n, each)}
}
