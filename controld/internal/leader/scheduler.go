package leader

import (
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
)

// Concurrency is how many calls of one kind may be out at once.
const Concurrency = 16

// probePatience is how long a call that is finding out the limit may hold up the rest.
const probePatience = time.Second

// scheduler paces every call to Linode. Each subject has at most one job
// waiting and one out.
type scheduler struct {
	lanes   [cloud.BudgetCount]lane
	waiting map[plan.Subject]*Job
	out     map[uint64]*Job
	busy    map[plan.Subject]bool
	lastID  uint64
}

// lane has the calls of one budget. It takes turns between its queues, so that one large set cannot starve another.
type lane struct {
	queues []*queue
	out    int
	// unlimited is true if the last good answer had no rate headers.
	unlimited bool
	rate      cloud.Rate
	probedAt  time.Time
	// refusedUntil is the end of the last long pause that the limit forced.
	refusedUntil time.Time
}

type queue struct {
	name string
	worklist
	out int
}

func (s *scheduler) want(job *Job) {
	if s.waiting == nil {
		s.waiting, s.out, s.busy = map[plan.Subject]*Job{}, map[uint64]*Job{}, map[plan.Subject]bool{}
	}
	if !s.busy[job.request.For] {
		s.waiting[job.request.For] = job
		s.lanes[job.Call.Op.Budget()].queue(job.request.Queue).push(job.request.For)
	}
}

// drop leaves the subject's place in line, for when it is planned again.
func (s *scheduler) drop(key plan.Subject) { delete(s.waiting, key) }

func (l *lane) queue(name string) *queue {
	i := slices.IndexFunc(l.queues, func(q *queue) bool { return q.name == name })
	if i < 0 {
		i, l.queues = len(l.queues), append(l.queues, &queue{name: name})
	}
	return l.queues[i]
}

// open reports whether a call may go now, and otherwise when to look again.
// Outside a known window one call goes first, to learn what the limit is.
func (l *lane) open(now time.Time) (bool, time.Time) {
	switch {
	case l.out >= Concurrency:
		return false, time.Time{}
	case l.unlimited:
		return true, time.Time{}
	case now.Before(l.rate.Reset):
		return l.rate.Remaining > l.out, l.rate.Reset
	default:
		retry := l.probedAt.Add(probePatience)
		return l.out == 0 || !now.Before(retry), retry
	}
}

// permit says whether the job at the head of a queue, which has some jobs out,
// may go, and otherwise when to look again.
type permit func(job *Job, out int) (bool, time.Time)

func (s *scheduler) dispatch(now time.Time, allows permit) (jobs []Job, next plan.Next) {
	for i := range s.lanes {
		l := &s.lanes[i]
		for passed := 0; passed < len(l.queues); {
			q := l.queues[0]
			job := s.head(cloud.Budget(i), q)
			if job == nil && q.out == 0 {
				l.queues = l.queues[1:]
				continue
			}
			ok, at := job != nil, time.Time{}
			if ok {
				ok, at = allows(job, q.out)
			}
			if ok {
				if ok, at = l.open(now); !ok {
					if at.Sub(now) >= longPause && !now.Before(l.refusedUntil) {
						l.refusedUntil = at
					}
					next.WakeBy(at)
					break
				}
				jobs, passed = append(jobs, s.launch(l, q, now)), 0
			} else {
				next.WakeBy(at)
				passed++
			}
			l.queues = append(l.queues[1:], q)
		}
	}
	return jobs, next
}

// head skips subjects whose job was dropped or has moved to another queue.
func (s *scheduler) head(lane cloud.Budget, q *queue) *Job {
	for ; q.len() > 0; q.pop() {
		if job := s.waiting[q.queue[0]]; job != nil && job.request.Queue == q.name && job.Call.Op.Budget() == lane {
			return job
		}
	}
	return nil
}

func (s *scheduler) launch(l *lane, q *queue, now time.Time) Job {
	job := s.waiting[q.pop()]
	delete(s.waiting, job.request.For)
	s.lastID++
	job.ID, job.askedAt = s.lastID, now
	s.out[job.ID], s.busy[job.request.For] = job, true
	l.out, q.out, l.probedAt = l.out+1, q.out+1, now
	return *job
}

// finish returns the job that a result belongs to, and learns from its rate headers.
func (s *scheduler) finish(id uint64, result cloud.Result, now time.Time) *Job {
	job := s.out[id]
	if job == nil {
		return nil
	}
	delete(s.out, id)
	delete(s.busy, job.request.For)
	l := &s.lanes[job.Call.Op.Budget()]
	l.out--
	l.queue(job.request.Queue).out--

	switch rate := result.Rate; {
	case result.Is(cloud.RateLimited):
		l.unlimited, l.rate.Remaining = false, 0
		l.rate.Reset = now.Add(probePatience / 4)
		if rate.Reset.After(l.rate.Reset) {
			l.rate.Reset = rate.Reset
		}
		if rate.Reset.Sub(now) >= longRefusal && rate.Reset.Sub(l.refusedUntil) > time.Second {
			l.refusedUntil = rate.Reset
		}
	case rate.Limit == 0 && result.Err == nil:
		l.unlimited = true
	case rate.Limit == 0: // A lost answer may still have used up a call.
		l.rate.Remaining--
	case now.Before(l.rate.Reset) && rate.Reset.Sub(l.rate.Reset) < time.Second:
		// Answers overtake each other, so within one window the lowest count is the newest.
		l.rate.Remaining = min(l.rate.Remaining, rate.Remaining)
	default:
		l.unlimited, l.rate = false, rate
	}
	return job
}

// throttle returns the long pause that ends last, if there is one.
func (s *scheduler) throttle(now time.Time) (t plan.Throttle) {
	for i := range s.lanes {
		if until := s.lanes[i].refusedUntil; until.After(now) && until.After(t.Until) {
			t = plan.Throttle{Calls: cloud.Budget(i).String(), Until: until}
		}
	}
	return t
}
