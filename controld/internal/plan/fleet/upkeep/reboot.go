package upkeep

import (
	"fmt"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/turn"
	"github.com/skein-fleet/skein/controld/internal/plan/machine/instance"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Reboot drains a machine, and has Linode reboot its instance.
var Reboot = chore{
	name: v1.ChoreReboot, wait: reason.Rebooting, what: "due a reboot", advance: advanceReboot,
	parallel: func(r *roster.Roster) int { return max(1, r.Budget.Unavailable) },
	wanted:   wantsReboot,
	begin: func(q *turn.Queue, m *roster.Member, _ *v1.UpkeepTurn) {
		if m.Status.Upkeep.RebootOrdered {
			q.Note(m, reason.Rebooting, "it is drained for the reboot that an operator ordered")
		} else {
			q.Note(m, reason.Rebooting, "it is drained for the reboot that its distribution asks for")
		}
	},
}.kind()

// quiet is how soon after a reboot a request counts as a repeat. Updates come daily at most, so a second repeat is a loop.
const quiet = 12 * time.Hour

func wantsReboot(r *roster.Roster, m *roster.Member, ordered bool) (bool, turn.Obstacle) {
	const byHand = "they stop asking, or you run `skein reboot`"
	switch u := &m.Status.Upkeep; {
	case (ordered || u.RebootRequired) && reason.Has(m.Status.Waiting, reason.VolumeAmbiguous):
		return false, turn.Obstacle{Reason: reason.VolumeAmbiguous, Message: "these machines are not rebooted while the labels of their volumes are in doubt", Until: "you correct the labels"}
	case ordered || v1.UpkeepOf(r.Owner).Reboot != v1.RebootWhenRequired:
		return ordered, turn.Obstacle{}
	case u.RebootRequired && u.JustRebooted:
		return false, turn.Obstacle{Reason: reason.RebootFutile, Message: "these machines still ask for a reboot just after one, so Skein does not reboot them again", Until: byHand}
	case u.RebootRequired && u.RebootRepeats > 1:
		return false, turn.Obstacle{Reason: reason.RebootFutile, Message: "these machines asked again within 12 hours of each of their last two reboots, so Skein does not reboot them again", Until: byHand}
	case !u.RebootRequired && u.RebootUnknown != "":
		return false, turn.Obstacle{Reason: reason.RebootUnknown, Message: "these machines cannot tell whether they need a reboot (" + u.RebootUnknown + ")", Until: "they can tell, or you set spec.upkeep.reboot to Never"}
	}
	return m.Status.Upkeep.RebootRequired, turn.Obstacle{}
}

// observeRequest records whether the distribution asks for a reboot, and whether that repeats.
func observeRequest(p *plan.Step, r agentproto.UpkeepReport) {
	u := &p.M.Status.Upkeep
	if v1.UpkeepOf(p.Owner).Reboot != v1.RebootWhenRequired {
		u.RebootRequired, u.JustRebooted, u.RebootRepeats, u.RebootUnknown = false, false, 0, ""
		return
	}
	if r.RebootRequired == nil {
		return
	}
	switch asks := *r.RebootRequired; {
	case !asks || u.RebootRequired || u.JustRebooted:
	case u.RebootedAt != nil && p.Now.Sub(u.RebootedAt.Time) < quiet:
		u.RebootRepeats++
	default:
		u.RebootRepeats = 0
	}
	u.RebootRequired, u.JustRebooted, u.RebootUnknown = *r.RebootRequired, u.JustRebooted && *r.RebootRequired, r.RebootUnknown
}

// repeatHeartbeats is how long an agent must go on in the same boot before a
// call that may have reached Linode is taken to have had no effect.
const repeatHeartbeats = 12

// observeBoot takes the guest's word, since Linode says "running" both before and after.
func observeBoot(p *plan.Step, boot string) {
	s := &p.M.Status
	t := new(*s.Upkeep.Turn)
	switch {
	case boot == "" || boot == t.Boot:
		return
	case t.Boot == "" && p.Seen.RebootAt.Before(t.AskedAt.Time) && !t.AskedAt.Time.Before(p.TermStart):
		t.Boot = boot // It was silent when it was forced, and spoke before the call went.
	case p.Seen.Busy || p.Seen.HeardAt.Before(p.Seen.RebootAt):
		// It may be back from an earlier reboot, with this one yet to strike.
		p.Awaits = append(p.Awaits, plan.Subject{Kind: plan.OfAgent, Name: string(p.M.UID)})
		return
	default:
		t.BackAt, s.Upkeep.RebootedAt, s.Upkeep.JustRebooted = plan.Stamp(p.Now), plan.Stamp(p.Now), true
		// The boot has started what the drain stopped. In a freeze the drain stays on record, and a standby could come to rely on it.
		if s.Drain != nil && (lifecycle.StaysDrained(p.M) || p.Cluster.Frozen != "") {
			s.Drain = &v1.DrainStatus{ID: "drain-" + names.Suffix(p.Rand), OrderedAt: s.Drain.OrderedAt}
		}
	}
	s.Upkeep.Turn = t
}

// advanceReboot reports whether the turn is over.
func advanceReboot(p *plan.Step, t *v1.UpkeepTurn) bool {
	s := &p.M.Status
	if t.AskedAt == nil {
		if drained := s.Drain != nil && s.Drain.AcknowledgedAt != nil && reportOf(p).Boot != ""; !drained && !t.Force {
			p.Wait(reason.Rebooting, "the machine is being drained for a reboot", "its agent acknowledges the drain")
			return false
		}
		if p.Seen.Report == nil && !lifecycle.Silent(p.M) { // Without its present boot, a later leader could not tell whether it has rebooted.
			p.Wait(reason.Rebooting, "the new leader has yet to hear from the machine's agent", "the agent is heard, or counts as silent")
			return false
		}
		t.AskedAt, t.Boot = plan.Stamp(p.Now), reportOf(p).Boot
	}
	var what string
	switch {
	case t.BackAt == nil:
		what = "the machine has not come back from the reboot asked for at " + reason.Clock(t.AskedAt.Time)
		ask(p, t)
	case p.M.Spec.Standby || t.CatchUp && s.ResumeID == "" || serves(p) && turn.Proven(p, t.BackAt.Time):
		p.Note(p.M, reason.Rebooted, "the machine is back from its reboot")
		return true
	case serves(p):
		return false
	default:
		what = "the machine has rebooted, and " + whyNotServing(p)
	}
	switch ref := v1.RefOf(p.M); {
	case !overdue(p, t.AskedAt.Time):
		p.Wait(reason.Rebooting, what, "it serves again")
	case t.Cancelled && !p.Seen.Busy && overdue(p, p.Seen.RebootAt): // A repeat may be on its way.
		return true
	default:
		p.Trouble(reason.RebootOverdue, what+"; it is not replaced, and the next machine waits for it",
			fmt.Sprintf("it serves again, you run `skein delete %s --force`, or `skein reboot %[1]s --cancel` leaves it to healing", ref))
	}
	return false
}

// ask has Linode reboot the instance. The call is not safe to repeat, so one
// whose outcome is unknown is repeated only once the agent has outlived it.
func ask(p *plan.Step, t *v1.UpkeepTurn) {
	if t.Cancelled || p.M.Status.Instance.Untagged {
		return
	}
	if sent := !p.Seen.RebootAt.Before(t.AskedAt.Time); sent || t.AskedAt.Time.Before(p.TermStart) {
		at := plan.Latest(p.Seen.RebootAt, p.TermStart).Add(repeatHeartbeats * p.Heartbeat)
		switch {
		case !p.Due(at):
			return
		case p.Seen.HeardAt.Before(at) && (sent || !t.Force):
			p.Awaits = append(p.Awaits, plan.Subject{Kind: plan.OfAgent, Name: string(p.M.UID)})
			return
		case p.Seen.InstanceAt.Before(at):
			instance.Look(p)
			return
		case cloud.InTransition(p.M.Status.Instance.State):
			return
		}
	}
	p.Ask(plan.Request{Call: cloud.Call{Op: cloud.OpReboot}, Answered: rebooted})
}

func rebooted(_ *state.Draft, w *plan.World, a plan.Answer) plan.Next {
	seen := w.Seen[a.For.Name]
	if a.Err == nil || !a.Err.Refused() {
		seen.RebootAt = w.Now
	}
	seen.Unlisted = seen.Unlisted || a.Is(cloud.NotFound)
	w.Settle(a, "rebooting the instance")
	return plan.Next{}
}
