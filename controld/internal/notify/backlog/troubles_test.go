package backlog

import (
	"slices"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/controld/internal/notify/trouble"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (s *stage) expectEvents(want ...string) {
	s.Helper()
	var got []string
	for _, e := range state.Events.List(s.d)[1:] {
		got = append(got, strings.TrimSpace(e.InvolvedObject.Name+" "+e.Reason+" "+e.Ends))
	}
	if !slices.Equal(got, want) {
		s.Fatalf("the Events are %q, want %q", got, want)
	}
}

func TestTroubleIsRecordedWithNoNotifierOnceItLasts(t *testing.T) {
	s := newStage(t, troubles)
	state.Notifiers.Delete(s.d, "ops")
	for range 20 {
		s.waits("web", "LinodeOutage", "AnyNewReason")
		s.pass(1)
		s.waits("web")
		s.pass(10)
	}
	s.expectEvents()
	s.waits("web", "AnyNewReason")
	s.pass(3)
	s.failOver()
	s.waits("web")
	s.pass(1)
	s.failOver()
	s.pass(60)
	s.expectEvents("web AnyNewReason", "web Resolved AnyNewReason")
	if left := state.Episodes.List(s.d); len(left) > 0 {
		t.Errorf("%+v is left", left[0])
	}
}

func TestTheClustersTroubleIsToldOnceAndNamesNoOtherTeamsMachine(t *testing.T) {
	s := newStage(t, troubles)
	s.notifier("team", 1, troubles, "db")
	for _, name := range []string{"a", "b", "db"} {
		s.waits(name, "BadToken")
	}
	s.pass(3)
	if l := Head(s.d, "team"); l == nil || strings.Contains(l.Body.Data.Message, "it is so") {
		t.Fatalf("the team is sent %+v", l)
	}
	s.waits("a")
	s.pass(60)
	s.expect("trouble  BadToken")
	s.waits("b")
	s.waits("db")
	s.pass(3)
	s.expect("trouble.ended  BadToken")
	s.expectEvents("c BadToken", "c Resolved BadToken")
}

func TestEachDeadServerIsTroubleOfItsOwn(t *testing.T) {
	s := newStage(t, troubles)
	hear := func(want string, down ...string) {
		t.Helper()
		var found []trouble.Finding
		for _, name := range down {
			found = append(found, trouble.Finding{Object: v1.Ref{Kind: "Server", Name: name}, Wait: v1.Wait{Reason: "ServerDown", Message: "it is so"}})
		}
		s.wake(s.ledger.Notice("test", found)...)
		s.pass(60)
		if l := Head(s.d, "ops"); l == nil || string(l.Body.Type)+" "+l.Body.Data.Object != want || len(s.receive("ops")) != 1 {
			t.Fatalf("got %+v, want only %s", l, want)
		}
	}
	hear("trouble server/a", "a")
	s.failOver()
	hear("trouble server/b", "a", "b")
	hear("trouble.ended server/a", "b")
}

func TestAFailingNotifierIsTroubleForTheOthers(t *testing.T) {
	s := newStage(t, troubles)
	s.notifier("other", 1, troubles)
	s.step()
	Failed(s.d, s.w.Now, "other", "it answered 500")
	s.pass(3)
	s.expect("trouble  DeliveryFailing")
	if got := s.receive("other"); len(got) > 0 {
		t.Errorf("it is told %q of itself", got)
	}
}

func TestEachRollbackIsToldAndRecordedOnce(t *testing.T) {
	s := newStage(t, troubles)
	for range 2 {
		s.event(fleet("web"), "RolledBack")
		s.step()
		s.rollBack("web", true)
		s.expect("trouble web RolledBack")
		s.failOver()
		s.pass(60)
		s.expect()
	}
	s.rollBack("web", false)
	s.expect("trouble.ended web RolledBack")
	s.expectEvents("web RolledBack", "web RolledBack", "web Resolved RolledBack")
}

func TestTroubleIsToldOnceWhileTheServersAreBeingUpgraded(t *testing.T) {
	s := newStage(t, troubles)
	state.Clusters.Put(s.d, &state.Cluster{ID: "c", Level: 2})
	s.waits("web", "NoCapacity")
	s.pass(3)
	s.failOver()
	s.pass(60)
	s.expect("trouble web NoCapacity")
	s.waits("web")
	s.failOver()
	s.pass(60)
	s.expect("trouble.ended web NoCapacity")
	s.expectEvents()
	if dropped := s.d.Dropped(); slices.Contains(dropped, "episode") {
		t.Errorf("it tried to store %q", dropped)
	}
}
