package autoscale

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/internal/autoscale"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestALeavingMachineCarriesLoadUntilItIsDrained(t *testing.T) {
	for drain, want := range map[v1.DrainStatus]autoscale.Role{{}: autoscale.Draining, {Waiver: "lost"}: autoscale.Idle, {AcknowledgedAt: new(metav1.MicroTime)}: autoscale.Idle} {
		m := &v1.Machine{Status: v1.MachineStatus{StartedAt: new(metav1.MicroTime), Removal: &v1.Removal{}, Drain: &drain}}
		if got := roleOf(&roster.Member{Machine: m}); got != want {
			t.Errorf("%+v: got %v", drain, got)
		}
	}
}

func TestAMachineCarriesLoadUnlessItIsBeingChanged(t *testing.T) {
	at := new(metav1.MicroTime)
	for name, c := range map[string]struct {
		status v1.MachineStatus
		want   autoscale.Role
	}{
		"ready":                  {v1.MachineStatus{StartedAt: at, ReadySince: at}, autoscale.Serving},
		"unready":                {v1.MachineStatus{StartedAt: at}, autoscale.Unready},
		"unready since a change": {v1.MachineStatus{StartedAt: at, Update: &v1.UpdateStatus{Applied: true}}, autoscale.Unready},
		"unready during a run":   {v1.MachineStatus{StartedAt: at, Update: &v1.UpdateStatus{}}, autoscale.Idle},
		"in its turn":            {v1.MachineStatus{StartedAt: at, ReadySince: at, Update: &v1.UpdateStatus{}}, autoscale.Idle},
		"draining for a turn":    {v1.MachineStatus{StartedAt: at, Drain: &v1.DrainStatus{}}, autoscale.Idle},
		"leaving before a start": {v1.MachineStatus{Removal: &v1.Removal{}, Drain: &v1.DrainStatus{}}, autoscale.Idle},
	} {
		if got := roleOf(&roster.Member{Machine: &v1.Machine{Status: c.status}}); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
