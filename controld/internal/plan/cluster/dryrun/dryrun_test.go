package dryrun

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

type fixture struct {
	d   *state.Draft
	w   *plan.World
	run *v1.ConfigRun
}

func newFixture() *fixture {
	x := &fixture{state.NewStore().Draft(), plan.NewWorld(plan.Settings{Heartbeat: time.Second}, time.Unix(1000, 0), nil), &v1.ConfigRun{Spec: v1.ConfigRunSpec{Bundle: &v1.BundleSpec{}}}}
	x.run.Name, x.run.UID, x.run.Status.Deadline = "run", "run", metav1.NewMicroTime(x.w.Now.Add(time.Minute))
	return x
}

func (x *fixture) ask(name string, status v1.MachineStatus, result host.Result) {
	state.Machines.Put(x.d, &v1.Machine{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{v1.LabelSet: "web"}}, Status: status})
	x.run.Status.Pending = append(x.run.Status.Pending, name)
	if result.Outcome != "" {
		x.answer(name, result)
	}
}

func (x *fixture) answer(name string, result host.Result) {
	x.w.Seen[name] = &plan.Seen{Report: &agentproto.Report{DryRuns: map[string]host.Result{"run": result}}}
}

// gather returns the groups, and whether the planner wrote anything.
func (x *fixture) gather() (groups string, wrote bool) {
	if state.Runs.Get(x.d, "run") == nil {
		state.Runs.Put(x.d, x.run)
	}
	before := len(x.d.Changes())
	Planner().Plan(x.d, x.w, "run")
	x.run = state.Runs.Get(x.d, "run")
	for _, g := range x.run.Status.Groups {
		groups += fmt.Sprintf("%v %s %s; ", g.Machines, g.Outcome, g.Message)
	}
	return groups, len(x.d.Changes()) > before
}

var enrolled = v1.MachineStatus{Agent: &v1.AgentStatus{}}

func TestARunGroupsItsAnswersAndAlwaysEnds(t *testing.T) {
	x, clean := newFixture(), host.Result{Outcome: host.OutcomeClean}
	x.ask("a", enrolled, host.Result{})
	x.ask("b", enrolled, clean)
	x.ask("c", enrolled, host.Result{Outcome: host.OutcomePending})
	x.ask("new", v1.MachineStatus{}, host.Result{})
	x.ask("silent", v1.MachineStatus{Agent: enrolled.Agent, Conditions: []metav1.Condition{{Type: v1.ConditionAgentConnected, Reason: string(reason.Silent)}}}, host.Result{})
	x.ask("slow", enrolled, host.Result{})
	x.run.Status.Pending = append(x.run.Status.Pending, "went")
	x.gather()
	if _, wrote := x.gather(); wrote || !slices.Equal(x.run.Status.Pending, []string{"a", "slow"}) || x.run.Status.CompletedAt != nil {
		t.Fatalf("wrote again: %t; status %+v", wrote, x.run.Status)
	}
	if next := Planner().Plan(x.d, x.w, "run"); !next.Watchful || !next.WakeAt.Equal(x.run.Status.Deadline.Time) {
		t.Errorf("it waits for %+v", next)
	}
	x.answer("a", clean)
	x.w.Now = x.w.Now.Add(time.Minute)
	const want = "[new] Unreachable the agent has not enrolled; [silent] Unreachable the agent is silent; [slow] Unreachable no answer before the run's deadline; " +
		"[went] Unreachable the machine was removed; [c] Pending ; [a b] Clean ; "
	if got, _ := x.gather(); got != want || x.run.Status.CompletedAt == nil {
		t.Errorf("got %s", got)
	}
	if _, wrote := x.gather(); wrote {
		t.Error("an ended run was written")
	}
	for i, change := range x.d.Changes() {
		_, isRun := change.New.(*v1.ConfigRun)
		if got := len(Planner().Concerns(change)); (got == 1) != (isRun && change.Old == nil) {
			t.Errorf("change %d concerns %d runs", i, got)
		}
	}
}

func TestTooManyDifferentAnswersAreSummedUp(t *testing.T) {
	x := newFixture()
	for i := range maxDetailedGroups + 3 {
		x.ask(fmt.Sprint("m", 100+i), enrolled, host.Result{Outcome: host.OutcomePending, Changes: []host.Change{{Resource: fmt.Sprint(i), Applied: i == maxDetailedGroups}}})
	}
	x.gather()
	if groups := x.run.Status.Groups; len(groups) != maxDetailedGroups+2 || !groups[maxDetailedGroups].Changes[0].Applied || len(groups[maxDetailedGroups+1].Machines) != 2 {
		t.Errorf("got %d groups, the last %+v", len(groups), groups[len(groups)-2:])
	}
}

func TestAnAgentThatWouldSkipPlaysDoesNotCountAsClean(t *testing.T) {
	x := newFixture()
	state.Clusters.Put(x.d, &state.Cluster{Level: level.Newest})
	x.run.Spec.Groups = []string{"web"}
	x.ask("old", enrolled, host.Result{Outcome: host.OutcomeClean})
	if got, _ := x.gather(); !strings.HasPrefix(got, "[old] Failed AgentTooOld") {
		t.Errorf("got %s", got)
	}
}
