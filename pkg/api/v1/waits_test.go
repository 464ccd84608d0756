package v1

import (
	"reflect"
	"testing"
)

func TestWaitsOfKnowsEveryKindThatWaits(t *testing.T) {
	for _, r := range Resources() {
		o, want := r.New(), 0
		if status := reflect.ValueOf(o).Elem().FieldByName("Status"); status.IsValid() && status.FieldByName("Waiting").IsValid() {
			status.FieldByName("Waiting").Set(reflect.ValueOf([]Wait{{Reason: "Testing"}}))
			want = 1
		}
		if len(WaitsOf(o)) != want {
			t.Errorf("nobody would hear of a %s's trouble; add it to WaitsOf", r.Kind)
		}
	}
}
