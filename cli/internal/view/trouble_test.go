package view

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func failing(name, fleet, message, until string, since int64) *v1.Machine {
	m := &v1.Machine{TypeMeta: v1.TypeOf(v1.KindMachine), ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelDeployment: fleet}}}
	m.Status.Waiting = []v1.Wait{{Reason: "CheckFailing", Message: message, Until: until, Since: metav1.NewTime(time.Unix(since, 0)), Trouble: true}}
	return m
}

func TestOnlyEqualTroubleIsGroupedAndEachFleetComesEarly(t *testing.T) {
	web := &v1.MachineDeployment{TypeMeta: v1.TypeOf(v1.KindMachineDeployment), ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	web.Status.Waiting = []v1.Wait{{Reason: "CheckFailing", Message: "a: page", Trouble: true, Of: v1.Ref{Kind: v1.KindMachine, Name: "a"}}}
	objects := []v1.Object{
		web, failing("a", "web", "page", "noon", 1), failing("b", "web", "page", "noon", 1), failing("c", "web", "page", "night", 1),
		failing("d", "web", "page", "noon", 2), failing("e", "db", "disk", "noon", 1),
	}
	for _, name := range []string{"db-0", "db-1"} {
		slot := &v1.Slot{TypeMeta: v1.TypeOf(v1.KindSlot), ObjectMeta: metav1.ObjectMeta{Name: name}}
		slot.Status.Waiting = []v1.Wait{{Reason: "VolumeMissing", Message: name, Since: metav1.NewTime(time.Unix(3, 0)), Trouble: true}}
		objects = append(objects, slot)
	}
	found := Summarize(v1.ClusterStatus{}, objects, nil, false).Trouble
	got := each.Map(found, func(t Trouble) string {
		return fmt.Sprintf("%v %s %s %d", t.Objects, t.Message, t.Until, t.Since.Unix())
	})
	want := []string{
		"[machine/a machine/b] page noon 1", "[machine/e] disk noon 1", "[slot/db-0] db-0  3", "[slot/db-1] db-1  3",
		"[machine/c] page night 1", "[machine/d] page noon 2",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := tally(found); got != "5 more with CheckFailing, 2 more with VolumeMissing" {
		t.Error(got)
	}
}
