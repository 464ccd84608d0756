package leader

import (
	"strconv"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func always(*Job, int) (bool, time.Time) { return true, time.Time{} }

func (s *scheduler) wantMany(op cloud.Op, queue string, n int) {
	for i := range n {
		s.want(newJob(plan.Request{Call: cloud.Call{Op: op}, For: plan.Subject{Kind: queue, Name: strconv.Itoa(i)}, Queue: queue}))
	}
}

func TestCallsKeepToTheLimitThatTheFirstAnswerGives(t *testing.T) {
	var s scheduler
	s.wantMany(cloud.OpCreate, "web", 30)
	probe, _ := s.dispatch(start, always)
	if len(probe) != 1 {
		t.Fatalf("%d calls went before the limit was known", len(probe))
	}
	reset := start.Add(15 * time.Second)
	s.finish(probe[0].ID, cloud.Result{Rate: cloud.Rate{Limit: 10, Remaining: 9, Reset: reset}}, start)
	jobs, _ := s.dispatch(start, always)
	if len(jobs) != 9 {
		t.Fatalf("%d calls went with 9 left in the window", len(jobs))
	}
	for i, job := range jobs { // The last to be served answers first.
		s.finish(job.ID, cloud.Result{Rate: cloud.Rate{Limit: 10, Remaining: i, Reset: reset}}, start)
	}
	if jobs, next := s.dispatch(start, always); len(jobs) != 0 || !next.WakeAt.Equal(reset) {
		t.Fatalf("in a spent window, %d calls went and the next look is at %s", len(jobs), next.WakeAt)
	}

	s.wantMany(cloud.OpDelete, "old", 1)
	if jobs, _ := s.dispatch(start, always); len(jobs) != 1 || jobs[0].Call.Op != cloud.OpDelete {
		t.Errorf("the limit on creates held up a delete: %v", jobs)
	}
	if jobs, _ := s.dispatch(reset, always); len(jobs) != 1 {
		t.Errorf("%d calls opened the next window", len(jobs))
	}
}

func TestSetsTakeTurnsWithinTheBoundOnCallsAtOnce(t *testing.T) {
	var s scheduler
	s.wantMany(cloud.OpCreate, "large", 100)
	s.wantMany(cloud.OpCreate, "small", 2)
	probe, _ := s.dispatch(start, always)
	s.finish(probe[0].ID, cloud.Result{}, start)
	jobs, _ := s.dispatch(start, always)
	if len(jobs) != Concurrency {
		t.Fatalf("%d calls are out", len(jobs))
	}
	if jobs[0].request.Queue != "small" || jobs[1].request.Queue != "large" || jobs[2].request.Queue != "small" {
		t.Errorf("the first turns went to %s, %s and %s", jobs[0].request.Queue, jobs[1].request.Queue, jobs[2].request.Queue)
	}
}

func TestA429StopsItsKindOfCallUntilTheReset(t *testing.T) {
	var s scheduler
	s.wantMany(cloud.OpCreate, "web", 5)
	probe, _ := s.dispatch(start, always)
	reset := start.Add(7 * time.Second)
	s.finish(probe[0].ID, cloud.Result{Err: &cloud.Error{Fault: cloud.RateLimited}, Rate: cloud.Rate{Reset: reset}}, start)
	if jobs, next := s.dispatch(reset.Add(-time.Millisecond), always); len(jobs) != 0 || !next.WakeAt.Equal(reset) {
		t.Errorf("%d calls went and the next look is at %s", len(jobs), next.WakeAt)
	}
}
