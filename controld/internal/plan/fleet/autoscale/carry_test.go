package autoscale

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Updated is the mark that a rollout must pass to have made progress.
func TestAResizeMovesTheMarkOfProgressWithIt(t *testing.T) {
	for name, c := range map[string]struct {
		old, size, canary, want int
		held                    bool
	}{
		"growth in a rollout":           {old: 2, size: 7, want: 6},
		"growth with no rollout":        {size: 7, want: 3},
		"growth on the good revision":   {old: 2, size: 7, held: true, want: 3},
		"growth beside a canary":        {old: 2, size: 7, canary: 1, want: 3},
		"a scale-in":                    {old: 2, size: 3, want: 2},
		"never below those that remain": {old: 2, size: 1, want: 1},
	} {
		owner := &v1.MachineDeployment{}
		owner.Generation, owner.Status = 1, v1.OwnerStatus{ObservedGeneration: 1, Rollout: &v1.RolloutStatus{Updated: 3}}
		if c.held {
			owner.Status.Rollout.HeldSurge = new(int32(0))
		}
		r := &roster.Roster{
			Owner: owner, Spec: owner.SetSpec(), Status: &owner.Status, Replicas: 4, Strategy: v1.Strategy{Canary: int32(c.canary)},
			History: &state.History{Revisions: make([]state.Revision, 1)}, Members: roster.Members{{Machine: &v1.Machine{}, Available: true}},
		}
		for range c.old {
			r.Members = append(r.Members, &roster.Member{Machine: &v1.Machine{}, NeedsNewInstance: true, RolloutReplaces: true})
		}
		resize(r, c.size, nil)
		if s := owner.Status; int(s.Rollout.Updated) != c.want || owner.Generation != 2 || s.ObservedGeneration != 2 {
			t.Errorf("%s: the mark is %d, want %d; generation %d, observed %d", name, s.Rollout.Updated, c.want, owner.Generation, s.ObservedGeneration)
		}
	}
}

func TestPricesAreAskedForHourlyAndOutliveAFailure(t *testing.T) {
	w := plan.NewWorld(plan.Settings{Heartbeat: 10 * time.Second, Inventory: time.Minute}, time.Unix(1e9, 0), rand.New(rand.NewPCG(1, 1)))
	var p prices
	asks := func(after time.Duration, want bool) {
		t.Helper()
		if w.Now = w.Now.Add(after); (len(p.refresh(w)) > 0) != want {
			t.Errorf("%s later, asking is not %t", after, want)
		}
	}
	asks(0, true)
	p.answered(nil, w, plan.Answer{Result: cloud.Result{Catalog: &cloud.Catalog{}}})
	asks(time.Hour-1, false)
	asks(1, true)
	p.answered(nil, w, plan.Answer{Result: cloud.Result{Err: &cloud.Error{Fault: cloud.Outage}}})
	asks(0, false)
	if asks(time.Second, true); p.catalog == nil {
		t.Error("a failure lost the prices")
	}
}
