// Package blame decides whether a machine's failure is the fault of the change that reached it.
package blame

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/machine/instance"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Verdict is what a fleet's changed machines say about the change.
type Verdict struct {
	roster.Decision
	// Blame names a machine that the change broke, and how.
	Blame string
	// Suspects have failed, and may yet be explained. They hold the gate, and are not healed.
	Suspects roster.Members
	// LinodeAtWork is true while Linode's own work keeps a machine's turn from ending.
	LinodeAtWork bool
}

// failure is a changed machine that does not serve.
type failure struct {
	*roster.Member
	how string
	// at is when that was first seen, and due when it has lasted long enough to count.
	at, due time.Time
}

// Judge looks at every machine that a change has reached. Braked says whether replacement is stopped.
func Judge(r *roster.Roster, braked bool) (v Verdict) {
	blamed := r.Status.Rollout != nil && r.Status.Rollout.Blame != ""
	for _, m := range r.Members {
		if u := m.Status.Update; u != nil && u.Failed && m.Updating() && m.HasChange() && !r.Assumed && mendable(r, m) {
			v.awaitFix(r, m)
			continue
		}
		if mending := blamed && m.HasChange() || m.NeedsUpdate && m.AwaitsRollout(); m.Status.BrokenAt != nil && !mending { // No mending is to come, so healing takes over.
			released := new(*m.Machine)
			released.Status.BrokenAt = nil
			v.Put(m, released)
			continue
		}
		if m.Available || r.Assumed || !m.Started() || !m.Active() || m.InUpkeep() {
			continue
		}
		if f, failed := examine(r, m); failed {
			v.weigh(r, f, braked)
		}
	}
	if len(v.Suspects) > 0 {
		m := v.Suspects[0]
		v.Trouble(reason.MachineSuspect, fmt.Sprintf("%s failed after the change reached it, so no other machine is changed for now: %s", m.Name, lifecycle.Condition(m.Status.Conditions, v1.ConditionReady).Message),
			"it recovers, Linode reports work on it, or Skein blames the change and stops the rollout")
	}
	return v
}

// awaitFix marks for mending a machine that a failed run left unready. The failure stops the
// rollout only while the machine has the change, so the blame takes over when the mending is due.
func (v *Verdict) awaitFix(r *roster.Roster, m *roster.Member) {
	switch {
	case m.Status.BrokenAt == nil && v.HasRoom(r):
		broken := new(*m.Machine)
		broken.Status.BrokenAt = plan.Stamp(r.Now)
		v.Put(m, broken)
	case m.Status.BrokenAt != nil && v.Passed(r.Now, lifecycle.MendAt(m.Machine, &r.Spec.Health)):
		v.blame(m, lifecycle.Condition(m.Status.Conditions, v1.ConditionConfigInSync).Message)
	}
}

// blame keeps the first machine that it is given.
func (v *Verdict) blame(m *roster.Member, how string) {
	if v.Blame == "" {
		v.Blame = fmt.Sprintf("%s failed after the change reached it: %s", m.Name, how)
	}
}

func examine(r *roster.Roster, m *roster.Member) (f failure, failed bool) {
	s, holder := &m.Status, m.Updating() && !m.NeedsUpdate
	ready := lifecycle.Condition(s.Conditions, v1.ConditionReady)
	f = failure{Member: m, how: ready.Message, at: ready.LastTransitionTime.Time}
	worked := s.ReadyRevision == orders.Revision(m.Machine)
	pardoned := r.Status.Rollout != nil && !f.at.After(r.Status.Rollout.ResumedAt.Time)
	if !holder && (m.Ready() || !worked || pardoned || !onTrial(r, m)) {
		return f, false
	}
	seen, patience := r.SeenOf(m.Machine), r.Spec.Health.ReplaceAfter.Std()
	reported := seen.Report != nil && seen.Report.Revision == orders.Revision(m.Machine)
	switch {
	case m.Silent():
		f.at = lifecycle.Condition(s.Conditions, v1.ConditionAgentConnected).LastTransitionTime.Time
		// Agents that fall silent together are noticed up to a heartbeat apart.
		f.due = plan.Latest(f.at.Add(2*r.Heartbeat), r.WatchedSince(m.Machine).Add(r.Silence()))
	case worked && !m.Ready() && reported && !seen.Report.Ready, reported && reason.OfApp(ready.Reason):
		f.due = f.at
	case worked && !m.Ready():
		f.due = plan.Latest(f.at, r.WatchedSince(m.Machine)).Add(patience)
	case reported && s.Update.Applied && (!m.Ready() || !lifecycle.InBalancers(m.Machine)):
		// A service may take a while to return from its change. Its turn lasts meanwhile.
		resumed := lifecycle.Condition(s.Conditions, v1.ConditionDrained).LastTransitionTime.Time
		f.at = plan.Latest(seen.RevisionAt, s.Update.Since.Time, resumed).Add(patience)
		f.due, f.how = f.at, fmt.Sprintf("it has not served for replaceAfter (%s): %s", r.Spec.Health.ReplaceAfter, whyNot(m))
	default:
		return f, false
	}
	return f, true
}

func whyNot(m *roster.Member) string {
	if m.Ready() {
		return "a NodeBalancer sends it no traffic"
	}
	return lifecycle.Condition(m.Status.Conditions, v1.ConditionReady).Message
}

// onTrial reports whether a machine runs something that has not completed, and that there is a way back from.
func onTrial(r *roster.Roster, m *roster.Member) bool {
	if !m.Domain.Changed || !m.HasChange() {
		return false
	}
	return revision.LastGood(r.History) != nil || r.Members.Any(func(m *roster.Member) bool { return m.LacksChange() && m.Started() })
}

// mendable reports whether a return to the last good revision would reach a broken machine in place.
func mendable(r *roster.Roster, m *roster.Member) bool {
	good := revision.LastGood(r.History)
	return r.Level >= level.Third && m.Domain.Changed && good != nil && !m.Ready() && !m.Silent() &&
		revision.In(good, m.Domain.Name).Hashes.Instance == m.Status.Revision.Instance
}

func (v *Verdict) weigh(r *roster.Roster, f failure, braked bool) {
	if !v.Passed(r.Now, f.at) {
		return
	}
	seen, patience := r.SeenOf(f.Machine), r.Spec.Health.ReplaceAfter.Std()
	working := seen.LinodeWorkAt.After(f.Status.StartedAt.Time) && f.at.Sub(seen.LinodeWorkAt) < r.Silence()+r.Heartbeat
	switch {
	case !f.Updating() && (working || f.Status.Instance.State == "offline"):
		return
	case working && !v.Passed(r.Now, seen.LinodeWorkAt.Add(patience)):
		v.LinodeAtWork = true
		return
	case working: // Only a fresh answer can say that the work is over.
		f.due = plan.Latest(f.due, seen.LinodeWorkAt.Add(patience))
	}
	shared := false
	if f.Silent() {
		var returned time.Time
		shared, returned = others(r, f)
		f.due = plan.Latest(f.due, returned.Add(r.Silence()), r.BrakeLifted[r.Ref].Add(r.Silence()))
	}
	if shared {
		v.Watchful, f.due = true, plan.Latest(f.due, f.at.Add(patience))
	}
	if shared && braked || !v.Passed(r.Now, f.due) || !v.linodeAsked(r, f) || !v.HasRoom(r) {
		v.Suspects = append(v.Suspects, f.Member)
		return
	}
	v.blame(f.Member, f.how)
	judged := f.Machine
	if f.Updating() {
		judged = endTurn(judged)
	}
	if f.Status.BrokenAt == nil && mendable(r, f.Member) {
		judged = new(*judged)
		judged.Status.BrokenAt = plan.Stamp(r.Now)
	}
	if judged != f.Machine {
		v.Put(f.Member, judged)
	}
}

// others reports whether machines that the change did not reach fell silent
// too, which points at the network, and when the last of them returned.
func others(r *roster.Roster, f failure) (shared bool, returned time.Time) {
	enrolled, silent := r.Enrolled, r.Silent
	for _, m := range r.Members {
		if m.Status.Agent == nil || lifecycle.Ended(m.Machine) {
			continue
		}
		if enrolled--; lifecycle.DownForUpkeep(m.Machine) {
			continue
		} else if m.Silent() {
			silent--
		}
		switch at := lifecycle.Condition(m.Status.Conditions, v1.ConditionAgentConnected).LastTransitionTime.Time; {
		case !m.LacksChange() || m.Status.CutOff || at.Before(f.at.Add(-r.Silence())):
		case m.Silent():
			shared = true
		default:
			returned = plan.Latest(returned, at)
		}
	}
	return shared || silent > 1 && 2*silent > enrolled, returned
}

// linodeAsked reports whether Linode has had its chance to explain a failure.
func (v *Verdict) linodeAsked(r *roster.Roster, f failure) bool {
	asked := true
	if r.MaintenanceAt.Before(f.due) {
		asked, v.Awaits = false, append(v.Awaits, plan.Subject{Kind: plan.OfMaintenance})
	}
	if r.SeenOf(f.Machine).InstanceAt.Before(f.due) {
		asked = false
		v.Add(plan.Notes{Next: instance.Inquire(r.World, f.Machine, plan.FleetSubject(r.Ref))})
	}
	if err := r.SeenOf(f.Machine).Inquiry.Err; !asked && err != nil && !reason.Has(v.Waits, reason.Reason(err.Fault)) {
		v.CallFailed("asking about "+f.Name, err)
	}
	return asked
}

// endTurn ends a failed machine's turn. The blame now keeps the others waiting.
func endTurn(m *v1.Machine) *v1.Machine {
	m = new(*m)
	if u := m.Status.Update; u.Applied {
		m.Status.Update = nil
	} else {
		m.Status.Update = new(*u)
		m.Status.Update.CatchUp = true
	}
	return m
}

// CutOff has machines replaced that a failed revision left silent, since no
// order can bring them back. Some machine must be Ready, or the fault may be ours.
func CutOff(r *roster.Roster) (d roster.Decision) {
	for _, m := range r.Members {
		// One that the rollback has chosen already would otherwise wait for its drain while it shows life.
		leaving := m.NeedsNewInstance && m.Started() && m.Status.Removal != nil && !lifecycle.Ended(m.Machine)
		if !m.LacksChange() && !leaving || !m.Silent() || m.Status.CutOff || m.InUpkeep() || lifecycle.WhyNotReplaced(m.Machine, &r.Spec.Health) != "" {
			continue
		}
		if RunsFailed(r, m) && r.Members.Any((*roster.Member).Ready) && d.HasRoom(r) {
			lost := new(*m.Machine)
			lost.Status.CutOff, lost.Status.Replace = true, true
			d.Put(m, lost)
			d.Warn(m, reason.CutOff, "its agent went silent on a revision that failed, so the machine will be replaced")
		}
	}
	return d
}

// RunsFailed reports whether a machine is ordered to run a revision whose rollout stopped.
func RunsFailed(r *roster.Roster, m *roster.Member) bool {
	return slices.ContainsFunc(r.History.Revisions, func(rev state.Revision) bool {
		if rev.Failed == "" {
			return false
		}
		hashes := revision.In(&rev, m.Domain.Name).Hashes
		return hashes.Instance == m.Status.Revision.Instance && hashes.InPlace == m.Status.Revision.InPlace
	})
}
