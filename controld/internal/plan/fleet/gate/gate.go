// Package gate decides who may be disturbed now. Whatever changes a serving
// machine, or takes it out of service, asks Admit, so that two kinds of change
// never spend one budget twice.
package gate

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Rules are what holds a whole fleet back, beside its budgets. A frozen fleet has no gate.
type Rules struct {
	// Held is a pause, a stop, or a changed machine whose failure is being looked into.
	Held bool
	// Braked is true while too many machines are unhealthy.
	Braked bool
	// WindowShut is true outside the fleet's upkeep windows.
	WindowShut bool
}

// Origin says who wants a change, which decides the rules that bind it.
type Origin int

const (
	// Order is a resize, or an operator's word on particular machines. Only the budgets bind it.
	Order Origin = iota
	// Rollout is a change that could be bad, so it stops while the fleet is held.
	Rollout
	// Upkeep is what Skein starts by itself. The brake, windows and protection bind it too.
	Upkeep
)

// Change is what is to be done to a machine.
type Change struct {
	Origin Origin
	// Removes takes it away for good. With CreateFirst, the fleet does not go short if it can surge.
	Removes, CreateFirst bool
	// Swaps is a removal that makes way for the current revision, whose machines count only once it has soaked.
	Swaps bool
	// Outdated is the removal of a stand-in that lacks the change, which must not serve on for an ill machine.
	Outdated bool
	// Standby takes it out of service until an operator returns it. That needs no turn.
	Standby bool
	// Reruns applies again what the machine has already.
	Reruns bool
	// Drains takes it out of service for its turn.
	Drains bool
	// Parallel is how many may be in their turn at once, for a change that removes nothing.
	Parallel int
	// CatchUp is a turn for a machine that does not serve. These queue apart from the others.
	CatchUp bool
}

// Answer is Admitted, or what a change waits for.
type Answer int

// The answers.
const (
	Admitted Answer = iota
	Held
	Braked
	WindowShut
	Pinned
	Queued
	Unheard
	TooFewServe
)

// Gate counts what one pass over a fleet has admitted.
type Gate struct {
	r     *roster.Roster
	rules Rules

	counted            bool
	inTurn, catchingUp int
	// failed are those in their turn whose run of the current change has failed.
	failed int
	// serving can be relied on, unheard would be if this leader had heard them,
	// and viable are serving, or are to go in their turn.
	serving, unheard, viable int
	// needOperator stay out of service until an operator acts. Ill will be healed, and no unproven change is their cause.
	needOperator, ill int
	// joining are Ready, and wait for their NodeBalancers.
	joining int
	// soaking serve, with a change that has yet to show that it works.
	soaking int
	// needed is the floor that last refused a machine.
	needed int
}

// New returns a fleet's gate. Its outgoing machines must be marked before the first Admit.
func New(r *roster.Roster, rules Rules) *Gate { return &Gate{r: r, rules: rules} }

// Admit says whether a machine may go now, and if so counts it as having gone.
func (g *Gate) Admit(m *roster.Member, c Change) Answer {
	g.count()
	answer := g.permits(m, c)
	switch {
	case answer != Admitted:
	case c.Removes:
		answer = g.remove(m, c)
	case c.Standby:
		answer = g.standby(m, c)
	default:
		answer = g.turn(m, c)
	}
	return answer
}

func (g *Gate) permits(m *roster.Member, c Change) Answer {
	switch {
	case c.Origin == Order:
	case g.rules.Held:
		return Held
	case c.Origin == Rollout:
	case m.Pinned():
		return Pinned
	case g.rules.Braked:
		return Braked
	case g.rules.WindowShut:
		return WindowShut
	}
	return Admitted
}

// floor is how many machines must go on serving.
func (g *Gate) floor(c Change) int {
	short := g.r.Budget.Unavailable
	if g.r.Budget.Surge > 0 {
		if c.CreateFirst {
			short = 0
		}
		// Machines that need an operator will not return, so a swap that leaves as many serving as before may go ahead.
		short = max(short, g.needOperator)
		// Nor does a change wait for healing, which a replacement does by itself. One that is held may be worse than the old version.
		if c.Drains && c.Origin == Rollout || c.Outdated && !g.rules.Held {
			short = max(short, g.needOperator+g.ill)
		}
	}
	return g.r.Replicas - short
}

func (g *Gate) remove(m *roster.Member, c Change) Answer {
	floor := g.floor(c)
	if c.Swaps {
		floor += g.soaking
	}
	// A stand-in stays while it alone serves, unless an operator has taken all the others out, or the surge that it fills.
	if m.Outgoing == reason.Returned && g.r.Budget.Surge > 0 && g.r.Members.Count(func(m *roster.Member) bool { return m.Spec.Standby }) < g.r.Replicas {
		floor = max(floor, 1)
	}
	// Machines that stay but do not serve yet may never do so. Counting them out
	// keeps old machines that are briefly unready from going while the new are broken.
	if !dispensable(m) && (g.viable <= floor || !g.spares(m, floor) || joining(m) && g.serving+g.joining <= floor) {
		g.needed = floor
		return TooFewServe
	}
	if g.viable--; joining(m) && !g.serves(m) {
		g.joining--
	}
	g.takeOut(m)
	return Admitted
}

func (g *Gate) standby(m *roster.Member, c Change) Answer {
	if floor := g.floor(c); !g.spares(m, floor) {
		g.needed = floor
		return TooFewServe
	}
	g.takeOut(m)
	return Admitted
}

// dispensable machines can go whatever the budget: they serve nobody.
func dispensable(m *roster.Member) bool {
	return !m.Started() || m.Outgoing == reason.ScaleDown && !m.Ready()
}

func (g *Gate) turn(m *roster.Member, c Change) Answer {
	lane, has := &g.inTurn, g.takesTurn(m)
	if c.CatchUp {
		lane, has = &g.catchingUp, catchesUp(m)
	}
	floor, taken := g.floor(c), *lane
	if c.Reruns && !c.CatchUp && m.LacksChange() && !m.RanOnOldTemplate { // What failed on those is not what this one runs.
		taken -= g.failed
	}
	switch {
	case g.r.Hurried:
	case m.InUpkeep() && (c.Origin != Rollout || !mayNeedCure(m)), !has && taken >= c.Parallel:
		return Queued
	case c.Origin != Rollout && !c.CatchUp && taken > c.Parallel:
		return Queued // A rollout can leave many in their turn, and no other change may take over those turns.
	case !g.r.Assumed && g.r.Now.Sub(g.r.SeenOf(m.Machine).HeardAt) > g.r.Heartbeat*3/2:
		return Unheard // It may be lost already, and the change would get the blame.
	case c.Drains && (!g.spares(m, floor) || joining(m) && g.serving < floor):
		g.needed = floor
		return TooFewServe
	}
	if !has {
		*lane++
	}
	g.takeOut(m)
	return Admitted
}

// mayNeedCure is true of a machine that is back from a reboot and fails to serve. A change may be what it lacks.
func mayNeedCure(m *roster.Member) bool {
	return m.Status.Upkeep.Turn.BackAt != nil && reason.Has(m.Status.Waiting, reason.RebootOverdue)
}

// joining is true of a Ready machine that its NodeBalancers have yet to judge.
// If they are its first, it still serves as it did without them.
func joining(m *roster.Member) bool {
	down := func(w v1.Wait) bool { return w.Trouble && reason.JoiningBalancer.Is(w.Reason) }
	return m.Ready() && m.Status.Update == nil && !lifecycle.InBalancers(m.Machine) && !slices.ContainsFunc(m.Status.Waiting, down)
}

// spares reports whether enough machines serve without m.
func (g *Gate) spares(m *roster.Member, floor int) bool {
	left := g.serving
	if g.serves(m) {
		left--
	}
	_, getsTraffic := lifecycle.AvailableFrom(m.Machine, g.r.Spec)
	return !getsTraffic || left >= floor
}

func (g *Gate) takeOut(m *roster.Member) {
	if g.serves(m) {
		g.serving--
	}
}

func (g *Gate) count() {
	if g.counted {
		return
	}
	g.counted = true
	for _, m := range g.r.Members {
		serves := g.serves(m)
		switch {
		case serves:
			if g.serving++; g.r.Soaking() && m.TestsChange() {
				g.soaking++
			}
		case m.Available && !m.Updating() && !m.InUpkeep():
			g.unheard++
		case m.Outgoing == "" && g.r.NeedsOperator(m) && (m.Spec.Standby || !m.Current() || g.r.Proven()):
			g.needOperator++ // An unproven revision's own failures must not lower the floor.
		case m.Outgoing == "" && (m.IllBeforeChange() || g.r.Proven() && m.Counted() && lifecycle.Unhealthy(m.Machine)):
			g.ill++
		}
		if !serves && m.Active() && joining(m) {
			g.joining++
		}
		if serves || m.Outgoing != "" || m.RolloutReplaces && m.Counted() {
			g.viable++
		}
		if g.takesTurn(m) {
			if g.inTurn++; m.HasChange() && m.Updating() && m.Status.Update.Failed {
				g.failed++
			}
		} else if catchesUp(m) {
			g.catchingUp++
		}
	}
}

// serves reports whether a drain may rely on a machine. The record says who was
// available to an earlier leader, which may be as long ago as an outage lasted,
// so only those that this leader has heard count.
func (g *Gate) serves(m *roster.Member) bool {
	if !m.Available || m.Updating() || m.InUpkeep() {
		return false
	}
	seen := g.r.SeenOf(m.Machine)
	return g.r.Assumed || seen.Report != nil && seen.Report.Ready && !seen.HeardAt.Before(g.r.WatchedSince(m.Machine))
}

// takesTurn reports whether a machine counts as in its turn. It does again if
// its NodeBalancer drops it while the change is unproven.
func (g *Gate) takesTurn(m *roster.Member) bool {
	if m.InUpkeep() && !m.Status.Upkeep.Turn.CatchUp {
		return true
	}
	return m.Updating() || m.Ready() && !m.Available && m.UpToDate() && !g.r.Proven() && !lifecycle.InBalancers(m.Machine)
}

func catchesUp(m *roster.Member) bool {
	u := m.Status.Update
	return (u != nil && u.CatchUp || m.InUpkeep()) && m.Active() && !m.Spec.Standby && !m.Silent()
}

// NeedsStandIn reports whether drains wait for a machine that only a stand-in can supply.
func (g *Gate) NeedsStandIn() bool {
	returning := g.r.Members.Any(func(m *roster.Member) bool {
		awaitsChange := m.Outgoing == "" && (m.IllBeforeChange() || m.NeedsUpdate && m.Ready() && m.Updating() && m.Status.Update.Failed)
		return m.Active() && !g.serves(m) && !g.r.NeedsOperator(m) && !awaitsChange
	})
	return !returning && g.r.Members.Count((*roster.Member).Counted) >= g.r.Replicas
}

// Short reports whether any answer has been TooFewServe.
func (g *Gate) Short() bool { return g.needed > 0 }

// ExplainFloor says why the answer was TooFewServe.
func (g *Gate) ExplainFloor(what, until string) (notes plan.Notes) {
	if g.unheard > 0 {
		notes.WakeBy(g.r.Now.Add(g.r.Heartbeat / 10)) // Hearing an agent changes no record, so nothing else would.
		notes.Wait(reason.AvailabilityBudget, fmt.Sprintf("%s; the fleet must keep %d available, and the leader has not heard from all of them yet", what, g.needed), "their agents report to it")
	} else if g.soaking > 0 && g.needed > g.floor(Change{}) {
		notes.Wait(reason.AvailabilityBudget, what+"; a new machine does not count as available until it has soaked", "the soak ends")
	} else {
		notes.Wait(reason.AvailabilityBudget, fmt.Sprintf("%s; the fleet has %d available, and must keep %d", what, g.serving, g.needed), until)
	}
	return notes
}
