package machine

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const uid = "01234567-uid"

// enrolledEarly is a machine whose agent enrolled before its create was answered.
func enrolledEarly(t *testing.T) (*state.Draft, *plan.World, *v1.Machine) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	d, w := state.NewStore().Draft(), plan.NewWorld(plan.Settings{Heartbeat: 10 * time.Second, Inventory: time.Minute}, now, rand.New(rand.NewPCG(1, 2)))
	state.Clusters.Put(d, &state.Cluster{ID: "0123456789ab"})
	set := &v1.MachineSet{TypeMeta: v1.TypeOf(v1.KindMachineSet), ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	set.Spec.Template.Spec.ProviderSpec.Value = &v1.Linode{Region: "east", LinodeSettings: v1.LinodeSettings{Type: "small", Image: "first"}}
	kinds.Default(set)
	history := &state.History{}
	if err := revision.Save(d, set, history, "", now); err != nil {
		t.Fatal(err)
	}
	m := &v1.Machine{TypeMeta: v1.TypeOf(v1.KindMachine), ObjectMeta: metav1.ObjectMeta{Name: "web-a", UID: uid, Labels: names.Lineage(set)}}
	target := revision.In(history.Current(), "")
	m.Spec.TemplateSpec, m.Status.Revision, m.Status.Agent = target.Template.Spec, target.Hashes, &v1.AgentStatus{}
	m.Status.Instance.Label = names.InstanceLabel(m.Name, m.UID)
	state.Machines.Put(d, m)
	w.Listed, w.Seen[uid] = true, &plan.Seen{HeardAt: now, Writes: plan.Writes{UnsettledAt: now}}
	return d, w, m
}

func TestAMachineWhoseSecretIsSpentIsNeverCreatedAgain(t *testing.T) {
	d, w, m := enrolledEarly(t)
	for ; m != nil; m = state.Machines.Get(d, m.Name) {
		for _, r := range Planner().Plan(d, w, uid).Requests {
			if r.Call.Op != cloud.OpFind {
				t.Fatalf("asked for %s", r.Call.Op)
			}
			w.Seen[uid].SoughtAt = w.Now
		}
		if w.Now = w.Now.Add(time.Second); w.Now.Sub(w.TermStart) > 2*w.Silence() {
			t.Fatalf("the machine is still there: %+v", m.Status.Waiting)
		}
	}
	if w.Now.Sub(w.TermStart) < w.Silence() {
		t.Error("the machine was removed before its agent fell silent")
	}
	if len(state.Tombstones.List(d)) != 1 {
		t.Error("it left no tombstone")
	}
}

func TestDeletingAMachineWhoseInstanceIsNoLongerOursLeavesTheInstance(t *testing.T) {
	d, w, m := enrolledEarly(t)
	state.Machines.Put(d, lifecycle.MarkForRemoval(m, v1.Removal{Reason: "Deleted"}, w.Now))
	w.Seen[uid].SoughtAt, w.Seen[uid].Foreign = w.Now, 12

	for _, r := range Planner().Plan(d, w, uid).Requests {
		t.Errorf("asked for %s", r.Call.Op)
	}
	if left := state.Machines.Get(d, m.Name); left != nil {
		t.Errorf("the machine waits for an agent that will never fall silent: %+v", left.Status.Waiting)
	}
	if len(state.Tombstones.List(d)) != 0 {
		t.Error("it left a tombstone for a working instance")
	}
}

func TestACreateCarriesTheWholeTemplate(t *testing.T) {
	d, w, m := enrolledEarly(t)
	set, history := state.CopyOwner(state.Sets.Get(d, "web")), &state.History{}
	set.SetSpec().Template.Spec.ProviderSpec.Value = &v1.Linode{Region: "east", LinodeSettings: v1.LinodeSettings{
		Type: "small", Image: "first", Tags: []string{"blue"}, AuthorizedUsers: []string{"ops"}, FirewallID: 3, VPC: &v1.VPC{SubnetID: 4, NAT1To1: true}, UserData: "#!/bin/sh",
	}}
	if err := revision.Save(d, set, history, "", w.Now); err != nil {
		t.Fatal(err)
	}
	target := revision.In(history.Current(), "")
	m = new(*m)
	m.Spec.TemplateSpec, m.Status.Revision, m.Status.Agent, w.Seen[uid] = target.Template.Spec, target.Hashes, nil, &plan.Seen{}
	want := &cloud.CreateSpec{
		Region: "east", Type: "small", Image: "first", Tags: []string{"skein-0123456789ab", "blue"}, AuthorizedUsers: []string{"ops"},
		FirewallID: 3, SubnetID: 4, NAT1To1: true, UserData: "#!/bin/sh", Hostname: "web-a",
	}
	if got := Plan(d, w, m).Requests[0].Call.Create; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestAConfigRunsEndIsACondition(t *testing.T) {
	result := func(outcome host.Outcome) *host.Result {
		return &host.Result{Outcome: outcome, Message: "words", Changes: []host.Change{{Resource: "file", Property: "mode"}}, Omitted: 1}
	}
	clean := result(host.OutcomeClean)
	for want, report := range map[string]agentproto.ConfigReport{
		"Applying: the bundle has yet to be applied":              {},
		"Applying: another run holds the lock: words":             {Result: result(host.OutcomeBusy)},
		"ConfigFailed: the configuration run failed: words":       {Result: result(host.OutcomeFailed)},
		"SecretOwnerMissing: the configuration run failed: words": {Result: result(host.OutcomeFailed), OwnerMissing: true},
		"InSync: words":                         {Result: clean, Drift: clean},
		"Drifted: 2 changes pending: file mode": {Result: clean, Drift: result(host.OutcomePending)},
		"DriftCheckFailed: words":               {Result: clean, Drift: result(host.OutcomeFailed)},
	} {
		d, w, m := enrolledEarly(t)
		m.Spec.Config = &v1.Config{}
		report.ID, w.Seen[uid].Report = orders.ConfigID(m), &agentproto.Report{Version: "2", Config: &report}
		p := Plan(d, w, m)
		if c := lifecycle.Condition(p.M.Status.Conditions, v1.ConditionConfigInSync); c.Reason+": "+c.Message != want || p.M.Status.Agent.Version != "2" {
			t.Errorf("got %+v from agent %q, want %s", c, p.M.Status.Agent.Version, want)
		}
		if first, again := len(p.Events), len(Plan(d, w, p.M).Events); (first == 1) != strings.HasPrefix(want, "Drifted") || again > 0 {
			t.Errorf("%s: %d Events, and then %d", want, first, again)
		}
	}
}

func TestDrainAndResumeStepsSayHowTheyFare(t *testing.T) {
	for want, c := range map[reason.Reason]struct{ draining, failing bool }{
		reason.Draining: {true, false}, reason.DrainFailing: {true, true}, reason.Resuming: {false, false}, reason.ResumeFailing: {false, true},
	} {
		d, w, m := enrolledEarly(t)
		steps := &agentproto.StepsReport{ID: "d", Message: "step 2", Failing: c.failing}
		w.Seen[uid].Report = &agentproto.Report{Capabilities: agentproto.Capabilities(), Drain: steps, Resume: steps}
		if m.Status.Instance.ID, m.Status.StartedAt, m.Status.ResumeID = 1, plan.Stamp(w.Now), "d"; c.draining {
			m.Spec.Standby, m.Status.Drain = true, &v1.DrainStatus{ID: "d"}
		}
		if got := Plan(d, w, m).Waits; len(got) != 1 || !want.Is(got[0].Reason) || got[0].Message != "step 2" || got[0].Trouble != c.failing {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}
