package command

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestAWaitEndsOnlyOnNewsOfItsOwnChange(t *testing.T) {
	ref := v1.Ref{Kind: v1.KindMachineDeployment, Name: "web"}
	then, earlier := metav1.NewTime(time.Unix(2000, 0)), metav1.NewTime(time.Unix(1000, 0))
	for name, c := range map[string]struct {
		observed   int64
		conditions string
		past       rollbacks
		done       bool
		fails      string
	}{
		"ready":                   {observed: 2, conditions: "Ready=True", done: true},
		"ready before the change": {observed: 1, conditions: "Ready=True"},
		"stalled":                 {observed: 2, conditions: "Progressing=False", fails: "stalled"},
		"stalled before":          {observed: 1, conditions: "Progressing=False"},
		"paused":                  {observed: 2, conditions: "Progressing=False Paused=True"},
		"rolled back":             {observed: 3, conditions: "Ready=True RolledBack=True", fails: "rolled back"},
		"rolled back before":      {observed: 2, conditions: "Ready=True RolledBack=True", past: rollbacks{ref: then}, done: true},
		"rolled back again":       {observed: 3, conditions: "Ready=True RolledBack=True", past: rollbacks{ref: earlier}, fails: "rolled back"},
	} {
		d := &v1.MachineDeployment{Status: v1.OwnerStatus{ObservedGeneration: c.observed}}
		for _, condition := range strings.Fields(c.conditions) {
			kind, status, _ := strings.Cut(condition, "=")
			d.Status.Conditions = append(d.Status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionStatus(status), Message: "revision 2 was rolled back", LastTransitionTime: then})
		}
		done, err := readyGoal{owners: []v1.OwnerGeneration{{Ref: ref, Generation: 2}}, past: c.past}.reached(mirror{ref: d})
		if done != c.done || (err != nil) != (c.fails != "") || err != nil && !strings.Contains(err.Error(), c.fails) {
			t.Errorf("%s: done=%v, %v", name, done, err)
		}
	}
}

func TestAWaitForAMachineThatIsOnlyReportedSaysWhy(t *testing.T) {
	ref := v1.Ref{Kind: v1.KindMachineDeployment, Name: "web"}
	seen := mirror{ref: &v1.MachineDeployment{Status: v1.OwnerStatus{
		Conditions: []metav1.Condition{
			{Type: v1.ConditionReady, Status: metav1.ConditionFalse},
			{Type: v1.ConditionProgressing, Status: metav1.ConditionTrue, Reason: v1.ProgressComplete},
		},
		Waiting: []v1.Wait{{Reason: "Silent", Trouble: true, Message: "web-1: no heartbeats", Until: "it recovers, or you replace it; Skein will not, because health.action is Report"}},
	}}}
	g := readyGoal{owners: []v1.OwnerGeneration{{Ref: ref}}}
	if done, err := g.reached(seen); done || err != nil {
		t.Errorf("done=%v, %v", done, err)
	}
	if got := pendingText(g, seen, 0); !strings.Contains(got, "Silent: web-1: no heartbeats; until it recovers") || !strings.Contains(got, "health.action is Report") {
		t.Errorf("it says %q", got)
	}
}
