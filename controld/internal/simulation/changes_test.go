package simulation

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// steady brings up a fleet that rolls, and may then put one machine out of
// service, which it returns.
func (w *world) steady(m *manifest) (aside *instance) {
	m.Kind, m.Replicas = pick(w, v1.KindMachineDeployment, v1.KindMachinePool), max(m.Replicas, 4)
	m.Bundle, m.Secret, m.Check = "a", "s1", "c1"
	how := w.rand.IntN(8)
	m.Report = how <= 1
	w.apply(*m)
	w.finish(*m)
	if how > 2 {
		return nil
	}
	// With no surge, one machine out of service may be the whole budget.
	m.Surge = intstr.FromInt32(max(1, m.Surge.IntVal))
	w.apply(*m)
	if aside = pick(w, w.linode.ours()...); m.Report {
		w.afflict(aside, []ailment{failingChecks, dead}[how], 24*time.Hour)
	} else {
		w.force(v1.RefOf(state.MachineByUID(w.view(), aside.uid)), v1.ActionStandby, true)
	}
	w.run(time.Minute + time.Second)
	return aside
}

func (w *world) bringBack(aside *instance) {
	if aside == nil || aside.deleting {
		return
	}
	w.mend(aside)
	// A request is lost with its leader.
	for m := state.MachineByUID(w.view(), aside.uid); m != nil && m.Spec.Standby && m.Status.Removal == nil; m = state.MachineByUID(w.view(), aside.uid) {
		w.act(v1.RefOf(m), v1.ActionActivate)
		w.run(time.Second)
	}
}

// until runs the world until a fleet has got somewhere, with time for every machine to take a turn.
func (w *world) until(m manifest, lacking func() string) {
	for range 6 * (15 + 3*m.Replicas) {
		if w.run(10 * time.Second); lacking() == "" {
			return
		}
	}
	w.stuck("%s\n%s", lacking(), w.describe())
}

func (w *world) finish(m manifest) { w.until(m, func() string { return w.mismatch(m) }) }

// shake makes Linode's answers and the leader unreliable, but spares the machines.
func (w *world) shake() {
	if w.stormy = w.chance(0.5); w.stormy {
		for range w.rand.IntN(3) {
			w.after(w.upTo(3*time.Minute), func() { w.loseLeader("is killed", pick(w, time.Second, time.Minute)) })
		}
		// Elections without end can start progressDeadline over without end.
		w.after(20*time.Minute, func() { w.stormy = false })
	}
}

// insist applies a manifest until that is acknowledged.
func (w *world) insist(m manifest) {
	for clear(w.checks.acknowledged); len(w.checks.acknowledged) == 0; w.run(time.Second) {
		w.apply(m)
	}
}

func (w *world) progressing(m manifest) metav1.Condition {
	return lifecycle.Condition(state.OwnerOf(w.view(), m.ref()).OwnerStatus().Conditions, v1.ConditionProgressing)
}

// serving counts the machines that do the fleet's work, and that Skein can still reach.
func (w *world) serving(m manifest) (n int) {
	for _, in := range w.linode.of(m) {
		if w.listens(in) && !w.suffers(in.agent, cuts) && (m.Balancer == 0 || w.getsTraffic(in)) {
			n++
		}
	}
	return n
}

// holdFloor fails the run if a change ever has more machines out of service than it may.
func (w *world) holdFloor(m manifest, may int) (lower func(by int)) {
	floor := w.serving(m) - may
	w.every(2*time.Second, func() {
		if n := w.serving(m); n < floor {
			w.broken(9, "%d machines serve, and the change may leave no fewer than %d", n, floor)
		}
	})
	return func(by int) { floor -= by }
}

// TestABadChangeStopsEarly is the first half of promise 9.
func TestABadChangeStopsEarly(t *testing.T) {
	overSeeds(t, *seeds/2, func(w *world) {
		good := w.randomManifest(w.size())
		if !good.hasDefaults() {
			good.MinReady, good.MaxParallel = pick[int32](w, 0, 10, 40), 1+w.rand.Int32N(1+good.Replicas/8)
		}
		good.Balancer, good.AutoRollback = pick[int32](w, 0, 1, udpBalancer), w.chance(0.5)
		aside := w.steady(&good)
		w.harmDelay = time.Duration(w.rand.Int64N(int64(max(good.soak(), time.Duration(good.MinReady)*time.Second)) + 1))

		w.peersSeeTheCut = w.chance(0.3)
		bad, harm, may := good, pick(w, harms[:3+min(1, good.Balancer)]...), int(good.MaxParallel)
		surge, unavailable := budget(state.OwnerOf(w.view(), good.ref()))
		reach := may
		switch w.rand.IntN(4 + min(1, int(good.Balancer))) {
		case 0:
			bad.Image, may, reach = harm, unavailable, surge+unavailable
		case 1:
			bad.Bundle = harm
		case 2:
			bad.Secret = harm
		case 3:
			bad.Check = harm
		default:
			bad.Balancer, may, reach = pick[int32](w, wrongBalancer, missingBalancer), 0, 0
		}
		if w.harmDelay <= good.soak() && good.soak() > 0 && bad.Image == good.Image {
			reach = min(reach, 1)
		}
		lower := w.holdFloor(good, may)
		w.shake()
		w.insist(bad)
		rollsBack := good.AutoRollback && bad.Balancer == good.Balancer
		w.until(bad, func() string {
			status := state.OwnerOf(w.view(), good.ref()).OwnerStatus()
			if lifecycle.IsTrue(status.Conditions, v1.ConditionRolledBack) || !rollsBack && w.progressing(bad).Status == metav1.ConditionFalse {
				return ""
			}
			return "the bad change neither stopped nor rolled back"
		})
		w.run(pick(w, time.Second, 3*time.Minute))
		if w.stormy = false; aside != nil {
			delete(w.checks.reached, aside.ID)
		}
		if len(w.checks.reached) > reach {
			w.broken(9, "the bad change reached %d machines, and its budget is %d", len(w.checks.reached), reach)
		}
		if !rollsBack {
			if good.DrainFirst { // The cure is a change with a budget of its own.
				lower(unavailable)
			}
			w.insist(good)
		}
		w.bringBack(aside)
		w.until(good, func() string {
			// Skein replaces neither what it is told to spare, nor what a Secret has cut off while it shows a sign of life.
			for _, m := range w.machines() {
				if a := w.checks.agents[m.Status.Instance.ID]; a != nil && w.suffers(a, cuts) && (good.Report || (w.peersSeeTheCut || good.Balancer != 0) && bad.Secret != good.Secret) {
					w.delete(v1.RefOf(m), true)
				}
			}
			return w.mismatch(good)
		})
	})
}

// TestAGoodChangeIsNeverStopped is the second half of promise 9.
func TestAGoodChangeIsNeverStopped(t *testing.T) {
	overSeeds(t, *seeds/2, func(w *world) {
		m := w.randomManifest(w.size())
		if m.AutoRollback = w.chance(0.5); !m.hasDefaults() {
			m.MinReady = pick[int32](w, 0, 10, 40)
		}
		aside := w.steady(&m)
		w.watch = func(c state.Change) {
			if o, ok := c.New.(v1.Owner); ok && v1.RefOf(o) == m.ref() {
				if p := w.progressing(m); p.Status == metav1.ConditionFalse || lifecycle.IsTrue(o.OwnerStatus().Conditions, v1.ConditionRolledBack) {
					w.broken(9, "no machine failed, and the rollout stopped: %s", p.Message)
				}
			}
		}
		_, unavailable := budget(state.OwnerOf(w.view(), m.ref()))
		before, creates, may := m, 0, 0
		if m.DrainFirst {
			creates, may = 1, min(unavailable, int(m.MaxParallel))
		}
		switch w.rand.IntN(5) {
		case 0:
			m.Image, creates, may = "v2", int(m.Replicas), unavailable
		case 1:
			m.Bundle = "b"
		case 2:
			m.Secret = "s2"
		case 3:
			m.Check = "c2"
		default:
			m.Balancer, m.Tags, creates, may = 1+m.Balancer%uncheckedBalancer, []string{"blue"}, 0, 0
		}
		w.holdFloor(before, may)
		w.checks.creates = 0
		w.shake()
		w.insist(m)
		w.until(m, func() string {
			if h := state.HistoryOf(w.view(), m.ref()); !h.Current().Completed || h.Converged != h.Converge {
				return "the rollout did not complete"
			}
			return ""
		})
		w.stormy = false
		w.bringBack(aside)
		if w.finish(m); aside == nil && w.checks.creates > creates {
			w.stuck("the change needs %d new machines, and made %d", creates, w.checks.creates)
		}
	})
}
