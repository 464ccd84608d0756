package lifecycle

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestARemovalGainsForceAndReleaseUntilItIsFinal(t *testing.T) {
	now := time.Unix(1000, 0)
	final := new(metav1.NewMicroTime(now))
	for _, c := range []struct{ old, added, want v1.Removal }{
		{v1.Removal{Reason: "first"}, v1.Removal{Reason: "second"}, v1.Removal{Reason: "first"}},
		{v1.Removal{Force: true}, v1.Removal{Release: true}, v1.Removal{Force: true, Release: true}},
		{v1.Removal{Release: true}, v1.Removal{Force: true}, v1.Removal{Force: true, Release: true}},
		{v1.Removal{CommittedAt: final}, v1.Removal{Release: true}, v1.Removal{CommittedAt: final}},
	} {
		m := &v1.Machine{Status: v1.MachineStatus{Removal: &c.old}}
		if got := *MarkForRemoval(m, c.added, now).Status.Removal; got != c.want {
			t.Errorf("%+v and %+v make %+v", c.old, c.added, got)
		}
	}
}

func TestAMachineServesSinceItsLastNodeOpened(t *testing.T) {
	at := func(second int64) *metav1.MicroTime { return new(metav1.NewMicroTime(time.Unix(second, 0))) }
	m := &v1.Machine{Status: v1.MachineStatus{ReadySince: at(10), Nodes: []v1.NodeStatus{
		{Mode: cloud.ModeAccept, Since: at(20)}, {Mode: cloud.ModeAccept, Since: at(5)}, {Mode: cloud.ModeDrain, Since: at(30)}, {Mode: cloud.ModeAccept},
	}}}
	if got := ServingSince(m).Unix(); got != 20 {
		t.Errorf("got %d", got)
	}
}

func TestATurnKeepsTheDrainOfOneThatIsUnfinished(t *testing.T) {
	now := time.Unix(1000, 0)
	for applied, want := range map[bool]bool{false: true, true: false} {
		// The first turn has taken the application out of the spec.
		m := &v1.Machine{Status: v1.MachineStatus{StartedAt: new(metav1.NewMicroTime(now)), Update: &v1.UpdateStatus{DrainFirst: true, Applied: applied}}}
		if got := BeginUpdate(m, 1, false, now).Status.Update.DrainFirst; got != want {
			t.Errorf("after a turn with applied %v, the next has drainFirst %v", applied, got)
		}
	}
}
