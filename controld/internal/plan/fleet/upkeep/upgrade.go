package upkeep

import (
	"cmp"
	"fmt"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/turn"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Upgrade has a machine install the agent that the leader holds.
var Upgrade = chore{
	name: v1.ChoreUpgrade, wait: reason.UpgradingAgent, what: "due a new agent", advance: advanceUpgrade,
	parallel: func(r *roster.Roster) int {
		return max(r.Budget.Parallel(&r.History.Current().Template), r.Budget.Unavailable)
	},
	wanted: func(r *roster.Roster, m *roster.Member, ordered bool) (bool, turn.Obstacle) {
		agent := m.Status.Agent
		// Auto only goes up, or it would go back and forth while servers of two versions take turns to lead.
		if r.Status.UpgradeStop != nil || !ordered && (v1.UpkeepOf(r.Owner).Agent != v1.AgentAuto || !plan.Older(agent.Version, r.Offer().Version)) {
			return false, turn.Obstacle{}
		}
		why := Obstacle(agent, r.Offer())
		if why != "" && !ordered { // JudgeUpgrades drops an order.
			return false, turn.Obstacle{Reason: reason.NoAgentPackage, Message: why, Until: "you install the package, or replace the machines"}
		}
		return why == "", turn.Obstacle{}
	},
	begin: func(q *turn.Queue, m *roster.Member, t *v1.UpkeepTurn) {
		t.Version, t.SHA256 = q.R.Offer().Version, q.R.Offer().Digests[m.Status.Agent.Package]
		q.Note(m, reason.UpgradingAgent, "its agent is upgraded from %s to %s", m.Status.Agent.Version, t.Version)
	},
}.kind()

// ByHand is the way out for an agent that is too old to upgrade itself.
const ByHand = "you install the new skein-agent package by hand, with `dpkg -i` or `rpm -U`, or replace the machine"

// installTime is what a machine has, beside its patience with the new agent, to fetch and install the package.
const installTime = 10 * time.Minute

// Obstacle says why an agent cannot be upgraded to the one on offer, or is empty.
func Obstacle(agent *v1.AgentStatus, offer plan.Offer) string {
	switch {
	case !agent.Upkeep:
		return "the agent is too old to upgrade itself"
	case agent.Version == offer.Version:
		return "the agent is at " + offer.Version + " already"
	case agent.Package == "":
		return "the agent was not installed from a package, or systemd does not run it"
	case offer.Digests[agent.Package] == "":
		return "the leader's agentPackages folder has no " + agent.Package + " package"
	}
	return ""
}

// Stop is what failed upgrades mean for a fleet.
type Stop struct {
	roster.Decision
	Stop *v1.UpgradeStop
}

// JudgeUpgrades stops a fleet's upgrade at its first failure, and drops the orders that can no longer be carried out.
func JudgeUpgrades(r *roster.Roster) Stop {
	s := Stop{Stop: r.Status.UpgradeStop}
	if s.Stop != nil && (s.Stop.Version != r.Offer().Version && !plan.Older(r.Offer().Version, s.Stop.Version) || !r.Members.Any(func(m *roster.Member) bool {
		return !m.Available || m.Status.Agent == nil || m.Status.Agent.Version != s.Stop.Version
	})) {
		s.Stop = nil
	}
	failed := func(m *roster.Member) bool { return m.Status.Upkeep.Turn != nil && m.Status.Upkeep.Turn.Failure != "" }
	for _, m := range r.Members {
		if t := m.Status.Upkeep.Turn; failed(m) && s.Stop == nil {
			s.Stop = &v1.UpgradeStop{Version: t.Version, Message: fmt.Sprintf("the upgrade to %s stopped at %s: %s", t.Version, m.Name, t.Failure)}
		}
	}
	for _, m := range r.Members {
		void := m.Status.Upkeep.UpgradeOrdered && (s.Stop != nil || Obstacle(m.Status.Agent, r.Offer()) != "")
		if (void || failed(m)) && s.HasRoom(r) {
			freed := new(*m.Machine)
			if freed.Status.Upkeep.UpgradeOrdered = false; failed(m) {
				freed.Status.Upkeep.Turn = nil
			}
			s.Put(m, freed)
		}
	}
	if s.Stop != nil {
		s.Trouble(reason.UpgradeFailed, s.Stop.Message, "the servers hold a later agent, or you try again with `skein agents upgrade "+r.Ref.String()+"`")
	}
	return s
}

// advanceUpgrade reports whether the turn is over. A failed one is the fleet's to end.
func advanceUpgrade(p *plan.Step, t *v1.UpkeepTurn) bool {
	fail := func(why string) {
		t.Failure = why
		p.Warn(p.M, reason.UpgradeFailed, "the upgrade to %s failed: %s", t.Version, why)
	}
	patience := installTime + agentproto.UpgradePatience(v1.Duration(p.Heartbeat)).Std()
	switch r := reportOf(p); {
	case t.Failure != "" || t.BackAt != nil:
	case r.Upgraded == orders.UpgradeID(t) && r.Failure != "":
		fail(r.Failure)
	case r.Upgraded == orders.UpgradeID(t) && plan.Older(p.Seen.Report.Version, t.Version): // Auto would install it again and again.
		fail("the package holds agent " + p.Seen.Report.Version + ", which is older than its file's name says")
	case r.Upgraded == orders.UpgradeID(t):
		t.BackAt = plan.Stamp(p.Now)
	case p.Due(plan.Latest(t.Since.Time, p.HearingSince()).Add(patience)):
		fail(fmt.Sprintf("its agent has not said within %s how it went; see `journalctl -u skein-agent-upgrade` on the machine", v1.Duration(patience)))
	}
	switch {
	case t.Failure != "":
		p.Trouble(reason.UpgradeFailed, t.Failure, "its fleet has stopped the upgrade")
	case t.BackAt == nil:
		p.Wait(reason.UpgradingAgent, "the machine is installing agent "+t.Version, "the new agent stays connected, or the machine puts the former one back")
	case t.CatchUp || p.M.Spec.Standby || serves(p) && turn.Proven(p, t.BackAt.Time):
		p.Note(p.M, reason.AgentUpgraded, "its agent is now %s", t.Version)
		return true
	case !serves(p):
		p.Wait(reason.UpgradingAgent, "the new agent runs, and "+whyNotServing(p), "the machine serves, or replaceAfter ends")
		if overdue(p, t.BackAt.Time) {
			fail("the new agent runs, and " + whyNotServing(p))
		}
	}
	return false
}

func whyNotServing(p *plan.Step) string {
	if p.M.Status.ReadySince != nil {
		return "a NodeBalancer sends the machine no traffic"
	}
	return cmp.Or(lifecycle.Condition(p.M.Status.Conditions, v1.ConditionReady).Message, "the machine is not Ready")
}
