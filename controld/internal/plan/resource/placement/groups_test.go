package placement

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// The groups are the smallest user of package resource, so these are its rules too.
func TestAGroupIsKeptAsItsRecordSays(t *testing.T) {
	var (
		none, one = cloud.Result{}, cloud.Result{Groups: []cloud.Group{{ID: 9, Limit: 5, Members: 3}}}
		fails     = func(f cloud.Fault) cloud.Result { return cloud.Result{Err: &cloud.Error{Fault: f}} }
	)
	for name, c := range map[string]struct {
		group   state.Group
		subject string
		frozen  string
		// answers go to the calls in turn, and the last to all that follow.
		answers []cloud.Result
		// calls leaves out repeats. The last is made no sooner than after.
		calls, end string
		after      time.Duration
	}{
		"a settled one costs no call":         {group: state.Group{ID: 9}, end: "id 9, 0 others"},
		"it is looked for, and then made":     {answers: []cloud.Result{none, one}, calls: "find create", end: "id 9, 2 others"},
		"one that exists is not made again":   {answers: []cloud.Result{one}, calls: "find", end: "id 9, 2 others"},
		"a lost answer is followed by a look": {answers: []cloud.Result{none, fails(cloud.Outage), none, one}, calls: "find create find", end: "id 9, 2 others"},
		"an earlier leader's create may land": {group: state.Group{Asked: true}, answers: []cloud.Result{none}, calls: "find create", after: 2 * time.Minute},
		"a refusal is said":                   {answers: []cloud.Result{fails(cloud.BadToken)}, calls: "find", end: "id 0, 0 others, BadToken"},
		"nothing is made while frozen":        {frozen: "x", answers: []cloud.Result{none}, calls: "find", end: "id 0, 0 others"},
		"one that has vanished is made again": {group: state.Group{ID: 8}, subject: again, answers: []cloud.Result{none, one}, calls: "find create", end: "id 9, 2 others"},
		"a delete is confirmed by a look":     {group: state.Group{ID: 9, Deleting: true}, answers: []cloud.Result{one, none}, calls: "find delete find", end: "gone"},
		"one that no search shows is deleted": {group: state.Group{ID: 9, Deleting: true}, answers: []cloud.Result{none}, calls: "find delete find", end: "gone"},
		"a delete with no effect is repeated": {group: state.Group{ID: 9, Deleting: true}, answers: []cloud.Result{one}, calls: "find delete find delete", after: time.Minute},
		"one that others use is left":         {group: state.Group{ID: 9, Deleting: true}, answers: []cloud.Result{one, fails(cloud.Invalid)}, calls: "find delete", end: "gone"},
	} {
		start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		d, w := state.NewStore().Draft(), plan.NewWorld(plan.Settings{Heartbeat: 10 * time.Second, Inventory: time.Minute}, start, rand.New(rand.NewPCG(1, 2)))
		state.Clusters.Put(d, &state.Cluster{Level: level.Newest, Frozen: c.frozen})
		c.group.Name, c.group.Fleet = "g", v1.Ref{Kind: v1.KindMachineSet, Name: "web"}
		state.Groups.Put(d, &c.group)
		seated := &v1.Machine{Status: v1.MachineStatus{Instance: v1.InstanceStatus{ID: 1, PlacementGroup: "g"}}}
		seated.Name, seated.UID, seated.Labels = "a", "a", map[string]string{v1.LabelSet: "web"}
		state.Machines.Put(d, seated)

		planner, calls := Planner(), []string{}
		if c.subject != "" {
			planner.Plan(d, w, c.subject+"g")
		}
		for w.Now.Sub(start) < 5*time.Minute && (c.end != "" || strings.Join(calls, " ") != c.calls) {
			next := planner.Plan(d, w, "g")
			if len(next.Requests) == 0 {
				w.Now = w.Now.Add(time.Second)
				continue
			}
			r := next.Requests[0]
			if op := strings.TrimSuffix(string(r.Call.Op), "-group"); len(calls) == 0 || calls[len(calls)-1] != op {
				calls = append(calls, op)
			}
			if r.Call.Op == cloud.OpCreateGroup && !state.Groups.Get(d, "g").Asked {
				t.Errorf("%s: the create is not on record", name)
			}
			r.For = plan.Subject{Kind: plan.OfGroup, Name: "g"}
			r.Answered(d, w, plan.Answer{Request: &r, Result: c.answers[0], AskedAt: w.Now})
			c.answers = c.answers[min(1, len(c.answers)-1):]
		}
		end := "gone"
		if g := state.Groups.Get(d, "g"); g != nil {
			end = fmt.Sprintf("id %d, %d others", g.ID, g.Others)
		}
		for _, wait := range w.GroupWaits["g"] {
			end += ", " + wait.Reason
		}
		if got := strings.Join(calls, " "); got != c.calls || c.end != "" && end != c.end || w.Now.Sub(start) < c.after {
			t.Errorf("%s: it calls %q within %s, and ends as %q", name, got, w.Now.Sub(start), end)
		}
	}
}
