package backlog

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/notify/trouble"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// stage runs the ledger and the planner as the leader does: only when a write concerns them, or at the time that they asked for.
type stage struct {
	*testing.T
	d        *state.Draft
	w        *plan.World
	ledger   *trouble.Ledger
	planners []plan.Planner
	cursor   int
	wakeAt   map[plan.Subject]time.Time
}

func newStage(t *testing.T, topics []v1.Topic, fleets ...string) *stage {
	s := &stage{T: t, d: state.NewStore().Draft(), w: plan.NewWorld(plan.Settings{Heartbeat: time.Second}, time.Unix(1e9, 0), rand.New(rand.NewPCG(1, 2)))}
	state.Clusters.Put(s.d, &state.Cluster{ID: "c", Level: 3})
	s.event(fleet("web"), "RolledBack") // From before the notifier.
	s.notifier("ops", 1, topics, fleets...)
	s.failOver()
	return s
}

func (s *stage) notifier(name string, generation int64, topics []v1.Topic, fleets ...string) {
	state.Notifiers.Put(s.d, &v1.Notifier{TypeMeta: v1.TypeOf(v1.KindNotifier), ObjectMeta: metav1.ObjectMeta{Name: name, UID: "u", Generation: generation}, Spec: v1.NotifierSpec{Events: topics, Fleets: fleets}})
}

func (s *stage) failOver() {
	s.ledger = trouble.NewLedger(Subject)
	s.planners, s.cursor, s.w.TermStart = []plan.Planner{s.ledger.Planner(), Planner(s.ledger)}, len(s.d.Changes()), s.w.Now
	s.wakeAt = map[plan.Subject]time.Time{}
	for _, p := range s.planners {
		for _, name := range p.All(s.d) {
			s.wake(plan.Subject{Kind: p.Kind, Name: name})
		}
	}
	s.step()
}

func (s *stage) wake(subjects ...plan.Subject) {
	for _, subject := range subjects {
		s.wakeAt[subject] = s.w.Now
	}
}

func (s *stage) step() {
	for busy := true; busy; {
		busy = false
		for _, p := range s.planners {
			for ; s.cursor < len(s.d.Changes()); s.cursor++ {
				for _, other := range s.planners {
					s.wake(other.Concerns(s.d.Changes()[s.cursor])...)
				}
			}
			for _, subject := range slices.SortedFunc(maps.Keys(s.wakeAt), func(a, b plan.Subject) int { return strings.Compare(a.Name, b.Name) }) {
				if at := s.wakeAt[subject]; subject.Kind == p.Kind && !at.IsZero() && !s.w.Now.Before(at) {
					next := p.Plan(s.d, s.w, subject.Name)
					s.wakeAt[subject], busy = next.WakeAt, true
					s.wake(next.Wake...)
				}
			}
		}
	}
}

func (s *stage) pass(seconds int) {
	for s.step(); seconds > 0; seconds-- {
		s.w.Now = s.w.Now.Add(time.Second)
		s.step()
	}
}

func fleet(name string) v1.Ref { return v1.Ref{Kind: v1.KindMachineDeployment, Name: name} }

func (s *stage) event(about v1.Ref, why string) {
	kind := v1.EventNormal
	if trouble.RuleOf(why).Stops {
		kind = v1.EventWarning
	}
	s.d.Emit(s.w.Now, v1.Event{Type: kind, InvolvedObject: about, Reason: why})
}

func (s *stage) machine(name, of string) v1.Ref {
	m := &v1.Machine{TypeMeta: v1.TypeOf(v1.KindMachine), ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{v1.LabelDeployment: of}}}
	state.Machines.Put(s.d, m)
	return v1.RefOf(m)
}

func (s *stage) waits(name string, reasons ...string) {
	o := &v1.MachineDeployment{TypeMeta: v1.TypeOf(v1.KindMachineDeployment), ObjectMeta: metav1.ObjectMeta{Name: name}}
	o.Status.Waiting = []v1.Wait{{Reason: "Creating"}}
	for _, why := range reasons {
		o.Status.Waiting = append(o.Status.Waiting, v1.Wait{Reason: why, Message: "it is so", Trouble: true})
	}
	state.Deployments.Put(s.d, o)
}

func (s *stage) rollBack(name string, holds bool) {
	o := &v1.MachineDeployment{TypeMeta: v1.TypeOf(v1.KindMachineDeployment), ObjectMeta: metav1.ObjectMeta{Name: name}}
	o.Status.Conditions = reason.SetCondition(nil, s.w.Now, v1.ConditionRolledBack, holds, "RolledBack", "it is so")
	state.Deployments.Put(s.d, o)
}

func (s *stage) receive(notifier string) (got []string) {
	for s.step(); Head(s.d, notifier) != nil; s.step() {
		if len(got) > 100_000 {
			s.Fatal("a delivered message stays in the backlog")
		}
		l := Head(s.d, notifier)
		line := fmt.Sprint(l.Body.Type, " ", l.Body.Data.Fleet, " ", l.Body.Data.Reason)
		if l.Body.Data.Count > 0 {
			line += fmt.Sprintf(" x%d in %d", l.Body.Data.Count, len(l.Body.Data.Fleets))
		}
		got = append(got, line)
		Delivered(s.d, s.w.Now, notifier, l)
	}
	return got
}

func (s *stage) expect(want ...string) {
	s.Helper()
	if got := s.receive("ops"); !slices.Equal(got, want) {
		s.Fatalf("got %q, want %q", got, want)
	}
}

var troubles = []v1.Topic{v1.TopicTrouble}

func TestEachTopicGetsItsEvents(t *testing.T) {
	for topics, want := range map[string][]string{
		"Trouble":          {"trouble  StrayInstance", "trouble web RolledBack"},
		"Rollouts":         {"rollout web RolloutStarted", "rollout web AnalysisFailed", "rollout web RolledBack"},
		"Trouble Rollouts": {"rollout web RolloutStarted", "trouble  StrayInstance", "trouble web RolledBack"},
		"Scaling":          {"scaling web ScaledOut"},
	} {
		var list []v1.Topic
		for topic := range strings.FieldsSeq(topics) {
			list = append(list, v1.Topic(topic))
		}
		s := newStage(t, list)
		for _, why := range []string{"Audit", "RolloutStarted", "AnalysisFailed", "RolledBack", "ScaledOut", "PlannerFailed"} {
			s.event(fleet("web"), why)
		}
		s.event(s.machine("web-1", "web"), "SpillOver")
		s.event(state.ClusterOf(s.d).Ref(), "StrayInstance")
		s.rollBack("web", true)
		s.expect(want...)
		s.rollBack("web", false)
		s.receive("ops")
		s.failOver()
		s.notifier("ops", 2, everyTopic)
		s.expect()
		s.failOver()
		s.expect()
	}
}

func TestATroubleIsToldOnceAndSoIsItsEnd(t *testing.T) {
	s := newStage(t, troubles)
	s.waits("web", "Silent", "Silent")
	s.expect("trouble web Silent")
	s.pass(60)
	s.waits("web") // A new leader has yet to meet it.
	s.failOver()
	s.pass(2)
	s.waits("web", "Silent")
	s.pass(60)
	s.expect()
	s.waits("web")
	s.pass(2)
	s.expect()
	s.pass(1)
	s.expect("trouble.ended web Silent")
	s.waits("web", "Silent")
	s.expect("trouble web Silent")
}

func TestAFlappingTroubleStaysOpen(t *testing.T) {
	s := newStage(t, troubles)
	for range 100 {
		s.waits("web", "CheckFailing")
		s.pass(5)
		s.waits("web")
		s.pass(5)
	}
	s.pass(600)
	if got := s.receive("ops"); len(got) != 6 || got[5] != "trouble.ended web CheckFailing" {
		t.Fatal(got)
	}
}

func TestANotifierOfSomeFleetsHearsOnlyOfThemAndOfAFreeze(t *testing.T) {
	s := newStage(t, troubles, "db")
	state.Clusters.Put(s.d, &state.Cluster{ID: "c", Level: 3, Frozen: "it was restored"})
	s.waits("db", "Frozen")
	s.waits("web", "Silent")
	s.event(s.machine("web-1", "web"), "FailedStart")
	s.event(fleet("web"), "RolledBack")
	s.event(state.ClusterOf(s.d).Ref(), "AgentAhead")
	s.expect("trouble  Frozen")
}

func TestAHundredFailuresMakeAHandfulOfMessages(t *testing.T) {
	s := newStage(t, troubles, "web", "f*")
	for i := range 100 {
		m := s.machine(fmt.Sprint("web-", i), "web")
		s.event(m, "DrainWaived")
		state.Machines.Delete(s.d, m.Name)
		s.waits(fmt.Sprint("f", i), "Silent")
		s.step()
	}
	s.expect("trouble web DrainWaived", "trouble f0 Silent", "trouble f1 Silent", "trouble f2 Silent")
	s.failOver()
	s.pass(29)
	s.expect()
	s.pass(1)
	s.expect("trouble web DrainWaived x99 in 1", "trouble f99 Silent x97 in 97")
	s.pass(100)
	s.expect()
}

func TestAnEndNeverOvertakesItsTrouble(t *testing.T) {
	s := newStage(t, troubles)
	for _, name := range []string{"a", "b", "c", "d"} {
		s.waits(name, "Silent")
	}
	s.expect("trouble a Silent", "trouble b Silent", "trouble c Silent")
	s.waits("d")
	s.pass(6)
	s.expect("trouble d Silent", "trouble.ended d Silent")
}

func TestAFullBacklogDropsTheOldestAndSaysSo(t *testing.T) {
	s := newStage(t, everyTopic)
	s.notifier("other", 1, troubles)
	s.step()
	s.event(fleet("f0"), "RolloutComplete")
	s.step()
	inFlight := Head(s.d, "ops")
	for i := range maxBacklog + 4 {
		s.event(fleet(fmt.Sprint("f", i+1)), "RolloutComplete")
	}
	s.step()
	Delivered(s.d, s.w.Now, "ops", inFlight)
	if status := state.Notifiers.Get(s.d, "ops").Status; status.Backlog != maxBacklog || status.Dropped != 5 {
		t.Fatalf("%+v", status)
	}
	if got := s.receive("other"); !slices.Equal(got, []string{"trouble  NotificationsDropped"}) {
		t.Fatal(got)
	}
	if got := s.receive("ops"); len(got) != maxBacklog+1 || got[0] != "rollout f5 RolloutComplete" || got[maxBacklog] != "trouble  NotificationsDropped" {
		t.Fatal(len(got), got[0], got[len(got)-1])
	}
}

func TestARepeatedFailureWritesNothingAndADeleteLeavesNothing(t *testing.T) {
	s := newStage(t, troubles)
	s.waits("web", "Silent")
	s.step()
	Failed(s.d, s.w.Now, "ops", "it answered 429")
	s.pass(5)
	version := s.d.Version()
	s.pass(5)
	if Failed(s.d, s.w.Now, "ops", "it answered 429"); s.d.Version() != version {
		t.Fatal("a retry was written")
	}
	state.Notifiers.Delete(s.d, "ops")
	if s.step(); len(state.Letters.List(s.d))+len(state.Outboxes.List(s.d)) > 0 {
		t.Fatal("records were left")
	}
}

func TestAMessageAboutAMachineNamesIt(t *testing.T) {
	s := newStage(t, []v1.Topic{"Trouble"})
	s.d.Emit(s.w.Now, v1.Event{Type: v1.EventWarning, InvolvedObject: s.machine("web-a", "web"), Reason: "DrainWaived", Message: "it is lost"})
	s.step()
	if l := state.Letters.List(s.d); len(l) != 1 || l[0].Body.Data.Message != "machine/web-a: it is lost" {
		t.Errorf("got %+v", l)
	}
}

func TestAnHourOfCalmClearsARecordOfFlapping(t *testing.T) {
	for calm, ends := range map[int]bool{1800: false, 3700: true} {
		s := newStage(t, troubles)
		for range 10 {
			s.waits("web", "CheckFailing")
			s.pass(1)
			s.waits("web")
			s.pass(1)
		}
		s.pass(calm)
		s.waits("web", "CheckFailing")
		s.pass(3)
		s.receive("ops")
		s.waits("web")
		s.pass(5)
		if got := s.receive("ops"); (len(got) == 1) != ends {
			t.Errorf("after %d s of calm, five more bring %q", calm, got)
		}
	}
}

func TestASlotsTroubleIsItsFleets(t *testing.T) {
	s := newStage(t, troubles)
	slot := &v1.Slot{TypeMeta: v1.TypeOf(v1.KindSlot), ObjectMeta: metav1.ObjectMeta{Name: "web-0", Labels: map[string]string{v1.LabelDeployment: "web"}}}
	slot.Status.Waiting = []v1.Wait{{Reason: "VolumeMissing", Message: "it is so", Trouble: true}}
	state.Slots.Put(s.d, slot)
	s.pass(3)
	s.expect("trouble web VolumeMissing")
}
