package leader

import (
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

func TestOneMachinesTroubleCostsTheSameWhateverElseIsWrong(t *testing.T) {
	const size = 300
	b, looks := newBench(t, size), 0
	b.world.MaxMachines = size
	b.d.RaiseLevel()
	b.wrap("trouble", func(string) { looks++ })
	b.world.Refusals[web.Name] = plan.Trouble{Err: &cloud.Error{Fault: cloud.NoCapacity}}
	for range 60 {
		b.step(time.Second)
	}
	if open := len(state.Episodes.List(b.d)); open != size {
		t.Fatalf("%d machines' trouble is on record", open)
	}
	if b.step(time.Second); len(b.d.Changes()) > 0 {
		t.Errorf("trouble that only goes on writes %+v", b.d.Changes()[0].Record())
	}
	looks = 0
	m := state.Machines.List(b.d)[0]
	b.world.SeenOf(m).Foreign = 7
	b.wake(plan.MachineSubject(m))
	if b.step(time.Second); looks != 2 {
		t.Errorf("one trouble in place of another took %d looks", looks)
	}
}
