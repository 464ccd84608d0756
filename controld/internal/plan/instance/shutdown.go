package instance

import (
	"fmt"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/reason"
	"github.com/skein-fleet/skein/controld/internal/state"
)

const (
	// shutdownLimit leaves room for a guest that uses all of systemd's 90 s to stop a unit.
	shutdownLimit = 3 * time.Minute
	// shutdownRepeat is how long an instance may go on running before the call is taken to have done nothing.
	shutdownRepeat = 30 * time.Second
)

// shutDown reports whether an instance may be deleted. One that was not drained is
// first shut down, so that its services stop and its volumes are unmounted.
func shutDown(p *plan.Step) bool {
	s, seen := &p.M.Status, p.Seen
	undrained := s.Drain != nil && s.Drain.AcknowledgedAt == nil && s.StartedAt != nil && !s.Removal.Force
	if !undrained || !seen.DeletedAt.IsZero() || s.Instance.State == "deleting" {
		return true
	}
	// An older "offline" may be from before a boot.
	if s.Instance.State == "offline" && !seen.InstanceAt.Before(s.Removal.CommittedAt.Time) {
		return true
	}
	until := "Linode reports it offline"
	if first := seen.Shutdown.First; !first.IsZero() {
		if p.Due(first.Add(shutdownLimit)) {
			return true
		}
		until += ", or " + explain.Clock(first.Add(shutdownLimit))
	}
	p.Wait(reason.ShuttingDown, fmt.Sprintf("instance %d was not drained, so it is shut down before its delete", s.Instance.ID), until)
	last := seen.Shutdown.Last
	switch {
	case last.IsZero() && s.Instance.State == "offline":
		Look(p)
	case last.IsZero() || s.Instance.State == "running" && seen.InstanceAt.Sub(last) >= shutdownRepeat:
		p.Ask(plan.Request{Call: cloud.Call{Op: cloud.OpShutdown}, Answered: shutdownAsked})
	case p.Due(plan.Latest(last, seen.InstanceAt).Add(min(max(minLinger, seen.InstanceAt.Sub(last)/2), 10*time.Second))):
		Look(p)
	}
	return false
}

// shutdownAsked starts the wait even if Linode refuses, as it does while an instance is busy or off.
// It does not start while Linode cannot be asked, since the delete would then follow at once.
func shutdownAsked(_ *state.Draft, w *plan.World, a plan.Answer) plan.Next {
	if a.Is(cloud.Invalid) {
		a.Err = nil
	}
	if shutdown := &w.Seen[a.For.Name].Shutdown; worked(w, a, "shutting the instance down") {
		if shutdown.Last = w.Now; shutdown.First.IsZero() {
			shutdown.First = w.Now
		}
	}
	return plan.Next{}
}
