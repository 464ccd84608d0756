package reason

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestWaitsWithOneReasonKeepTheirOwnAges(t *testing.T) {
	at := func(second int64) metav1.Time { return metav1.NewTime(time.Unix(second, 0)) }
	machine := v1.Ref{Kind: v1.KindMachine, Name: "a"}
	before := []v1.Wait{
		{Reason: "Protected", Message: "a: kept", Since: at(1), Of: machine},
		{Reason: "Protected", Message: "2 too many", Until: "unprotect", Since: at(2)},
		{Reason: "Protected", Message: "old template", Until: "replace", Since: at(3)},
	}
	waits := Waits{
		{Reason: "Protected", Message: "stand-in", Until: "release"},
		{Reason: "Protected", Message: "old template", Until: "replace"},
		{Reason: "Protected", Message: "3 too many", Until: "unprotect"},
		{Reason: "Protected", Message: "a: kept", Since: at(4), Of: machine},
	}
	got := each.Map(waits.Dated(before, time.Unix(9, 0)), func(w v1.Wait) int64 { return w.Since.Unix() })
	if want := []int64{9, 3, 2, 4}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
