package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const soakHeartbeats = 6

// SoakTime is how long the first machine to take a change must stay healthy.
func SoakTime(owner v1.Owner, settings plan.Settings) time.Duration {
	if spec := owner.RolloutSpec(); spec != nil && spec.Strategy.Soak != nil {
		return spec.Strategy.Soak.Std()
	}
	return soakHeartbeats * settings.Heartbeat
}

// soak returns how the trial of the current change stands, or nil if it needs none.
// A trial begins only if the change is on its way to a machine that has served.
func (c *Course) soak(r *roster.Roster) *v1.SoakStatus {
	length := SoakTime(r.Owner, r.Settings)
	if length == 0 || r.Proven() || r.Level < level.Third {
		return nil
	}
	var s *v1.SoakStatus
	if rollout := r.Status.Rollout; rollout != nil && rollout.Soak != nil && rollout.Soak.Converge == r.History.Converge {
		s = rollout.Soak
	}
	switch {
	case s != nil && s.Passed:
		return s
	case r.Members.Any(func(m *roster.Member) bool { return m.Domain.Changed && m.AwaitsRollout() && m.Started() }):
	case s == nil || !slices.ContainsFunc(r.Domains, hasCandidate):
		return nil
	}
	s = &v1.SoakStatus{Converge: r.History.Converge}
	message := fmt.Sprintf("one machine takes the change first, and must then stay healthy for %s", v1.Duration(length))
	until := "it has done so"
	if m, since := longestServing(r); m != nil {
		s.Machine, message = m.Name, fmt.Sprintf("%s has taken the change, and must stay healthy for %s before the rollout goes on", m.Name, v1.Duration(length))
		if until = c.awaitSoak(r, m, since.Add(length)); until == "" {
			s.Passed = true
			c.Note(r.Owner, reason.Soaked, "%s stayed healthy for %s after it took the change", m.Name, v1.Duration(length))
			return s
		}
	}
	c.Soaking = true
	c.Wait(reason.Soaking, message, until)
	return s
}

// hasCandidate reports whether a domain has, or will get, a machine that can try the change.
func hasCandidate(d *roster.Domain) bool {
	return d.Changed && (d.Members.Count((*roster.Member).Counted) < d.Want || d.Members.Any(func(m *roster.Member) bool {
		return m.AwaitsRollout() || m.CouldTestChange() && m.HasChange() && !m.Spec.Standby
	}))
}

// longestServing returns the machine that has served longest with the change, and since when.
// A new leader has not watched it, and so starts over.
func longestServing(r *roster.Roster) (first *roster.Member, since time.Time) {
	for _, m := range r.Members {
		_, serves := lifecycle.AvailableFrom(m.Machine, r.Spec)
		if !m.TestsChange() || !serves || m.Status.Update != nil && !m.Status.Update.Applied {
			continue
		}
		at := plan.Latest(lifecycle.ServingSince(m.Machine), r.SeenOf(m.Machine).RevisionAt)
		if m.Status.ReadyRevision == orders.Revision(m.Machine) && (first == nil || at.Before(since)) {
			first, since = m, at
		}
	}
	return first, since
}

// awaitSoak says what a machine's soak still waits for, or nothing once it is over.
// Silence is noticed late, so only word from after its end counts.
func (c *Course) awaitSoak(r *roster.Roster, m *roster.Member, end time.Time) (until string) {
	if r.Assumed {
		return ""
	}
	report, agent := r.SeenOf(m.Machine).Report, plan.Subject{Kind: plan.OfAgent, Name: string(m.UID)}
	until = reason.Clock(end) + ", if the latest try of each check has passed"
	if report == nil {
		c.Awaits = append(c.Awaits, agent)
		return "the new leader has heard from its agent, and has watched it for that long"
	}
	if !c.Passed(r.Now, end) {
		return until
	}
	switch lacking := r.Unconfirmed(m.Machine, end); {
	case len(lacking) > 0:
		c.Awaits = append(c.Awaits, lacking...)
	case report.Faltering != "":
		c.Awaits, until = append(c.Awaits, agent), "its check "+report.Faltering+" passes again"
	case !report.Ready:
		c.Awaits = append(c.Awaits, agent)
	default:
		return ""
	}
	return until
}
