package simulation

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var regions = []string{"east", "west", "north"}

// size draws the most replicas that a story has: mostly few, since faults
// overlap more there, and now and then 40.
func (w *world) size() int32 { return pick[int32](w, 3, 5, 5, 5, 5, 5, 8, 8, 14, 14, 40) }

func (w *world) randomManifest(maxReplicas int32) manifest {
	m := newManifest()
	m.Kind = pick(w, v1.KindMachineSet, v1.KindMachineDeployment, v1.KindMachineDeployment, v1.KindMachinePool, v1.KindMachinePool)
	m.Replicas, m.Domains, m.Weight = 1+w.rand.Int32N(maxReplicas), regions[:1+w.rand.IntN(3)], pick[int32](w, 0, 0, 2, 3)
	w.randomBudget(&m)
	m.MinReady, m.Policy = pick[int32](w, 0, 0, 15), pick(w, v1.DeleteOldest, v1.DeleteNewest, v1.DeleteRandom)
	m.Balancer, m.Spread, m.Class = w.randomBalancer(), w.chance(0.2), w.chance(0.4)
	m.MaxParallel, m.Check = 1+w.rand.Int32N(2), pick(w, "", "c1")
	if w.chance(0.4) {
		m.Bundle, m.Secret = "a", pick(w, "", "s1")
	}
	m.Soak, m.OnChange = pick(w, "", "0s", "0s", "25s"), pick(w, "", v1.OnChangeRoll)
	if w.chance(0.6) {
		m.Soak, m.OnChange, m.MinReady, m.MaxParallel, m.Surge, m.Unavailable = "", "", 0, 1, intstr.FromInt32(1), intstr.FromInt32(0)
	}
	return m
}

func TestAtLeastHalfOfTheFleetsHaveTheDefaults(t *testing.T) {
	w, n := newWorld(1), 0
	for range 1000 {
		if w.randomManifest(5).hasDefaults() {
			n++
		}
	}
	if n < 500 {
		t.Errorf("only %d of 1,000 have", n)
	}
}

func (w *world) randomBalancer() int32 {
	return pick[int32](w, 0, 0, 0, 0, 0, 1, 1, 2, udpBalancer, uncheckedBalancer)
}

func (w *world) randomBudget(m *manifest) {
	limits := []intstr.IntOrString{intstr.FromInt32(0), intstr.FromInt32(1), intstr.FromInt32(2), intstr.FromString("25%"), intstr.FromString("100%")}
	m.Surge, m.Unavailable = pick(w, limits...), pick(w, limits[:4]...)
	if m.Surge == limits[0] && m.Unavailable == limits[0] {
		m.Surge = limits[1]
	}
	m.DrainFirst = w.chance(0.3)
}

// revise makes one edit to a manifest. Risk is the chance that a new version does harm.
func (w *world) revise(m *manifest, maxReplicas int32, risk float64) {
	version := func(good ...string) string {
		if w.chance(risk) {
			return pick(w, harms...)
		}
		return pick(w, good...)
	}
	switch w.rand.IntN(11) {
	case 0, 1:
		m.Replicas = w.rand.Int32N(maxReplicas + 1)
	case 2:
		w.randomBudget(m)
	case 3:
		first := w.rand.IntN(len(regions))
		m.Domains, m.Weight = regions[first:first+1+w.rand.IntN(len(regions)-first)], pick[int32](w, 0, 0, 2)
	case 4:
		if m.Tags, m.Balancer = pick(w, nil, []string{"blue"}, []string{"green"}), w.randomBalancer(); w.chance(risk) {
			m.Balancer = pick[int32](w, wrongBalancer, missingBalancer)
		}
	case 5:
		m.Bundle = version("a", "b")
	case 6:
		m.Check = version("c1", "c2")
	case 7:
		if m.Secret != "" {
			m.Secret = version("s1", "s2")
			break
		}
		fallthrough
	default:
		m.Image = version("v1", "v2", "v3")
	}
}

// declare applies one of several manifests, and brings the others up to what they share with it.
func (w *world) declare(m *manifest, fleets []*manifest) {
	for _, other := range fleets {
		other.share(*m)
	}
	w.apply(*m)
}
