package simulation

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/auth"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const heartbeat = 10 * time.Second

var (
	epoch    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	settings = plan.Settings{Heartbeat: heartbeat, Inventory: time.Minute, MaxMachines: 1000, Agents: agentOnOffer}
)

// world is one run: a clock, the committed state, and all that acts on it.
type world struct {
	seed  uint64
	rand  *rand.Rand
	now   time.Time
	queue agenda
	trace []line
	// happened counts the appointments of this minute.
	happened int
	// burst counts the commits in the second that began at burstAt.
	burst   int
	burstAt time.Time

	// stormy turns on the faults that strike by chance, call by call.
	stormy bool
	// harmDelay is how long a harmful version takes to show.
	harmDelay time.Duration
	// peersSeeTheCut is true if gossip still reaches machines that a version cuts off.
	peersSeeTheCut bool
	// oldAgents makes new instances run an agent that is too old: it announces no capability.
	oldAgents bool
	// watch sees every committed change.
	watch func(state.Change)
	// accepted, if set, sees each committed command on a machine.
	accepted func(verb string, m *v1.Machine)
	// previews, if set, makes each of the operator's edits.
	previews func(*state.Draft, admit.Env, func(*state.Draft, admit.Env) error) error
	// narrate tells of something that no Event does.
	narrate func(format string, args ...any)
	// scope is that of an operator who gives scopedShare of the commands.
	scope       auth.Scope
	scopedShare float64

	// registryDownUntil is when fetches work again.
	registryDownUntil time.Time
	once              once
	upkeepFaults
	control
	memory
	linode  linode
	demand  load
	checks  checks
	history history
}

type line struct {
	at     time.Time
	format string
	args   []any
}

// violation is how a check ends a run.
type violation string

func newWorld(seed uint64) *world {
	w := &world{seed: seed, rand: rand.New(rand.NewPCG(seed, 1)), now: epoch, watch: func(state.Change) {}}
	w.changedAt, w.forgotten = map[string]int{}, map[string]bool{}
	w.narrate, w.history.narrate = w.logf, w.logf
	w.once.asked = map[v1.Ref]bool{}
	w.linode.start()
	w.checks.start()
	w.startControl()
	w.every(heartbeat, w.heartbeats)
	w.every(heartbeat, func() { w.answerChecks(w.store.View()) })
	return w
}

// attempt returns what went wrong in fn, with the last lines of the trace.
func (w *world) attempt(lines int, fn func()) (failure string) {
	// A loop inside one step is beyond the fake clock's reach. No run takes a tenth of this.
	defer time.AfterFunc(time.Minute, func() { panic(fmt.Sprintf("seed %d does not settle", w.seed)) }).Stop()
	defer func() {
		switch r := recover().(type) {
		case nil:
		case violation:
			failure = string(r) + "\n" + w.lastLines(lines)
		default:
			failure = fmt.Sprintf("panic: %v\n%s\n%s", r, debug.Stack(), w.lastLines(lines))
		}
	}()
	fn()
	return ""
}

func (w *world) lastLines(n int) string {
	var out strings.Builder
	for _, l := range w.trace[max(0, len(w.trace)-n):] {
		fmt.Fprintf(&out, "%9.3fs %s\n", l.at.Sub(epoch).Seconds(), fmt.Sprintf(l.format, l.args...))
	}
	return out.String()
}

func (w *world) logf(format string, args ...any) {
	w.trace = append(w.trace, line{w.now, format, args})
}

func (w *world) broken(promise int, format string, args ...any) {
	w.fail(fmt.Sprint("promise ", promise), format, args...)
}

func (w *world) fail(rule, format string, args ...any) {
	panic(violation(rule + ": " + fmt.Sprintf(format, args...)))
}

func (w *world) view() state.View { return w.store.View() }

func (w *world) machines() []*v1.Machine { return state.Machines.List(w.view()) }

func (w *world) fleet(ref v1.Ref) []*v1.Machine { return state.Machines.InFleet(w.view(), ref) }

func (w *world) chance(p float64) bool { return w.rand.Float64() < p }

// fault is chance, but only during the storm.
func (w *world) fault(p float64) bool { return w.stormy && w.chance(p) }

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(w.rand.Int64N(int64(d))) + 1
}

func pick[T any](w *world, from ...T) (chosen T) {
	if len(from) > 0 {
		chosen = from[w.rand.IntN(len(from))]
	}
	return chosen
}

func count[T any](all []T, is func(T) bool) (n int) {
	for _, one := range all {
		if is(one) {
			n++
		}
	}
	return n
}

func (w *world) after(d time.Duration, fn func()) {
	w.queue.count++
	heap.Push(&w.queue, appointment{w.now.Add(d), w.queue.count, fn})
}

func (w *world) every(d time.Duration, fn func()) {
	w.after(d, func() {
		fn()
		w.every(d, fn)
	})
}

func (w *world) run(d time.Duration) {
	end := w.now.Add(d)
	for !w.queue.items[0].at.After(end) {
		next := heap.Pop(&w.queue).(appointment)
		w.pace(next.at)
		w.now = next.at
		next.fn()
	}
	w.now = end
}

// busiest is far more than forty machines and their leader do in a minute.
const busiest = 30_000

// longestBurst is far more commits than any one cause leads to within a second.
const longestBurst = 200

// paceCommits ends a run whose planners undo each other's work, even if they soon stop.
func (w *world) paceCommits() {
	if second := w.now.Truncate(time.Second); !second.Equal(w.burstAt) {
		w.burstAt, w.burst = second, 0
	}
	if w.burst++; w.burst > longestBurst {
		w.stuck("%d commits in one second: a loop does not settle", w.burst)
	}
}

// pace ends a run that does not settle.
func (w *world) pace(at time.Time) {
	if !at.Truncate(time.Minute).Equal(w.now.Truncate(time.Minute)) {
		w.happened, w.checks.callsThisMinute, w.checks.mostInstances = 0, 0, 0
	}
	if w.happened++; w.happened > busiest {
		w.stuck("%d things happened in one minute: a loop does not settle", w.happened)
	}
}

// stuck ends a run for a lack of progress.
func (w *world) stuck(format string, args ...any) { w.fail("progress", format, args...) }

type appointment struct {
	at    time.Time
	order int
	fn    func()
}

type agenda struct {
	items []appointment
	count int
}

func (a *agenda) Len() int      { return len(a.items) }
func (a *agenda) Swap(i, j int) { a.items[i], a.items[j] = a.items[j], a.items[i] }
func (a *agenda) Push(x any)    { a.items = append(a.items, x.(appointment)) }

func (a *agenda) Less(i, j int) bool {
	if c := a.items[i].at.Compare(a.items[j].at); c != 0 {
		return c < 0
	}
	return a.items[i].order < a.items[j].order
}

func (a *agenda) Pop() any {
	last := a.items[len(a.items)-1]
	a.items = a.items[:len(a.items)-1]
	return last
}
