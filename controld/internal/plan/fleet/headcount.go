package fleet

import (
	"fmt"

	"github.com/skein-fleet/skein/controld/internal/reason"
)

// headcount counts the machines that a drain may rely on to keep serving.
//
// The stored state says who was available to an earlier leader, which may be as
// long ago as an outage lasted. So only those that this leader has heard count.
type headcount struct {
	f                *fleetPlan
	serving, unheard int
}

func (f *fleetPlan) headcount() headcount {
	serving := count(f.members, f.serves)
	return headcount{f: f, serving: serving, unheard: count(f.members, (*member).isAvailable) - serving}
}

func (f *fleetPlan) serves(m *member) bool {
	if !m.available || f.projecting {
		return m.available
	}
	seen := f.SeenOf(m.Machine)
	return seen.Report != nil && seen.Report.Ready && !seen.HeardAt.Before(f.Since)
}

// without returns how many would serve if m were drained.
func (c *headcount) without(m *member) int {
	if c.f.serves(m) {
		return c.serving - 1
	}
	return c.serving
}

// allows reports whether draining m leaves enough that serve.
func (c *headcount) allows(m *member, needed int) bool { return !m.available || c.without(m) >= needed }

// wait explains a drain that was not allowed.
func (c *headcount) wait(what string, needed int, until string) {
	if c.unheard > 0 {
		c.f.WakeBy(c.f.Now.Add(c.f.Heartbeat / 10)) // Hearing an agent changes no record, so nothing else would.
		c.f.Wait(reason.AvailabilityBudget, fmt.Sprintf("%s; at least %d must be available, and the leader has yet to hear from some", what, needed),
			"their agents report to it")
		return
	}
	c.f.Wait(reason.AvailabilityBudget, fmt.Sprintf("%s; %d are available and at least %d must be", what, c.serving, needed), until)
}
