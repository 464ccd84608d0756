package simulation

import (
	"flag"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var (
	seeds    = flag.Uint64("seeds", 300, "how many seeds to run")
	skip     = flag.Uint64("skip", 0, "how many of them to leave out, to resume a long run")
	patience = flag.Uint64("failures", 5, "how many seeds may fail before a run ends")
	oneSeed  = flag.Uint64("seed", 0, "run only this seed, and print its whole trace")
)

// overSeeds runs a story for many seeds, on every core, and stops after a few failures.
func overSeeds(t *testing.T, count uint64, story func(*world)) {
	if *oneSeed != 0 {
		w := newWorld(*oneSeed)
		if failure := w.attempt(1e6, func() { story(w) }); failure != "" {
			t.Fatal(failure)
		}
		t.Log("\n" + w.lastLines(1e6))
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1600)) // The live heap is tiny.
	var next, failures atomic.Uint64
	next.Store(*skip)
	var wg sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for seed := next.Add(1); seed <= count && failures.Load() < *patience; seed = next.Add(1) {
				if seed%5000 == 0 {
					t.Logf("at seed %d of %d", seed, count)
				}
				w := newWorld(seed)
				if failure := w.attempt(15, func() { story(w) }); failure != "" {
					failures.Add(1)
					t.Errorf("seed %d (replay with -run %s -seed %[1]d): %[3]s", seed, t.Name(), failure)
				}
			}
		})
	}
	wg.Wait()
}

func TestPromisesHoldUnderFaults(t *testing.T) { overSeeds(t, *seeds, storm) }

func TestASeedReplaysExactly(t *testing.T) {
	keyID := regexp.MustCompile(`\b[0-9a-f]{12}\b`) // New keys and CAs are truly random.
	for seed := range uint64(10) {
		var traces [2]string
		for i := range traces {
			w := newWorld(seed)
			traces[i] = keyID.ReplaceAllString(w.attempt(0, func() { storm(w) })+w.lastLines(1e6), "")
		}
		if traces[0] != traces[1] {
			t.Errorf("seed %d ran in two ways", seed)
		}
	}
}

// storm mixes edits with faults, then ends the faults and expects the fleets to settle.
func storm(w *world) {
	const length = 5 * time.Minute
	size, upgrading := w.size(), w.chance(0.1)
	if upgrading {
		w.editNow(func(_ *state.Draft, c *state.Cluster) { c.Level = level.Second })
		w.after(w.upTo(2*length), w.raiseLevel)
	} else if w.chance(0.3) {
		w.startServers()
	}
	w.linode.linger, w.linode.rate.Limit = pick(w, 0, time.Second, 20*time.Second), pick(w, 0, 2, 20)
	w.harmDelay = pick(w, 0, 2*time.Second, 40*time.Second)
	var fleets []*manifest
	for _, name := range []string{"web", "api", "db"}[:pick(w, 1, 1, 1, 1, 2, 3)] {
		m := w.randomManifest(size)
		m.Name, m.Canary, m.KeepFailed, m.AutoRollback = name, pick[int32](w, 0, 0, 1), pick[int32](w, 0, 0, 1), w.chance(0.3)
		m.OnTimeout, m.Report = pick(w, v1.OnTimeoutDeleteIfLost, v1.OnTimeoutDeleteIfLost, v1.OnTimeoutHold, v1.OnTimeoutDelete), w.chance(0.1)
		if size = min(size, 5); upgrading {
			m.Soak, m.OnChange = "", v1.OnChangeRoll
		} else if m.Canary > 0 {
			m.Analysis = []string{"well", "", "errors", "nothing"}[m.Replicas%4]
		}
		if !upgrading && w.chance(0.4) {
			if w.randomApp(&m); name == "api" {
				m.After = []string{"web"}
			}
		}
		fleets = append(fleets, &m)
		w.declare(&m, fleets)
	}
	if !upgrading && fleets[0].AutoRollback {
		w.subscribe()
	}
	w.run(pick(w, time.Second, time.Minute))

	if w.stormy = true; w.servers != nil {
		w.troubleServers(length)
	}
	if len(fleets) > 1 && w.chance(0.7) {
		w.scope, w.scopedShare = pick(w, scopes...), 0.7
	}
	for range 1 + w.rand.IntN(6*len(fleets)) {
		w.after(w.upTo(length), func() { w.operate(pick(w, fleets...), fleets) })
	}
	for range 1 + w.rand.IntN(7) {
		w.after(w.upTo(length), w.strike)
	}
	w.run(length)
	w.stormy = false
	if w.logf("the storm is over"); w.scope != nil {
		w.checkNothingLeaks()
	}

	for _, m := range fleets {
		m.repair(pick(w, "v1", "v2"))
		for _, other := range fleets {
			other.share(*m)
		}
	}
	w.settle(fleets...)
	w.deleteJobs()
	w.checkEveryTroubleEnds()
	switch w.rand.IntN(4) {
	case 0:
		w.deleteAll(fleets)
	case 1:
		if !upgrading {
			w.checkQuiet()
		}
	}
}

// repair takes all harm out of a manifest.
func (m *manifest) repair(image string) {
	m.Image, m.Canary = image, 0
	for version, good := range map[*string]string{&m.Bundle: "a", &m.Secret: "s1", &m.Check: "c1", &m.App: "a"} {
		if slices.Contains(harms, *version) {
			*version = good
		}
	}
	if m.Release != "" { // It runs on a machine of the revision before, which may not last long.
		m.Release = quick
	}
	if m.Balancer >= wrongBalancer {
		m.Balancer = 1
	}
}

func (w *world) deleteAll(fleets []*manifest) {
	clear(w.checks.acknowledged)
	for _, m := range fleets {
		w.delete(m.ref(), false)
	}
	w.run(3 * time.Minute)
	left := len(w.linode.ours()) + len(w.machines()) + len(state.Fleets(w.view())) + len(state.Sets.List(w.view())) + len(state.Groups.List(w.view()))
	left += max(0, count(w.linode.groups, func(g cloud.Group) bool { return !w.forgotten[g.Label] })-w.checks.groupsKept)
	left += count(w.linode.nodes[1:], func(n *node) bool { return !w.checks.released[n.uid] && !w.forgotten[n.uid] })
	if left > 0 {
		w.broken(2, "%d things are left after the fleets' delete, with the groups %v\n%s", left, w.linode.groups, w.describe())
	}
}

func (w *world) operate(m *manifest, fleets []*manifest) {
	var machine v1.Ref
	if chosen := pick(w, w.fleet(m.ref())...); chosen != nil {
		machine = v1.RefOf(chosen)
	}
	switch n := w.rand.IntN(20); {
	case m.App+m.Release+m.Job != "" && w.chance(0.5):
		w.operateApp(m, fleets)
	case n < 12 || machine.Name == "":
		w.revise(m, m.Replicas+3, 0.25)
		w.declare(m, fleets)
	case n < 13 && m.Secret != "" && w.chance(0.5):
		w.act(v1.Ref{Kind: v1.KindSecret, Name: "db"}, v1.ActionUndo)
		clear(w.checks.acknowledged)
	case n < 14:
		w.act(m.ref(), pick(w, v1.ActionPause, v1.ActionResume, v1.ActionUndo, v1.ActionRestart, v1.ActionConverge))
	case n < 16:
		w.act(machine, pick(w, v1.ActionReplace, v1.ActionStandby, v1.ActionActivate, v1.ActionRelease, v1.ActionConverge))
	case n < 18:
		w.delete(machine, w.chance(0.3))
	case n < 19:
		w.edit(machine, "protect", func(m *v1.Machine) { m.Spec.Protected = true })
	default:
		w.edit(machine, "hook", func(m *v1.Machine) { metav1.SetMetaDataAnnotation(&m.ObjectMeta, hook, "") })
	}
}

func (w *world) strike() {
	l, span := &w.linode, w.upTo(3*time.Minute)
	switch w.rand.IntN(17) {
	case 0:
		w.loseLeader("is killed", w.upTo(3*time.Second))
	case 1:
		w.loseLeader("is lost with the quorum", span)
	case 2, 3:
		w.depose()
	case 4:
		pick(w, w.restartFromDisk, w.restartFromDisk, w.loseEveryDisk)()
	case 5:
		w.logf("Linode's API is down for %s", span)
		l.downUntil = w.now.Add(span)
	case 6:
		region := pick(w, regions...)
		fault, how := l.full, "is full"
		if w.chance(0.4) {
			fault, how = l.barren, "starts no instance"
		}
		w.logf("%s %s for %s", region, how, span)
		fault[region] = true
		w.after(span, func() { fault[region] = false })
	case 7:
		w.starveAtRandom(span)
	case 8:
		for _, in := range l.ours() {
			w.afflict(in, cutOff, w.upTo(3*time.Minute))
		}
	default:
		if in := pick(w, l.ours()...); in != nil {
			w.afflict(in, pick(w, ailments...), 2*span)
		}
	}
}
