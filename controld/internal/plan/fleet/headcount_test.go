package fleet

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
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

func TestLabelsFollowTheTemplateAndDriftIsCounted(t *testing.T) {
	x := newFixture(t, v1.KindMachineSet, func(o v1.Owner) {
		o.SetSpec().Replicas, o.SetSpec().Template.Metadata.Labels = new(int32(3)), map[string]string{"old": "1"}
	})
	for _, why := range []reason.Reason{reason.Drifted, reason.DriftCheckFailed, "InSync"} {
		x.add("", func(m *v1.Machine) {
			m.Labels["theirs"], m.Spec.Config = "1", &v1.Config{}
			m.Status.Conditions = []metav1.Condition{{Type: v1.ConditionConfigInSync, Reason: string(why)}}
		})
	}
	x.edit(func(o v1.Owner) { o.SetSpec().Template.Metadata.Labels = map[string]string{"new": "1"} })
	x.plan()
	if labels := state.Machines.List(x.d)[0].Labels; labels["old"] != "" || labels["new"] != "1" || labels["theirs"] != "1" {
		t.Errorf("the labels are %v", labels)
	}
	if got := x.owner().OwnerStatus().DriftedReplicas; got != 2 {
		t.Errorf("%d have drifted", got)
	}
}

func TestOnePassRemovesNoMoreThanFitsAnEntry(t *testing.T) {
	x := newFixture(t, v1.KindMachineSet, func(o v1.Owner) { o.SetSpec().Replicas = new(int32(0)) })
	for range writesPerPass + 1 {
		x.add("")
	}
	for _, want := range []int{writesPerPass, 1} {
		if _, removed := x.plan(); len(removed) != want {
			t.Fatalf("removed %d, want %d", len(removed), want)
		}
	}
}
