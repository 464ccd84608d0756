package simulation

import (
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (t *term) paused(now time.Time) bool { return t != nil && now.Before(t.pausedUntil) }

// starve pauses the leader again and again for a span. It hears no agent and asks
// no query while it is paused, and its server's meter tells it afterwards.
func (w *world) starve(span, pause, between time.Duration) {
	if t := w.leader; t != nil && !t.paused(w.now) {
		w.logf("the leader is paused for %s", pause)
		t.pausedUntil = w.now.Add(pause)
		w.after(pause, func() {
			w.checks.thawedAt = w.now
			w.tellTerm(t, leader.Starved{})
		})
	}
	if span -= pause + between; span > 0 {
		w.after(pause+between, func() { w.starve(span, pause, between) })
	}
}

func (w *world) starveAtRandom(span time.Duration) {
	w.starve(span, heartbeat+w.upTo(pick(w, heartbeat/2, 3*heartbeat)), 2*heartbeat+w.upTo(2*heartbeat))
}

// TestAStarvedLeaderWorksUnderFaults gives such a leader one thing to do. Only a
// machine that it cannot hear may have to wait, and then the fleet must say why.
func TestAStarvedLeaderWorksUnderFaults(t *testing.T) {
	overSeeds(t, *seeds/6, func(w *world) {
		m, task := w.randomManifest(1), pick(w, "heal", "heal the dead", "scale in", "roll out")
		m.Kind, m.Replicas = pick(w, v1.KindMachineDeployment, v1.KindMachinePool), 4
		if w.setLoad(4 * perMachine); task == "scale in" {
			m.Metric, m.Min, m.Max = pick(w, "prometheus", "exec"), 1, 4
		}
		w.apply(m)
		w.finish(m)
		w.watch = func(c state.Change) {
			if machine, ok := c.New.(*v1.Machine); ok && machine.Status.StartedAt != nil && machine.Status.Removal == nil {
				if a := w.checks.agents[machine.Status.Instance.ID]; !a.failed && (lifecycle.Silent(machine) || lifecycle.Ended(machine)) {
					w.broken(6, "%s is healthy, and a starved leader takes it for lost", machine.Name)
				}
			}
		}
		w.starveAtRandom(24 * time.Hour)
		w.run(w.upTo(time.Minute))
		victim := pick(w, w.linode.ours()...)
		switch w.logf("the task is to %s", task); task {
		case "heal":
			w.afflict(victim, failingChecks, 24*time.Hour)
		case "heal the dead":
			w.afflict(victim, dead, 24*time.Hour)
		case "scale in":
			m.Replicas = 2
			w.setLoad(1.5 * perMachine)
		default:
			w.revise(&m, 4, 0)
			w.insist(m)
		}
		if task != "heal the dead" {
			w.finish(m)
			return
		}
		w.run(3 * time.Minute)
		for range 18 {
			w.run(heartbeat)
			machine, waits := state.MachineByUID(w.view(), victim.uid), state.OwnerOf(w.view(), m.ref()).OwnerStatus().Waiting
			if machine != nil && machine.Status.Removal == nil && !reason.Has(waits, reason.LeaderStarved) {
				w.broken(7, "%s has long been dead, and its fleet does not say why it is kept: %v", machine.Name, waits)
			}
		}
	})
}
