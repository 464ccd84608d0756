package fleet

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/autoscale"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/health"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/owned"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/rollout"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (p *pass) set(kind string, holds bool, why reason.Reason, message string) {
	p.r.Status.Conditions = reason.SetCondition(p.r.Status.Conditions, p.r.Now, kind, holds, string(why), message)
}

// report writes the status of the owner and of all that it owns, if it has changed.
func (p *pass) report() {
	r, status := p.r, p.r.Status
	p.owned.Sync()
	deleting := r.Owner.GetDeletionTimestamp() != nil
	status.ObservedGeneration = r.Owner.GetGeneration()
	writing := !deleting && !r.Assumed && p.awaitRewrite()
	settled := r.Settled() && !r.Soaking() && !writing && !p.course.Preparing
	owned.Tally(status, r.Members, r.Replicas, r.Replicas-r.Budget.Unavailable, r.Now, !deleting && settled)
	if r.Ref.Kind == v1.KindMachinePool && !deleting {
		status.Domains = nil
		for _, d := range r.Listed() {
			status.Domains = append(status.Domains, v1.DomainStatus{Name: d.Name, Share: int32(d.Share), Wanted: int32(d.Want), Spill: d.Spill})
		}
	}
	var left rollout.Leftovers
	if !deleting && status.Rollout != nil {
		left = rollout.LeftOver(r)
		p.Add(left.Notes)
	}
	p.holds = slices.Clone(p.Waits)
	p.explainLinode(deleting)
	p.explainAccess()
	p.Add(health.ExplainStall(r))
	if names := revision.SecretsOf(revision.Pins(r.History)); len(names) > 0 && !deleting {
		p.Trouble(reason.SecretRolledBack, "a rollback left the fleet with an earlier value of "+reason.Names(names), "you apply the Secret again, or undo it")
	}
	if !deleting {
		p.LostImage(r.History)
	}
	p.Waits = append(p.Waits, autoscale.Waits(r)...)
	edited := r.Owner.GetGeneration() != p.stored.OwnerStatus().ObservedGeneration
	said := func(m *roster.Member) bool { return reason.Has(m.Status.Waiting, reason.AgentTooOld) }
	for _, m := range r.Members {
		// A machine says for itself that its agent is too old, and no write tells it when to.
		if m.TooOld && !said(m) || edited && said(m) {
			p.Wake = append(p.Wake, plan.MachineSubject(m.Machine))
		}
	}
	p.Waits = append(p.Waits, owned.MachineWaits(r.Members)...)
	slices.SortStableFunc(p.Waits, troubleFirst)
	status.Waiting = r.Date(r.Owner, p.Waits, p.stored.OwnerStatus().Waiting, state.ClusterOf(p.d).Frozen != "")

	p.reportProgress(cmp.Or(p.course.Stopped, left.Stopped), status.Rollout == nil && (deleting || settled) || left.Final && !writing && !p.course.Preparing)
	if why := r.History.RolledBack; why != "" {
		p.set(v1.ConditionRolledBack, true, reason.RolledBack, why)
	} else {
		p.set(v1.ConditionRolledBack, false, "NotRolledBack", "")
	}
	if !reflect.DeepEqual(state.Fit(p.d, r.Owner).OwnerStatus(), p.stored.OwnerStatus()) {
		state.PutObject(p.d, r.Owner)
	}
}

func (p *pass) explainLinode(deleting bool) {
	r := p.r
	if r.LinodeErr != nil {
		p.CallFailed("listing the instances", r.LinodeErr)
	}
	if t := r.Throttle; !t.Until.IsZero() && (!t.OfSlots || v1.SlotsOf(r.Owner) != nil) && (r.Status.Rollout != nil || deleting || t.Calls != "create") {
		p.Trouble(reason.Reason(cloud.RateLimited), "Linode's rate limit holds back "+t.Calls+" calls", "the limit resets at "+reason.Clock(t.Until))
	}
}

func (p *pass) reportProgress(stopped *v1.Wait, complete bool) {
	switch {
	case stopped != nil:
		if was := lifecycle.Condition(p.r.Status.Conditions, v1.ConditionProgressing); was.Reason != stopped.Reason {
			p.Warn(p.r.Owner, reason.Reason(stopped.Reason), "%s", stopped.Message)
		}
		p.set(v1.ConditionProgressing, false, reason.Reason(stopped.Reason), stopped.Message+". It goes on when "+stopped.Until)
	case complete:
		p.set(v1.ConditionProgressing, true, v1.ProgressComplete, "")
	default:
		p.set(v1.ConditionProgressing, true, "InProgress", "")
	}
}

func troubleFirst(a, b v1.Wait) int {
	switch {
	case a.Trouble == b.Trouble:
		return 0
	case a.Trouble:
		return -1
	}
	return 1
}
