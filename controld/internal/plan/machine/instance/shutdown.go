package instance

import (
	"fmt"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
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
		until += ", or " + reason.Clock(first.Add(shutdownLimit))
	}
	p.Wait(reason.ShuttingDown, fmt.Sprintf("instance %d was not drained, so it is shut down before its delete", s.Instance.ID), until)
	last, repeat := seen.Shutdown.Last, shutdownRepeat
	if seen.Shutdown.Failed {
		repeat = p.Heartbeat
	}
	switch {
	case last.IsZero() && s.Instance.State == "offline":
		Look(p)
	case last.IsZero() || s.Instance.State == "running" && seen.InstanceAt.Sub(last) >= repeat:
		p.Ask(plan.Request{Call: cloud.Call{Op: cloud.OpShutdown}, Answered: shutdownAsked})
	case p.Due(plan.Latest(last, seen.InstanceAt).Add(min(max(minLinger, seen.InstanceAt.Sub(last)/2), 10*time.Second))):
		p.Ask(plan.Request{Call: cloud.Call{Op: cloud.OpGet}, Answered: shutdownSeen})
	}
	return false
}

func shutdownAsked(_ *state.Draft, w *plan.World, a plan.Answer) plan.Next {
	shutdown := &w.Seen[a.For.Name].Shutdown
	shutdown.Last, shutdown.Failed = w.Now, !worked(w, a, "shutting the instance down")
	return plan.Next{}
}

// shutdownSeen starts the limit, even if the call failed, as it does while an instance is busy.
// It does not start while Linode cannot be asked, since the delete would then follow at once.
func shutdownSeen(d *state.Draft, w *plan.World, a plan.Answer) plan.Next {
	if shutdown := &w.Seen[a.For.Name].Shutdown; a.Err == nil && shutdown.First.IsZero() {
		shutdown.First = w.Now
	}
	return looked(d, w, a)
}
