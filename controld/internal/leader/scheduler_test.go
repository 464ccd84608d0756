package leader

import (
	"strconv"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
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

func TestWhatAnAnswerSaysOfTheLimit(t *testing.T) {
	window := func(remaining int, reset time.Duration) cloud.Result {
		return cloud.Result{Rate: cloud.Rate{Limit: 10, Remaining: remaining, Reset: start.Add(reset)}}
	}
	refused := func(reset time.Duration) cloud.Result {
		return cloud.Result{Err: &cloud.Error{Fault: cloud.RateLimited}, Rate: cloud.Rate{Reset: start.Add(reset)}}
	}
	lost := cloud.Result{Err: &cloud.Error{Fault: cloud.Outage}}
	for name, c := range map[string]struct {
		answers []cloud.Result
		calls   int
		// told is the end of the pause that fleets tell of.
		told time.Duration
	}{
		"a lost answer uses a call up":    {[]cloud.Result{window(5, time.Minute/4), lost}, 4, 0},
		"and lifts no limit":              {[]cloud.Result{lost}, 1, 0},
		"a reset that wobbles":            {[]cloud.Result{window(2, 9*time.Second), window(5, 10*time.Second-1)}, 2, 0},
		"a later window":                  {[]cloud.Result{window(2, 9*time.Second), window(5, 10*time.Second)}, 5, 0},
		"one that follows a past window":  {[]cloud.Result{window(2, 0), window(5, time.Second/2)}, 5, 0},
		"a limit where there was none":    {[]cloud.Result{{}, window(3, time.Second)}, 3, 0},
		"a 429 where there was none":      {[]cloud.Result{{}, refused(0)}, 0, 0},
		"a short refusal":                 {[]cloud.Result{refused(longRefusal - 1)}, 0, 0},
		"a long one":                      {[]cloud.Result{refused(longRefusal)}, 0, longRefusal},
		"whose end wobbles":               {[]cloud.Result{refused(5 * time.Second), refused(6 * time.Second)}, 0, 5 * time.Second},
		"or moves":                        {[]cloud.Result{refused(5 * time.Second), refused(7 * time.Second)}, 0, 7 * time.Second},
		"a spent window that ends soon":   {[]cloud.Result{window(0, longPause-1)}, 0, 0},
		"a spent window that is far away": {[]cloud.Result{window(0, longPause)}, 0, longPause},
	} {
		var s scheduler
		creates := s.lanes[cloud.Creates].route(cloud.OpCreate)
		creates.meter.unlimited = true
		s.wantMany(cloud.OpCreate, "first", len(c.answers))
		out, _ := s.dispatch(start, always)
		creates.meter.unlimited = false
		for i, answer := range c.answers {
			s.finish(out[i].ID, answer, start)
		}
		s.wantMany(cloud.OpCreate, "web", 10)
		want := plan.Throttle{}
		if c.told > 0 {
			want = plan.Throttle{Calls: "create", Until: start.Add(c.told)}
		}
		if jobs, _ := s.dispatch(start, always); len(jobs) != c.calls || s.throttle(start) != want {
			t.Errorf("%s: %d calls went, and the pause is %+v", name, len(jobs), s.throttle(start))
		}
	}
}

func TestAnUnansweredFirstCallHoldsUpTheNextForASecond(t *testing.T) {
	var s scheduler
	s.wantMany(cloud.OpCreate, "web", 3)
	_, next := s.dispatch(start, always)
	if jobs, _ := s.dispatch(next.WakeAt, always); !next.WakeAt.Equal(start.Add(time.Second)) || len(jobs) != 1 {
		t.Errorf("at %s, %d calls went", next.WakeAt, len(jobs))
	}
}

func TestOnlyASubjectsLastWishGoesOut(t *testing.T) {
	var s scheduler
	s.wantMany(cloud.OpCreate, "web", 2)
	s.drop(plan.Subject{Kind: "web", Name: "1"})
	s.wantMany(cloud.OpFind, "web", 1)
	jobs, _ := s.dispatch(start, always)
	if len(jobs) != 1 || jobs[0].Call.Op != cloud.OpFind || s.lanes[cloud.Creates].out > 0 {
		t.Fatalf("got %+v", jobs)
	}
	s.wantMany(cloud.OpGet, "web", 1)
	if jobs, _ := s.dispatch(start, always); len(jobs) > 0 {
		t.Errorf("a second call went while the first was out: %+v", jobs)
	}
	s.finish(jobs[0].ID, cloud.Result{}, start)
	if job, _ := s.finish(jobs[0].ID, cloud.Result{}, start); job != nil {
		t.Error("one call had two answers")
	}
}

func TestALimitPacesOnlyTheCallsThatStateIt(t *testing.T) {
	reset, refusal := start.Add(time.Minute), &cloud.Error{Fault: cloud.RateLimited}
	for name, c := range map[string]struct {
		ofVolumes cloud.Result
		listings  int
	}{
		"a limit of its own":        {cloud.Result{Rate: cloud.Rate{Limit: 10, Reset: reset}}, 3},
		"a 429 under that limit":    {cloud.Result{Err: refusal, Rate: cloud.Rate{Limit: 10, Reset: reset}}, 3},
		"a 429 that states none":    {cloud.Result{Err: refusal, Rate: cloud.Rate{Reset: reset}}, 3},
		"a 429 with calls to come":  {cloud.Result{Err: refusal, Rate: cloud.Rate{Limit: 200, Remaining: 50, Reset: reset}}, 3},
		"the limit that they share": {cloud.Result{Rate: cloud.Rate{Limit: 200, Reset: reset}}, 0},
	} {
		var s scheduler
		answer := func(op cloud.Op, result cloud.Result) {
			s.wantMany(op, "web", 1)
			jobs, _ := s.dispatch(start, always)
			s.finish(jobs[0].ID, result, start)
		}
		answer(cloud.OpList, cloud.Result{Rate: cloud.Rate{Limit: 200, Remaining: 100, Reset: reset}})
		answer(cloud.OpListVolumes, c.ofVolumes)
		s.want(newJob(plan.Request{Call: cloud.Call{Op: cloud.OpListVolumes}, For: plan.Subject{Kind: "slot"}, Queue: "web"}))
		s.wantMany(cloud.OpList, "web", 3)
		jobs, _ := s.dispatch(start, always)
		if len(jobs) != c.listings || len(jobs) > 0 && (jobs[0].Call.Op != cloud.OpList || !s.throttle(start).OfSlots) {
			t.Errorf("%s: %d calls went, and the pause is %+v", name, len(jobs), s.throttle(start))
		}
	}
}

func TestACallOfAnUnknownLimitCountsAgainstTheMainOne(t *testing.T) {
	for _, order := range [][]cloud.Op{{cloud.OpListAddresses, cloud.OpGetAddress}, {cloud.OpGetAddress, cloud.OpListAddresses}} {
		var s scheduler
		s.wantMany(cloud.OpListAddresses, "first", 1)
		probe, _ := s.dispatch(start, always)
		s.finish(probe[0].ID, cloud.Result{Rate: cloud.Rate{Limit: 2, Remaining: 1, Reset: start.Add(time.Minute)}}, start)
		for i, op := range order {
			s.wantMany(op, strconv.Itoa(i), 1)
			if jobs, _ := s.dispatch(start, always); len(jobs) != 1-i {
				t.Errorf("%v: %d calls went with %d left in the window", order, len(jobs), 1-i)
			}
		}
	}
}

func TestAWriteThatMeetsTheLimitIsNotRepeatedOnceItsPlanHasMovedOn(t *testing.T) {
	w := newWatched(t)
	out := w.asks(w.fleet, plan.Next{Requests: []plan.Request{{Call: cloud.Call{Op: cloud.OpCreateVolume}}}})
	w.asks(w.fleet, plan.Next{})
	if !w.plans(w.fleet, 0, Done{out[0].ID, cloud.Result{Err: &cloud.Error{Fault: cloud.RateLimited}}}) {
		t.Error("its planner was not asked again")
	}
	if jobs := w.step(time.Second); len(jobs) > 0 {
		t.Errorf("got %+v", jobs)
	}
}
