package admit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/upkeep"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Chores maps each action of upkeep to what it orders.
var Chores = map[v1.Action]v1.Chore{v1.ActionReboot: v1.ChoreReboot, v1.ActionUpgradeAgents: v1.ChoreUpgrade}

const agentTooOld = string(reason.AgentTooOld) + ": the agent is too old to upgrade itself or to confirm a reboot, until " + upkeep.ByHand

// orderUpkeep records an order on each machine that it is for, or withdraws it.
func orderUpkeep(d *state.Draft, env Env, target v1.Object, chore v1.Chore, req v1.ActionRequest) (result v1.ActionResult, err error) {
	_, isOwner := target.(v1.Owner)
	m, isMachine := target.(*v1.Machine)
	ref, fleet := v1.RefOf(target), state.FleetOf(target)
	switch {
	case !isOwner && !isMachine:
		return result, refuse.Conflict("upkeep applies to a pool, deployment, set or machine, not to %s", ref)
	case target.GetDeletionTimestamp() != nil:
		return result, refuse.Conflict("%s is being deleted", ref)
	case req.Force && (isOwner || chore != v1.ChoreReboot || req.Cancel):
		return result, refuse.Conflict("--force skips the drain and the budget, so it applies only to the reboot of one machine")
	case isMachine && !req.Cancel && (m.Status.StartedAt == nil || !lifecycle.Active(m)):
		return result, refuse.Conflict("%s has not started yet, has failed, or is being removed; see `skein describe %[1]s`", ref)
	}
	owner := state.CopyOwner(state.OwnerOf(d, fleet))
	machines := slices.DeleteFunc(MachinesOf(d, target), func(m *v1.Machine) bool {
		return !lifecycle.Active(m) || m.Status.StartedAt == nil || isOwner && lifecycle.StandIn(m) && !req.Cancel
	})
	switch {
	case req.Cancel:
		result.Message = withdraw(d, owner, machines, chore)
	case req.Force:
		result.Message, err = forceReboot(d, env, m)
	default:
		result.Message, result.Skipped, err = order(d, env, machines, chore)
	}
	if err != nil {
		return result, err
	}
	if chore == v1.ChoreUpgrade && (!req.Cancel || v1.UpkeepOf(owner).Agent != v1.AgentAuto) {
		owner.OwnerStatus().UpgradeStop = nil
	}
	if result.Message = ref.String() + ": " + result.Message; state.ClusterOf(d).Frozen != "" && !req.Cancel {
		result.Message += whileFrozen
	}
	err = revision.Save(d, owner, historyCopy(d, fleet), "", env.Now)
	result.Owner = v1.OwnerGeneration{Ref: fleet, Generation: state.OwnerOf(d, fleet).GetGeneration()}
	return result, err
}

// order passes over the machines that cannot follow it, and says why.
func order(d *state.Draft, env Env, machines []*v1.Machine, chore v1.Chore) (message string, skipped []string, err error) {
	ordered, obstacles := 0, map[string][]string{}
	for _, stored := range machines {
		m, agent := new(*stored), stored.Status.Agent
		switch u := &m.Status.Upkeep; {
		case u.Pending(chore):
			ordered++
		case !agent.Upkeep:
			obstacles[agentTooOld] = append(obstacles[agentTooOld], m.Name)
		case chore == v1.ChoreUpgrade && agent.Version == env.Offer().Version:
		case chore == v1.ChoreUpgrade && upkeep.Obstacle(agent, env.Offer()) != "":
			why := fmt.Sprintf("%s: %s", reason.NoAgentPackage, upkeep.Obstacle(agent, env.Offer()))
			obstacles[why] = append(obstacles[why], m.Name)
		default:
			*u.Order(chore) = true
			state.Machines.Put(d, m)
			ordered++
		}
	}
	skipped = each.Map(slices.Sorted(maps.Keys(obstacles)), func(why string) string { return reason.Names(obstacles[why]) + ": " + why })
	switch count := reason.Count(ordered, "machine"); {
	case chore == v1.ChoreReboot && len(machines) == 0:
		return "", nil, refuse.Conflict("no machine has started, so there is none to reboot")
	case ordered == 0 && len(skipped) > 0:
		return "no machine can follow the order", skipped, nil
	case chore == v1.ChoreReboot:
		return count + " will be drained and rebooted, as the budget allows", skipped, nil
	case ordered+len(skipped) == 0:
		return "every agent is at " + env.Offer().Version + " already", nil, nil
	default:
		return count + " will get agent " + env.Offer().Version + ", as the budget allows", skipped, nil
	}
}

func forceReboot(d *state.Draft, env Env, m *v1.Machine) (string, error) {
	switch t := m.Status.Upkeep.Turn; {
	case !m.Status.Agent.Upkeep:
		return "", refuse.Conflict("%s: %s", v1.RefOf(m), agentTooOld)
	case m.Status.Instance.Untagged:
		return "", refuse.Conflict("the instance of %s has lost the cluster's tag, so Skein leaves it alone", v1.RefOf(m))
	case t != nil && t.Chore != v1.ChoreReboot:
		return "", refuse.Conflict("the agent of %s is being upgraded; wait for that to end", v1.RefOf(m))
	}
	turn := v1.UpkeepTurn{Chore: v1.ChoreReboot, Force: true, CatchUp: lifecycle.Unhealthy(m) && !lifecycle.InUpkeep(m)}
	state.Machines.Put(d, lifecycle.BeginTurn(m, turn, env.Now))
	return "it is being rebooted now, without a drain", nil
}

// withdraw drops orders, and reboots that Linode has yet to hear of. The rest must run their course.
func withdraw(d *state.Draft, owner v1.Owner, machines []*v1.Machine, chore v1.Chore) string {
	spared, begun := 0, 0
	for _, stored := range machines {
		m := new(*stored)
		u := &m.Status.Upkeep
		if !u.Pending(chore) {
			continue
		}
		*u.Order(chore) = false
		switch {
		case !u.Pending(chore):
			spared++
		case chore == v1.ChoreReboot && u.Turn.AskedAt == nil:
			u.Turn = nil
			spared++
		default:
			u.Turn = new(*u.Turn)
			u.Turn.Cancelled = true
			begun++
		}
		state.Machines.Put(d, m)
	}
	message := "cancelled for " + reason.Count(spared, "machine")
	if begun > 0 {
		message += fmt.Sprintf("; %s had already begun", reason.Count(begun, "other"))
	}
	if u := v1.UpkeepOf(owner); chore == v1.ChoreReboot && u.Reboot == v1.RebootWhenRequired || chore == v1.ChoreUpgrade && u.Agent == v1.AgentAuto {
		message += "; spec.upkeep can start more, unless you change it or run `skein rollout pause`"
	}
	return message
}
