package leader

import (
	"cmp"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
)

// Concurrency is how many calls of one kind may be out at once.
const Concurrency = 16

// scheduler paces every call to Linode. Each subject has at most one job
// waiting and one out.
type scheduler struct {
	lanes   [cloud.BudgetCount]lane
	waiting map[plan.Subject]*Job
	out     map[uint64]*Job
	busy    map[plan.Subject]bool
	// outdated has the busy subjects that have been planned again since.
	outdated map[plan.Subject]bool
	lastID   uint64
}

// lane has the calls of one budget. It takes turns between its queues, so that one large set cannot starve another.
type lane struct {
	queues []*queue
	out    int
	limits
}

// queue has the calls of one kind that share a name, so a pause of one kind holds up no other.
type queue struct {
	name  string
	route *route
	worklist
	out int
}

func (s *scheduler) want(job *Job) {
	if s.waiting == nil {
		s.waiting, s.out, s.busy = map[plan.Subject]*Job{}, map[uint64]*Job{}, map[plan.Subject]bool{}
		s.outdated = map[plan.Subject]bool{}
	}
	if !s.busy[job.request.For] {
		s.waiting[job.request.For] = job
		s.lanes[job.Call.Op.Budget()].queue(job).push(job.request.For)
	}
}

// drop leaves the subject's place in line, for when it is planned again.
func (s *scheduler) drop(key plan.Subject) {
	if delete(s.waiting, key); s.busy[key] {
		s.outdated[key] = true
	}
}

func (q *queue) takes(job *Job) bool { return q.name == job.request.Queue && q.route.op == job.Call.Op }

func (l *lane) queue(job *Job) *queue {
	i := slices.IndexFunc(l.queues, func(q *queue) bool { return q.takes(job) })
	if i < 0 {
		i, l.queues = len(l.queues), append(l.queues, &queue{name: job.request.Queue, route: l.route(job.Call.Op)})
	}
	return l.queues[i]
}

// permit says whether the job at the head of a queue, which has some jobs out,
// may go, and otherwise when to look again.
type permit func(job *Job, out int) (bool, time.Time)

func (s *scheduler) dispatch(now time.Time, allows permit) (jobs []Job, next plan.Next) {
	for i := range s.lanes {
		l := &s.lanes[i]
		// The queues that only a limit holds back keep their places at the front.
		var held []*queue
		var closed []*route
		for passed := 0; passed < len(l.queues) && l.out < Concurrency; {
			q := l.queues[0]
			l.queues = l.queues[1:]
			if slices.Contains(closed, q.route) {
				held = append(held, q)
				continue
			}
			job := s.head(q)
			if job == nil && q.out == 0 {
				continue
			}
			ok, at := job != nil, time.Time{}
			if ok {
				ok, at = allows(job, q.out)
			}
			if !ok {
				next.WakeBy(at)
				l.queues, passed = append(l.queues, q), passed+1
			} else if ok, at = l.open(q.route, now); ok {
				l.queues, jobs, passed = append(l.queues, q), append(jobs, s.launch(l, q, now)), 0
			} else {
				if at.Sub(now) >= longPause && !now.Before(q.route.toldUntil) {
					q.route.toldUntil = at
				}
				next.WakeBy(at)
				held, closed = append(held, q), append(closed, q.route)
			}
		}
		if len(held) > 0 {
			l.queues = append(held, l.queues...)
		}
	}
	return jobs, next
}

// head skips subjects whose job was dropped, has moved to another queue, or is no longer wanted.
func (s *scheduler) head(q *queue) *Job {
	for ; q.len() > 0; q.pop() {
		switch job := s.waiting[q.queue[0]]; {
		case job == nil || !q.takes(job):
		case job.Call.Wanted != nil && !job.Call.Wanted():
			delete(s.waiting, job.request.For)
		default:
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
	l.out, q.out, q.route.out, q.route.meter.probedAt = l.out+1, q.out+1, q.route.out+1, now
	return *job
}

// finish returns the job that a result belongs to, and whether its subject has
// been planned again since. It learns from the result's rate headers.
func (s *scheduler) finish(id uint64, result cloud.Result, now time.Time) (job *Job, outdated bool) {
	if job = s.out[id]; job == nil {
		return nil, false
	}
	outdated = s.outdated[job.request.For]
	delete(s.out, id)
	delete(s.busy, job.request.For)
	delete(s.outdated, job.request.For)
	l := &s.lanes[job.Call.Op.Budget()]
	q := l.queue(job)
	l.out, q.out, q.route.out = l.out-1, q.out-1, q.route.out-1
	l.learn(q.route, result, now)
	return job, outdated
}

// throttle returns the long pause that ends last, of those that concern the most fleets.
func (s *scheduler) throttle(now time.Time) plan.Throttle {
	var all, slots plan.Throttle
	for i := range s.lanes {
		for _, r := range s.lanes[i].routes {
			t := &all
			if r.op.ForSlots() {
				t = &slots
			}
			if r.op != cloud.OpCatalog && r.toldUntil.After(now) && r.toldUntil.After(t.Until) { // No fleet waits for the catalog.
				*t = plan.Throttle{Calls: cloud.Budget(i).String(), Until: r.toldUntil, OfSlots: t == &slots}
			}
		}
	}
	return cmp.Or(all, slots)
}
