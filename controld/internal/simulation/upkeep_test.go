package simulation

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	rebootTime = 45 * time.Second
	newAgent   = "2.0.0"
	// windowLength is how long a manifest's window stays open.
	windowLength = 5 * time.Minute
)

func agentOnOffer() plan.Offer {
	return plan.Offer{Version: newAgent, Digests: map[string]string{"deb-amd64": "digest"}}
}

// upkeepFaults are what a world's reboots and upgrades do wrong.
type upkeepFaults struct {
	// badKernel keeps a rebooted machine down, and badAgent has an upgrade undone.
	badKernel, badAgent bool
	// rebootsIgnored is how many calls Linode accepts with no effect.
	rebootsIgnored int
	// asksAgain is how long after a boot the request for a reboot returns, if it does.
	asksAgain time.Duration
	// mislabelled packages hold the agent that is already installed.
	mislabelled bool
}

// guest is a machine's side of upkeep.
type guest struct {
	boots, upgrades int
	// down stops the whole machine, and away only its agent.
	down, away, asksReboot bool
	begun                  string
	told                   agentproto.UpkeepReport
	// rebootedFor is when the turn began that it was last rebooted in.
	rebootedFor time.Time
}

func (m manifest) upkeep(owner v1.Owner) {
	u := &v1.Upkeep{MaxLifetime: v1.Duration(time.Duration(m.Lifetime) * time.Second), Reboot: v1.RebootPolicy(m.Reboot), Agent: v1.AgentPolicy(m.Agent)}
	if m.Window != "" {
		u.Windows = []v1.Window{{Cron: m.Window + " * * * *", For: v1.Duration(windowLength)}}
	}
	if m.Lifetime != 0 || m.Reboot+m.Agent+m.Window != "" {
		owner.SetSpec().Upkeep = u
	}
}

// tendGuest follows an order to upgrade, and adds upkeep to a report.
func (w *world) tendGuest(in *instance, report *agentproto.Report) {
	a := in.agent
	if len(report.Capabilities) == 0 {
		return
	}
	if o := a.orders.Upgrade; o != nil && o.ID != a.begun {
		w.logf("instance %d upgrades its agent", in.ID)
		a.begun, a.away, a.upgrades = o.ID, true, a.upgrades+1
		bad, takes := w.badAgent, 5*time.Second
		if bad {
			takes = 2 * time.Minute
		}
		w.after(takes, func() {
			if a.away, a.told.Upgraded, a.told.Failure = false, o.ID, ""; bad {
				a.told.Failure = "the new agent did not stay connected"
			} else if !w.mislabelled {
				a.report.Version = o.Version
			}
			w.speak(in)
		})
	}
	told := a.told
	if told.Boot, told.Package = fmt.Sprint(a.boots), "deb-amd64"; a.orders.WatchReboot {
		told.RebootRequired = new(a.asksReboot)
	}
	report.Upkeep = &told
}

func (w *world) reboot(call cloud.Call) cloud.Result {
	in := w.linode.find(call.InstanceID)
	switch {
	case in == nil:
		return failure(cloud.NotFound)
	case in.agent == nil || in.deleting || in.agent.down && in.Status != "running" || w.fault(0.1):
		return failure(cloud.Invalid)
	case w.rebootsIgnored > 0 || w.fault(0.1):
		w.rebootsIgnored--
		return cloud.Result{}
	}
	w.checkTouch(in, call)
	w.checkReboot(in)
	w.logf("instance %d reboots", in.ID)
	a, bad := in.agent, w.badKernel
	a.down, a.boots, a.asksReboot, in.Status = true, a.boots+1, false, "rebooting"
	w.after(rebootTime, func() {
		if in.deleting {
			return
		}
		if in.Status, a.down, a.stopped, a.failed = "running", bad, false, a.failed || bad; !bad {
			w.mend(in)
			w.speak(in)
		}
		if w.asksAgain > 0 {
			w.after(w.asksAgain, func() { a.asksReboot = true })
		}
	})
	return cloud.Result{}
}

// checkReboot is promise 3 for a reboot, which also happens once in a turn.
func (w *world) checkReboot(in *instance) {
	m := state.MachineByUID(w.view(), in.uid)
	if w.checks.deposed || w.forgotten[in.uid] || m == nil || m.Status.Removal != nil {
		return
	}
	switch t := m.Status.Upkeep.Turn; {
	case t == nil || t.AskedAt == nil || t.BackAt != nil:
		w.broken(9, "instance %d is rebooted outside a turn: %+v", in.ID, t)
	case !t.Force && !in.agent.stopped:
		w.broken(3, "instance %d is rebooted, and is not drained", in.ID)
	case in.agent.rebootedFor.Equal(t.Since.Time) && !t.Force:
		w.broken(9, "instance %d is rebooted twice in one turn", in.ID)
	default:
		in.agent.rebootedFor = t.Since.Time
	}
}

// checkUpkeep is promises 5 and 9, at the moment that upkeep takes a machine.
func (w *world) checkUpkeep(before state.View, old, m *v1.Machine) {
	t, owner := m.Status.Upkeep.Turn, state.OwnerOf(w.view(), state.FleetOf(m))
	begins := t != nil && !t.Force && (old.Status.Upkeep.Turn == nil || !old.Status.Upkeep.Turn.Since.Equal(&t.Since))
	expires := old.Status.Removal == nil && m.Status.Removal != nil && reason.Expired.Is(m.Status.Removal.Reason)
	if !begins && !expires {
		return
	}
	policy := v1.UpkeepOf(owner)
	if expires || !old.Status.Upkeep.Pending(t.Chore) {
		switch {
		case len(policy.Windows) > 0 && !inWindow(policy.Windows[0].Cron, w.now):
			w.broken(9, "upkeep takes %s outside the window", m.Name)
		case lifecycle.Pinned(m):
			w.broken(6, "upkeep takes %s, which is pinned", m.Name)
		case expires && w.now.Sub(m.CreationTimestamp.Time) < policy.MaxLifetime.Std():
			w.broken(6, "%s expires early", m.Name)
		}
	}
	if expires || t.CatchUp {
		return
	}
	if t.Chore == v1.ChoreReboot {
		w.checkFloor(before, old)
	}
	_, places := budget(owner)
	if c := owner.SetSpec().Template.Spec.Config; c != nil && t.Chore == v1.ChoreUpgrade {
		places = max(places, int(c.MaxParallel))
	}
	for _, other := range w.fleet(v1.RefOf(owner)) {
		if u := other.Status.Upkeep.Turn; lifecycle.InUpkeep(other) && !u.CatchUp && !u.Force && u.Since.Before(&t.Since) {
			if places--; places <= 0 {
				w.broken(9, "%s begins its turn, and no place is free", m.Name)
			}
		}
	}
}

// inWindow reads only the "*/N" that these manifests have, apart from the planner's code.
func inWindow(cron string, now time.Time) bool {
	var every time.Duration
	_, _ = fmt.Sscanf(cron, "*/%d", &every)
	return now.Sub(epoch)%(every*time.Minute) < windowLength
}

func (w *world) cancel(ref v1.Ref, action v1.Action) {
	w.on(ref, "cancel "+string(action), func(d *state.Draft, env admit.Env, o v1.Object) error {
		_, err := admit.Act(d, env, o, action, v1.ActionRequest{Cancel: true})
		return err
	})
}

func (s *scenario) tend(verb string, target v1.Ref, args []string) bool {
	switch verb {
	case "cancel-reboot":
		s.cancel(target, v1.ActionReboot)
	case "cancel-upgrade":
		s.cancel(target, v1.ActionUpgradeAgents)
	case "kernel":
		s.badKernel = args[0] == "bad"
	case "agent":
		s.badAgent = args[0] == "bad"
	case "ignore-reboot":
		s.rebootsIgnored = 1
	case "keep-asking":
		s.asksAgain = duration(args[0])
	case "mislabel-agent":
		s.mislabelled = true
	case "ask-reboot":
		for _, in := range s.linode.ours() {
			in.agent.asksReboot = true
		}
	default:
		return false
	}
	return true
}

func TestUpkeepHoldsUnderFaults(t *testing.T) { overSeeds(t, *seeds/2, upkeepStorm) }

// upkeepStorm mixes reboots, expiry and upgrades with edits and faults, and then expects the fleet to settle.
func upkeepStorm(w *world) {
	const length = 8 * time.Minute
	m := w.randomManifest(min(w.size(), 8))
	if m.Kind != v1.KindMachineSet && w.chance(0.15) {
		m.Slots, m.Spread = "volume", false
	}
	m.Lifetime, m.Window = pick[int32](w, 0, 0, 1, 200), pick(w, "", "", "*/6")
	m.Reboot, m.Agent, m.AutoRollback = pick(w, "", "WhenRequired"), pick(w, "", "Auto"), w.chance(0.3)
	w.apply(m)
	w.run(time.Minute)

	w.stormy, w.badKernel, w.badAgent = true, w.chance(0.15), w.chance(0.2)
	for range 1 + w.rand.IntN(5) {
		w.after(w.upTo(length), func() {
			target, action := m.ref(), pick(w, v1.ActionReboot, v1.ActionReboot, v1.ActionUpgradeAgents)
			if chosen := pick(w, w.fleet(m.ref())...); chosen != nil && w.chance(0.3) {
				target = v1.RefOf(chosen)
			}
			switch w.rand.IntN(6) {
			case 0:
				w.cancel(target, action)
			case 1:
				for _, in := range w.linode.ours() {
					if in.agent != nil {
						in.agent.asksReboot = true
					}
				}
			default:
				w.force(target, action, w.chance(0.1))
			}
		})
	}
	for range w.rand.IntN(4) {
		if m.Slots == "" {
			w.after(w.upTo(length), func() { w.operate(&m, []*manifest{&m}) })
		}
		w.after(w.upTo(length), w.strike)
	}
	w.run(length)
	w.stormy, w.badKernel, w.badAgent, m.Lifetime = false, false, false, 0
	w.logf("the storm is over")
	m.repair("v1")
	w.every(time.Minute, func() {
		for _, machine := range w.machines() {
			if in := w.linode.find(machine.Status.Instance.ID); in != nil && in.agent != nil && in.agent.down && in.Status == "running" {
				w.delete(v1.RefOf(machine), true)
			}
		}
	})
	w.settle(&m)
}

// TestUpkeepKeepsItsBudget is promise 9 for upkeep: a good one reaches each machine once, and a bad one stops.
func TestUpkeepKeepsItsBudget(t *testing.T) {
	overSeeds(t, *seeds/3, func(w *world) {
		m := w.randomManifest(min(w.size(), 14))
		m.Surge = intstr.FromInt32(max(1, m.Surge.IntVal))
		m.Kind, m.Replicas = pick(w, v1.KindMachineDeployment, v1.KindMachinePool), max(m.Replicas, 4)
		w.apply(m)
		w.finish(m)
		original, bad := w.linode.ours(), w.chance(0.4)
		_, unavailable := budget(state.OwnerOf(w.view(), m.ref()))
		action, reach := pick(w, v1.ActionReboot, v1.ActionUpgradeAgents), max(1, unavailable)
		if action == v1.ActionUpgradeAgents {
			if unavailable = 0; m.Bundle != "" {
				reach = max(reach, int(m.MaxParallel))
			}
		}
		w.badKernel, w.badAgent = bad, bad
		w.holdFloor(m, unavailable)
		w.watch = func(c state.Change) {
			if machine, ok := c.New.(*v1.Machine); ok && machine.Status.Removal != nil && !lifecycle.StandIn(machine) {
				w.broken(6, "%s is removed for %s", machine.Name, machine.Status.Removal.Reason)
			}
		}
		w.act(m.ref(), action)
		w.run(time.Second)
		w.shake()
		w.run(8 * time.Minute)
		if w.stormy = false; !bad {
			w.finish(m)
		}
		reached := 0
		for _, in := range original {
			times := in.agent.boots + in.agent.upgrades
			if reached += times; times > 1 || times == 0 && !bad {
				w.broken(9, "%s reached instance %d %d times", action, in.ID, times)
			}
		}
		if bad && reached > reach {
			w.broken(9, "a bad %s reached %d machines, and its budget is %d", action, reached, reach)
		}
	})
}
