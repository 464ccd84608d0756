package autoscale

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/internal/window"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// calendar keeps the schedules' floor until one of them opens or closes.
type calendar struct {
	of          []v1.Schedule
	claim       Claim
	from, until time.Time
}

func (c *calendar) floor(schedules []v1.Schedule, now time.Time) Claim {
	if slices.Equal(schedules, c.of) && !now.Before(c.from) && now.Before(c.until) {
		return c.claim
	}
	*c = calendar{of: schedules, from: now, until: now.Add(24 * time.Hour)}
	for _, s := range schedules {
		w, err := window.New(s.Cron, s.TimeZone, s.For.Std())
		open, until := true, c.until // A zone that only this server lacks must not shrink the fleet.
		if err == nil {
			open, until = w.At(now)
		}
		if open {
			c.claim.atLeast(Claim{int(s.Min), BySchedule, fmt.Sprintf("schedule %s asks for at least %d", s.Name, s.Min)})
		}
		if !until.IsZero() && until.Before(c.until) {
			c.until = until
		}
	}
	return c.claim
}
