package members

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestAnOutageLeavesReadyMembersReady(t *testing.T) {
	silentAt := time.Now()
	silent := func(unreadyAt time.Time) *v1.Machine {
		return &v1.Machine{Status: v1.MachineStatus{
			Instance: v1.InstanceStatus{PublicIPv4: "192.0.2.1", State: "running"}, StartedAt: &metav1.MicroTime{},
			Conditions: []metav1.Condition{
				{Type: v1.ConditionAgentConnected, Reason: "Silent", LastTransitionTime: metav1.NewTime(silentAt)},
				{Type: v1.ConditionReady, LastTransitionTime: metav1.NewTime(unreadyAt)},
			},
		}}
	}
	off, draining := silent(silentAt), silent(silentAt)
	off.Status.Instance.State, draining.Status.Drain = "offline", &v1.DrainStatus{}
	for name, c := range map[string]struct {
		m              *v1.Machine
		stopped, ready bool
	}{
		"silent with many": {silent(silentAt), true, true},
		"silent alone":     {silent(silentAt), false, false},
		"ill before":       {silent(silentAt.Add(-time.Minute)), true, false},
		"powered off":      {off, true, false},
		"draining":         {draining, true, false},
	} {
		if member, listed := Of(c.m, c.stopped); !listed || member.Ready != c.ready {
			t.Errorf("%s: listed %t, ready %t", name, listed, member.Ready)
		}
	}
}

func TestAMachineIsNotListedWithoutTheVPCAddressThatItShouldHave(t *testing.T) {
	m := &v1.Machine{}
	m.Spec.ProviderSpec.Value, m.Status.Instance.PublicIPv4 = &v1.Linode{}, "192.0.2.1"
	m.Spec.ProviderSpec.Value.VPC = &v1.VPC{SubnetID: 5}
	if _, listed := Of(m, false); listed {
		t.Error("it is listed without one")
	}
	m.Status.Instance.Adopted, m.Status.StartedAt = true, new(metav1.NowMicro())
	if _, listed := Of(m, false); !listed {
		t.Error("an adopted machine that serves without one is not listed")
	}
}
