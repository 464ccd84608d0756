package share

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestOnlyACreateThatCertainlyFailedIsWithdrawn(t *testing.T) {
	now := time.Unix(1000, 0)
	for seen, want := range map[*plan.Seen]int{{}: 1, {Busy: true}: 0, {Writes: plan.Writes{UnsettledAt: now}, SoughtAt: now}: 0, {Writes: plan.Writes{UnsettledAt: now}, SoughtAt: now.Add(time.Second)}: 1} {
		w := &plan.World{Now: now, Seen: map[string]*plan.Seen{"01234567": seen}, Refusals: map[string]plan.Trouble{"": {Err: &cloud.Error{Fault: cloud.NoCapacity}}}}
		full := &roster.Domain{Listed: true, Members: roster.Members{{Machine: &v1.Machine{ObjectMeta: metav1.ObjectMeta{UID: "01234567"}}}}}
		r := &roster.Roster{World: w, Owner: &v1.MachinePool{}, Spec: &v1.MachineSetSpec{}, Room: 10, Domains: []*roster.Domain{full, {Listed: true}}}
		if s := SpillOver(r, full, nil); len(s.Edits) != want || int(s.Spill.Limit) != 1-want {
			t.Errorf("%+v: withdrew %d, and the limit is %d", *seen, len(s.Edits), s.Spill.Limit)
		}
	}
}
