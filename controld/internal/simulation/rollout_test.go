package simulation

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// TestRolloutsFinishUnaided edits larger fleets mid-rollout, among failing
// machines and leaders. Unlike the storm, nobody helps afterwards, but to say
// that a change was not to blame.
func TestRolloutsFinishUnaided(t *testing.T) {
	overSeeds(t, *seeds/5, func(w *world) {
		m := w.randomManifest(14)
		m.Kind = pick(w, v1.KindMachineDeployment, v1.KindMachinePool)
		w.linode.linger = pick(w, 0, 20*time.Second)
		w.apply(m)
		for range 2 + w.rand.IntN(5) {
			w.run(w.upTo(2 * time.Minute))
			w.revise(&m, 14, 0)
			w.apply(m)
			w.run(time.Second)
			if in := pick(w, w.linode.ours()...); in != nil && w.chance(0.4) {
				w.afflict(in, pick(w, cutOff, failingChecks, deletedByHand), w.upTo(90*time.Second))
			} else if w.chance(0.3) {
				w.loseLeader("is killed", 0)
			}
		}
		for range 30 {
			if w.run(time.Minute); w.mismatch(m) == "" {
				return
			}
			if owner := state.OwnerOf(w.view(), m.ref()); reason.Has(owner.OwnerStatus().Waiting, reason.MachineFailed) {
				w.act(m.ref(), v1.ActionResume)
			}
		}
		w.broken(5, "the rollout did not finish: %s\n%s", w.mismatch(m), w.describe())
	})
}

// BenchmarkRolloutAgainstItsFloor reports a rollout's length on the fake clock,
// over the least that its budget allows: its waves, times boot plus drain.
func BenchmarkRolloutAgainstItsFloor(b *testing.B) {
	for _, c := range []struct{ replicas, surge, unavailable int32 }{{6, 2, 0}, {20, 1, 0}, {100, 25, 0}, {100, 10, 10}, {20, 0, 4}} {
		b.Run(fmt.Sprintf("replicas=%d,surge=%d,unavailable=%d", c.replicas, c.surge, c.unavailable), func(b *testing.B) {
			var took time.Duration
			for b.Loop() {
				w, m := newWorld(1), newManifest()
				m.Replicas, m.Surge, m.Unavailable = c.replicas, intstr.FromInt32(c.surge), intstr.FromInt32(c.unavailable)
				w.apply(m)
				w.run(time.Minute)
				m.Image = "v2"
				w.apply(m)
				for took = 0; took == 0 || w.mismatch(m) != ""; took += time.Second / 4 {
					w.run(time.Second / 4)
				}
			}
			width := c.surge + c.unavailable
			waves := (c.replicas + width - 1) / width
			b.ReportMetric(took.Seconds()/(float64(waves)*(bootTime+drainTime).Seconds()), "x-floor")
		})
	}
}
