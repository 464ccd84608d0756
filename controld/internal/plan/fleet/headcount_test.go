package fleet

import (
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestAFleetThatWaitsToHearItsAgentsLooksAgainSoon(t *testing.T) {
	x := newFixture(t, v1.KindMachineDeployment, func(o v1.Owner) { o.SetSpec().Replicas = new(int32(1)) })
	x.add("")
	x.revise("second")
	x.add("")
	w, heard := x.world, x.world.Seen

	w.Seen = nil
	if _, removed := x.plan(); len(removed) > 0 {
		t.Fatal("a machine was removed before any agent was heard")
	}
	if at := Plan(x.d, w, x.ref).WakeAt; !at.After(w.Now) || !at.Before(w.Now.Add(w.Heartbeat)) {
		t.Errorf("it looks again at %s, want within a heartbeat of %s", at, w.Now)
	}
	w.Seen = heard
	if _, removed := x.plan(); len(removed) != 1 {
		t.Errorf("%d machines were removed once the agents were heard, want 1", len(removed))
	}
}
