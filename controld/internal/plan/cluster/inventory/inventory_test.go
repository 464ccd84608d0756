package inventory

import (
	"slices"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

func TestAListingWakesAMachineOnlyForNews(t *testing.T) {
	d, w, inv := state.NewStore().Draft(), plan.NewWorld(plan.Settings{}, time.Unix(1000, 0), nil), &inventory{}
	w.ByID[1], w.Seen["a"] = "a", &plan.Seen{}
	var woken []int
	for _, status := range []string{"running", "running", "offline"} {
		var next plan.Next
		inv.note(d, w, &next, &cloud.Instance{ID: 1, Status: status}, w.Now)
		woken = append(woken, len(next.Wake))
	}
	if !slices.Equal(woken, []int{1, 0, 1}) {
		t.Errorf("woke %v", woken)
	}
}
