package resize

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/health"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/rollout"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
)

// Growth is the machines to create.
type Growth struct {
	roster.Decision
	Creates []Create
}

// Create describes one new machine.
type Create struct {
	Domain   *roster.Domain
	Target   revision.Target
	Converge int64
	StandIn  bool
	// Withheld machines wait with a revision that may not serve yet.
	Withheld bool
}

// Grow creates the machines that domains lack, as far as the limits allow, and
// a stand-in for the domain standIn, if that is set.
func Grow(r *roster.Roster, c rollout.Course, standIn *roster.Domain) (g Growth) {
	lacking, wanted := map[*roster.Domain]int{}, 0
	for _, d := range r.Domains {
		lacking[d] = max(0, d.Want-d.Members.Count((*roster.Member).Kept))
		if r.Slotted {
			lacking[d] = len(d.Vacant)
		}
		wanted += lacking[d]
	}
	standingIn := !r.Slotted && wanted == 0 && standIn != nil && len(r.Members) < r.Replicas+r.Budget.Surge
	if standingIn {
		lacking[standIn], wanted = 1, 1
	}
	// While a failure is in doubt, nobody can say which revision to create.
	if wanted == 0 || c.Doubt {
		return g
	}
	starts, notes := health.StartAllowance(r, wanted)
	allowed := min(g.surgeAllowance(r, c, wanted), starts)
	g.Add(notes)
	if free := max(0, r.MaxMachines-r.Machines); free < allowed {
		allowed, g.Watchful = free, true
		g.Trouble(reason.MaxMachines, fmt.Sprintf("the cluster is at its limit of %d machines", r.MaxMachines), "machines are removed, or you raise maxMachines in each server's config")
	}
	if allowed > r.Room {
		allowed = max(0, r.Room)
		g.WakeBy(r.Now)
	}
	// A canary that is on its way out leaves its place to another, as ChooseOutgoing reckons.
	current := r.Members.Count(func(m *roster.Member) bool { return m.HasTemplate() && m.Kept() })
	safe := map[*roster.Domain]revision.Target{}
	if standingIn {
		safe[standIn] = rollout.StandIn(r, standIn)
	}
	for range allowed {
		d := slices.MaxFunc(r.Domains, func(a, b *roster.Domain) int { return lacking[a] - lacking[b] })
		lacking[d]--
		create := Create{Domain: d, Target: d.Target, Converge: r.History.Converge, StandIn: standingIn}
		if c.Held || standingIn || c.Canary > 0 && current >= c.Canary {
			if _, ok := safe[d]; !ok {
				safe[d] = revision.In(rollout.Safe(r), d.Name)
			}
			if !r.Slotted || safe[d].Value().Region == d.Target.Value().Region {
				create.Target, create.Converge = safe[d], r.History.Converged
			}
		}
		have, want := create.Target.Hashes, d.Target.Hashes
		create.Withheld = c.Preparing && d.Changed && !r.History.Current().Completed && have.Instance == want.Instance && have.InPlace == want.InPlace
		current++
		g.Creates = append(g.Creates, create)
	}
	return g
}

// surgeAllowance bounds creates while machines are being swapped for others.
// It counts every record, since each may be an instance that Linode bills for.
// Outside a swap, a slow drain does not hold up a machine that is needed now.
func (g *Growth) surgeAllowance(r *roster.Roster, c rollout.Course, wanted int) int {
	swapping := r.Members.Any(func(m *roster.Member) bool {
		rebalanced := m.Status.Removal != nil && reason.Rebalance.Is(m.Status.Removal.Reason)
		return m.NeedsNewInstance || m.Outgoing != "" || m.Status.Replace || m.StandIn || rebalanced
	}) || (c.Held || c.Canary > 0) && rollout.Safe(r) != r.History.Current()
	limit := r.Replicas + r.Budget.Surge
	free := max(0, limit-len(r.Members))
	if !swapping || free >= wanted || r.Slotted { // A vacant slot is room enough.
		return wanted
	}
	for _, m := range r.Members {
		if free == 0 && m.NeedsNewInstance && m.Status.Failure != nil && m.Status.Removal == nil && !m.Spec.Protected {
			g.Remove(r, m, reason.FailedStart, "it failed to start, and a later revision needs the room under maxSurge")
		}
	}
	g.Wait(reason.SurgeBudget, fmt.Sprintf("%s still to create; replicas + maxSurge allows %d instances, including those being created or deleted", reason.Count(wanted-free, "machine"), limit),
		"an old machine is deleted")
	return free
}
