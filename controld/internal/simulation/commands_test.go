package simulation

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// expected is what the accepted commands on one machine must do to its instance.
type expected struct {
	deleted, replaced, released, protected, standby, upgraded bool
	// boots and runs are the least that its agent must count in the end. Reboots is the most boots.
	boots, runs, reboots int
}

// expect notes a command that was committed. M is the machine as the command found it.
func (w *world) expect(verb string, m *v1.Machine) {
	in := w.linode.find(m.Status.Instance.ID)
	if in == nil {
		return
	}
	e, s := &in.expected, &m.Status
	switch verb {
	case "delete", "delete --force":
		e.deleted = !e.released
	case "replace", "replace --force":
		e.replaced = true
	case "release", "release --force":
		e.released, e.deleted = true, false
	case "protect", "unprotect", "free":
		e.protected, e.standby = verb == "protect" && s.Removal == nil, e.standby && verb != "free"
	case "standby", "standby --force", "activate", "activate --force":
		e.standby = verb[0] == 's'
	case "converge", "converge --force":
		if s.StartedAt != nil && s.Update == nil {
			e.runs = in.agent.runs + 1
		}
	case "reboot", "reboot --force":
		if e.reboots++; s.Upkeep.Turn == nil {
			e.boots = in.agent.boots + 1
		}
	case "cancel reboot":
		e.boots = 0
	case "upgrade-agents":
		e.upgraded = true
	}
}

// unmet says what a command has yet to do. Some may wait for a machine that is protected or in standby, until those are freed.
func (w *world) unmet(in *instance, freed bool) string {
	e, a := in.expected, cmp.Or(in.agent, &agent{})
	switch m := state.MachineByUID(w.view(), in.uid); {
	case e.released && (in.deleting || in.off):
		w.broken(4, "instance %d was released, and is stopped", in.ID)
	case e.protected && in.deleting && !e.deleted && !e.replaced:
		w.broken(6, "instance %d was protected, and is deleted", in.ID)
	case a.boots > e.reboots:
		w.broken(9, "instance %d has rebooted %d times for %d commands", in.ID, a.boots, e.reboots)
	case e.released && (m != nil || cloud.HasTag(in.Tags, clusterTag)):
		return "released"
	case e.released, in.deleting:
	case e.deleted, e.replaced && freed:
		return "deleted"
	case e.standby && (!a.stopped || w.getsTraffic(in)):
		return "in standby"
	case !freed:
	case a.boots < e.boots:
		return "rebooted"
	case a.runs < e.runs:
		return "converged"
	case e.upgraded && a.report.Version != newAgent:
		return "upgraded"
	}
	return ""
}

func (w *world) commandMachine(ref v1.Ref) {
	force := w.chance(0.25)
	switch n := w.rand.IntN(12); {
	case n < 1:
		w.delete(ref, force)
	case n < 3:
		w.edit(ref, []string{"protect", "unprotect"}[n-1], func(m *v1.Machine) { m.Spec.Protected = n == 1 })
	case n < 4:
		w.cancel(ref, v1.ActionReboot)
	default:
		w.force(ref, pick(w, v1.ActionReplace, v1.ActionStandby, v1.ActionStandby, v1.ActionActivate, v1.ActionRelease, v1.ActionConverge,
			v1.ActionReboot, v1.ActionReboot, v1.ActionUpgradeAgents), force)
	}
}

// TestCommandsHoldUnderFaults piles commands on single machines, among rollouts and
// freezes. No machine fails, so each command that was accepted must have its effect.
func TestCommandsHoldUnderFaults(t *testing.T) {
	overSeeds(t, *seeds/5, func(w *world) {
		const length = 3 * time.Minute
		m := w.randomManifest(5)
		if m.Bundle = "a"; m.Kind != v1.KindMachineSet && w.chance(0.3) {
			m.Slots, m.Spread = pick(w, "volume", "all"), false
		}
		domains := m.Domains
		w.apply(m)
		w.finish(m)
		w.accepted = w.expect
		var commanded []*instance
		var target *v1.Machine
		for range 2 + w.rand.IntN(10) {
			w.after(w.upTo(length), func() {
				if target == nil || w.chance(0.4) {
					target = pick(w, w.fleet(m.ref())...)
					commanded = append(commanded, w.linode.ours()...)
				}
				if target != nil {
					w.commandMachine(v1.RefOf(target))
				}
			})
		}
		for range w.rand.IntN(3) {
			w.after(w.upTo(length), func() {
				if w.revise(&m, 5, 0); m.Slots != "" {
					m.Domains = domains
				}
				w.apply(m)
			})
		}
		if w.chance(0.3) {
			w.after(w.upTo(length), func() { w.freeze("by hand") })
			w.after(w.upTo(length), func() { w.freeze("") })
		}
		if !m.Spread && w.chance(0.2) { // The manifest would call for a placement group, which Skein gives only to what it creates.
			w.after(w.upTo(length), func() { w.boot(w.adopt(m)) })
		}
		w.shake()
		w.run(length)
		w.stormy = false
		await := func(freed bool) {
			w.until(m, func() string {
				if state.ClusterOf(w.view()).Frozen != "" {
					w.freeze("")
				}
				for _, in := range commanded {
					if what := w.unmet(in, freed); what != "" {
						return fmt.Sprintf("instance %d is not %s", in.ID, what)
					}
				}
				return ""
			})
		}
		await(false)
		w.settle(&m)
		await(true)
	})
}

// adopt makes an instance of the right image by hand, and hands it to a fleet. Its agent is yet to be installed.
func (w *world) adopt(m manifest) *instance {
	l := &w.linode
	l.lastID++
	in := &instance{Instance: cloud.Instance{ID: l.lastID, Label: "web-by-hand", Status: "running", Region: m.Domains[0]}}
	l.instances = append(l.instances, in)
	w.on(m.ref(), "adopt", func(d *state.Draft, env admit.Env, o v1.Object) error {
		machine, err := admit.Adopt(d, env, o, in.Instance)
		if err == nil {
			in.uid, in.Image = string(machine.UID), lifecycle.Provider(machine).Image
		}
		return err
	})
	return in
}
