package leader

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// ErrNotLeading means that a request was not taken up, so it changed nothing.
var ErrNotLeading = errors.New("this server is not the leader")

// Edge is the outside world, as the loop needs it.
type Edge struct {
	Store *state.Store
	// Commit returns once the entry is applied to Store.
	Commit func(*state.Entry) error
	// Call carries out a job.
	Call func(context.Context, Job) cloud.Result
	// Panicked, if set, counts a Panic.
	Panicked func()
	Log      *slog.Logger
	// Doubt is set if no earlier leader vouches for the state.
	Doubt bool
}

// Loop runs a Core for one term. Every write to the state goes through it, so
// writes that arrive together share one log entry, and none is planned from a
// state that another has moved.
type Loop struct {
	edge    Edge
	core    *Core
	logging sync.WaitGroup

	mu      sync.Mutex
	writes  []*write
	events  []Event
	askers  map[uint64]chan cloud.Result
	tickets uint64
	closing bool

	work    chan struct{}
	stopped chan struct{}
	// steppedAt is in Unix nanoseconds.
	steppedAt atomic.Int64
	doubting  atomic.Bool
	rates     atomic.Pointer[map[string]cloud.Rate]
}

type write struct {
	ctx  context.Context
	fn   func(*state.Draft) error
	err  error
	done chan struct{}
}

// NewLoop prepares a term. Requests queue until Run.
func NewLoop(settings plan.Settings, edge Edge) *Loop {
	l := &Loop{
		edge: edge, core: NewCore(settings, rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))),
		askers: map[uint64]chan cloud.Result{}, work: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	if edge.Doubt {
		l.core.Doubt()
	}
	l.steppedAt.Store(time.Now().UnixNano())
	return l
}

// Run steps until ctx ends or a commit fails. A step that has begun is finished,
// so a planned stop leaves no write in doubt.
func (l *Loop) Run(ctx context.Context) error {
	calls, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer l.logging.Wait()
	defer l.stop()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
		case <-l.work:
		}
		wake, err := l.step(calls)
		if err != nil {
			return err
		}
		l.steppedAt.Store(time.Now().UnixNano())
		timer.Reset(time.Until(wake))
	}
	return nil
}

func (l *Loop) step(calls context.Context) (time.Time, error) {
	l.mu.Lock()
	writes, events := l.writes, l.events
	l.writes, l.events = nil, nil
	l.mu.Unlock()

	d := l.edge.Store.Draft()
	for _, w := range writes {
		if w.err = w.ctx.Err(); w.err == nil {
			w.err = l.try(d, w.fn)
		}
	}
	jobs, wake := l.core.Step(d, time.Now(), events)
	l.doubting.Store(l.core.doubting || l.core.rewind.HoldsCalls(time.Now()))
	for _, p := range l.core.TakePanics() {
		l.panicked(p)
	}
	var err error
	if entry := d.Entry(); entry != nil {
		err = l.edge.Commit(entry)
	}
	for _, w := range writes {
		if err != nil {
			w.err = err
		}
		close(w.done)
	}
	if err != nil {
		return wake, err
	}
	for _, job := range jobs {
		go l.carryOut(calls, job)
	}
	if len(jobs) > 0 || len(events) > 0 {
		l.rates.Store(new(l.core.rates()))
	}
	if changes := d.Changes(); len(changes) < LargeWrite {
		l.logEvents(calls, changes)
	} else { // Other writes have waited long enough.
		l.logging.Go(func() { l.logEvents(calls, changes) })
		if l.core.wroteMuch { // They first read what it has written, and would just miss the next step.
			time.Sleep(5 * time.Millisecond)
		}
	}
	return wake, nil
}

// try keeps an operator's writes only if fn succeeds. Admission runs the planners too.
func (l *Loop) try(d *state.Draft, fn func(*state.Draft) error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			l.panicked(Panic{plan.Subject{Kind: "request"}, fmt.Sprint(value), debug.Stack()})
			err = errors.New("a fault in Skein stopped this request, which changed nothing; please report the stack in the leader's log")
		}
	}()
	return d.Try(fn)
}

func (l *Loop) panicked(p Panic) {
	if l.edge.Panicked != nil {
		l.edge.Panicked()
	}
	l.edge.Log.Error("planning panicked", "kind", p.Subject.Kind, "name", p.Subject.Name, "panic", p.Value, "stack", string(p.Stack))
}

func (l *Loop) logEvents(ctx context.Context, changes []state.Change) {
	for _, c := range changes {
		for _, e := range state.NewsIn(c) {
			level, attrs := slog.LevelInfo, []slog.Attr{slog.String("object", e.InvolvedObject.String()), slog.String("reason", e.Reason)}
			if e.Type == v1.EventWarning {
				level = slog.LevelWarn
			}
			if e.User != "" {
				attrs = append(attrs, slog.String("user", e.User))
			}
			l.edge.Log.LogAttrs(ctx, level, e.Message, attrs...)
		}
	}
}

func (l *Loop) carryOut(ctx context.Context, job Job) {
	result := l.edge.Call(ctx, job)
	l.Tell(Done{ID: job.ID, Result: result})
	l.mu.Lock()
	defer l.mu.Unlock()
	if asker := l.askers[job.Ticket]; asker != nil {
		asker <- result
	}
}

func (l *Loop) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closing = true
	for _, w := range l.writes {
		w.err = ErrNotLeading
		close(w.done)
	}
	l.writes, l.events = nil, nil
	close(l.stopped)
}

// enqueue runs add under the lock and wakes the loop, unless it has stopped.
func (l *Loop) enqueue(add func()) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing {
		return false
	}
	add()
	select {
	case l.work <- struct{}{}:
	default:
	}
	return true
}

// World returns what the leader has observed. Only a function that was given to Update may call it.
func (l *Loop) World() *plan.World { return l.core.World() }

// Tell passes on observations. It never blocks.
func (l *Loop) Tell(events ...Event) {
	l.enqueue(func() { l.events = append(l.events, events...) })
}

// Update runs fn on the loop and returns once its writes are committed. If fn
// fails, none of them is kept. It must not block.
func (l *Loop) Update(ctx context.Context, fn func(*state.Draft) error) error {
	w := &write{ctx: ctx, fn: fn, done: make(chan struct{})}
	if !l.enqueue(func() { l.writes = append(l.writes, w) }) {
		return ErrNotLeading
	}
	<-w.done
	return w.err
}

var errUnanswered = &cloud.Error{Fault: cloud.Outage, Reason: "Linode did not answer in time, or its rate limit held the call back"}

// Ask makes a call for an operator, paced with all the others, unless ctx has
// ended by its turn. Its only error is ErrNotLeading; the result says how the call itself went.
func (l *Loop) Ask(ctx context.Context, call cloud.Call) (cloud.Result, error) {
	answer, ticket, queued := make(chan cloud.Result, 1), uint64(0), call
	queued.Wanted = func() bool { return ctx.Err() == nil && (call.Wanted == nil || call.Wanted()) }
	l.enqueue(func() {
		l.tickets++
		ticket = l.tickets
		l.askers[ticket], l.events = answer, append(l.events, Ask{Ticket: ticket, Call: queued})
	})
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.askers, ticket)
	}()
	select {
	case result := <-answer:
		if result.Is(cloud.RateLimited) {
			if again, err := l.Ask(ctx, call); err != nil || again.Err != errUnanswered {
				return again, err
			}
		}
		return result, nil
	case <-ctx.Done():
		return cloud.Result{Err: errUnanswered}, nil
	case <-l.stopped:
		return cloud.Result{}, ErrNotLeading
	}
}

// SteppedAt is when the loop last finished a step. It does so at least once a heartbeat.
func (l *Loop) SteppedAt() time.Time { return time.Unix(0, l.steppedAt.Load()) }

// Doubting reports whether the loop is still checking the state against Linode and the agents.
func (l *Loop) Doubting() bool { return l.doubting.Load() }

// Autoscaled returns the latest readings of each autoscaled fleet.
func (l *Loop) Autoscaled() []v1.FleetAutoscale { return l.core.board.Read() }

// Rates returns what Linode last said of each kind of call's limit.
func (l *Loop) Rates() map[string]cloud.Rate {
	if rates := l.rates.Load(); rates != nil {
		return *rates
	}
	return nil
}

func (c *Core) rates() map[string]cloud.Rate {
	rates := map[string]cloud.Rate{}
	for budget := range cloud.BudgetCount {
		if rate := c.scheduler.lanes[budget].rate; rate.Limit > 0 {
			rates[budget.String()] = rate
		}
	}
	return rates
}
