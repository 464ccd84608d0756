package kinds

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestRowsCannotSteerATerminal(t *testing.T) {
	row := Row(&v1.Event{Message: "a\x1b[2J\nb"}, time.Now())
	if !slices.Contains(row, "a[2J b") {
		t.Errorf("got %q", row)
	}
}

func TestOwnerRowShowsTheWorstCondition(t *testing.T) {
	now := time.Now()
	d := &v1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{Name: "web", CreationTimestamp: metav1.NewTime(now.Add(-5 * time.Hour))}}
	d.Spec.Replicas = new(int32(3))
	d.Status = v1.OwnerStatus{Replicas: 4, ReadyReplicas: 3, UpToDateReplicas: 1, AvailableReplicas: 2, Conditions: []metav1.Condition{
		{Type: v1.ConditionPaused, Status: metav1.ConditionTrue},
		{Type: v1.ConditionProgressing, Status: metav1.ConditionFalse},
	}}
	if got := strings.Join(Row(d, now)[:8], " "); got != "web 3 4 3 1 2 Stalled 5h" {
		t.Errorf("got %q", got)
	}
}

func TestEveryKindHasItsRules(t *testing.T) {
	for _, r := range v1.Resources() {
		if Of(r.Kind).cells == nil || NameOf(r.New()) != r.Kind || r.Declared && Of(r.Kind).check == nil {
			t.Fatalf("%s needs its columns and its checks in kinds.go, and a Go type of its own name", r.Kind)
		}
		data, _ := json.Marshal(r.New())
		if o, _, errs := validation.Read(data, Default, func(v1.Object) field.ErrorList { return nil }); len(errs) > 0 || v1.RefOf(o).Kind != r.Kind {
			t.Errorf("%s does not decode its own output: %v", r.Kind, errs)
		}
	}
}

func TestEveryKindFillsItsColumns(t *testing.T) {
	for _, r := range v1.Resources() {
		row := Row(r.New(), time.Now())
		if len(row) < 3 || len(row) != len(Columns(r.Kind)) || slices.Contains(row, "") {
			t.Errorf("%s: row %q", r.Kind, row)
		}
	}
}
