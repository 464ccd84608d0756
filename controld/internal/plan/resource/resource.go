// Package resource owns how Skein keeps a thing at Linode as a record asks for it.
// The packages below this one say what is particular to each kind of thing.
//
// A planner gives Thing.Keep a function that compares what Linode has with what is
// wanted, and that runs only on an up-to-date answer. It stores its intent in the
// pass in which Write accepts a create. After an unknown outcome, the thing is looked
// for until the call has had time to land. No write counts until a later read shows it.
package resource

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	minPoll = 250 * time.Millisecond
	maxPoll = time.Second
	// overdueAfter is how many inventories Linode is given for any one thing.
	overdueAfter = 5
)

// Pass is one pass over a record that owns things at Linode. It makes one call at a
// time, so the answer to a read is newer than that to any write.
type Pass struct {
	*plan.World
	plan.Notes
	Cluster *state.Cluster
	// Owner names the record in messages, such as "slot db-0".
	Owner string
	// Unsettled is the reason that it gives while a call has an unknown outcome.
	Unsettled reason.Reason
}

// Memory is what one leader knows of one thing, and of the calls about it.
type Memory[T any] struct {
	// Found is Linode's answer to question, as asked at FoundAt. It is stale after a write, or a listing that left it out.
	Found    []T
	FoundAt  time.Time
	question string
	stale    bool
	listedAt time.Time

	Writes plan.Writes
	// asking is true from wanting a write until the next answer.
	asking           bool
	Reading, writing plan.Trouble
	doing            string
	waitingSince     time.Time
	// waits are from the last decision, and stand until there is another.
	waits reason.Waits
	// stuckOn is what the decisions have waited for since stuckSince.
	stuckOn    string
	stuckSince time.Time
}

// NewMemory takes stored intent to be unsettled: an earlier leader may have acted on it.
func NewMemory[T any](intent bool, now time.Time) *Memory[T] {
	if intent {
		return &Memory[T]{Writes: plan.Writes{UnsettledAt: now}}
	}
	return &Memory[T]{}
}

// Thing is one thing at Linode, during one pass.
type Thing[T any] struct {
	In *Pass
	*Memory[T]
	// What names it in messages.
	What string
	// Look asks Linode about it, and Items reads the answer.
	Look  cloud.Call
	Items func(cloud.Result) []T
	// Scope is what the token needs for it, beyond what instances need.
	Scope string
	// Explain, if set, may give a failed call a wait of its own, and reports whether it did.
	Explain func(message string, err *cloud.Error) bool

	busy bool
}

// Learn takes what a shared listing says of a thing whose id is known. Pages can
// skip one, so only a look says that it is gone. It reports whether to go on.
func (t *Thing[T]) Learn(l Listed, items []T, has bool) bool {
	if !l.Tried && t.FoundAt.IsZero() {
		return false
	}
	if l.At.After(plan.Latest(t.listedAt, t.FoundAt, t.Writes.At)) {
		if t.listedAt, t.stale = l.At, !has; has {
			t.Found, t.question, t.FoundAt, t.Reading = items, fmt.Sprint(t.Look), l.At, plan.Trouble{}
		}
	}
	return true
}

// Keep runs decide if what is known is up to date, and otherwise finds out.
func (t *Thing[T]) Keep(decide func()) {
	if t.stale || t.question != fmt.Sprint(t.Look) {
		t.Ask()
		t.In.Waits = append(t.In.Waits, t.waits...)
	} else {
		from := len(t.In.Waits)
		decide()
		t.escalate(from)
		if t.waits = slices.Clone(t.In.Waits[from:]); !t.busy {
			t.waitingSince, t.writing, t.Reading = time.Time{}, plan.Trouble{}, plan.Trouble{}
			t.Writes.Done()
		}
	}
	if t.Reading.Err != nil {
		t.failed("asking about "+t.What, t.Reading.Err)
	} else if t.writing.Err != nil {
		t.failed(t.doing+" "+t.What, t.writing.Err)
	}
}

// escalate turns the waits of a decision into trouble once they have stayed the same for too long.
func (t *Thing[T]) escalate(from int) {
	waits := t.In.Waits[from:]
	told := t.Reading.Err != nil || t.writing.Err != nil || t.In.Cluster.Frozen != "" || slices.ContainsFunc(waits, func(w v1.Wait) bool { return w.Trouble })
	if queued := t.asking && !t.Writes.Accepted(); !t.busy || told || queued { // A call that waits for its turn is not Linode's delay.
		t.stuckOn = ""
		return
	}
	if on := fmt.Sprint(waits); on != t.stuckOn {
		t.stuckOn, t.stuckSince = on, t.In.Now
	}
	if t.In.Now.Sub(t.stuckSince) < overdueAfter*t.In.Inventory {
		return
	}
	if len(waits) == 0 {
		t.In.Wait(t.In.Unsettled, fmt.Sprintf("%s: a change to %s has had no effect", t.In.Owner, t.What), "Linode has carried it out")
	}
	for i := from; i < len(t.In.Waits); i++ {
		w := &t.In.Waits[i]
		w.Trouble, w.Until = true, w.Until+reason.TooLong
	}
}

func (t *Thing[T]) failed(doing string, err *cloud.Error) {
	switch message := t.In.Owner + ": " + doing; {
	case err.Fault == cloud.MissingScope && t.Scope != "":
		t.In.Trouble(reason.Reason(err.Fault), message+": "+err.Reason, "the token has the "+t.Scope+" scope")
	case t.Explain == nil || !t.Explain(message, err):
		t.In.CallFailed(message, err)
	}
}

func (t *Thing[T]) request(call cloud.Call, answered func(*state.Draft, *plan.World, plan.Answer)) {
	if m := t.Memory; len(t.In.Requests) == 0 {
		// No set can have the queue's name.
		t.In.Requests = []plan.Request{{Call: call, Queue: "/resources", Answered: func(d *state.Draft, w *plan.World, a plan.Answer) plan.Next {
			m.asking = false
			answered(d, w, a)
			return plan.Next{Wake: []plan.Subject{a.For}}
		}}}
	}
}

func (t *Thing[T]) due(at time.Time) bool { return t.In.Passed(t.In.Now, at) }

// Ask reads the thing again.
func (t *Thing[T]) Ask() {
	m, question, items := t.Memory, fmt.Sprint(t.Look), t.Items
	if t.busy = true; !t.due(m.Reading.RetryAt) {
		return
	}
	t.request(t.Look, func(_ *state.Draft, w *plan.World, a plan.Answer) {
		if gone := a.Call.Op.ReadsOne() && a.Is(cloud.NotFound); a.Err != nil && !gone {
			m.Reading = w.Failed(m.Reading, a.Err)
			return
		}
		m.Found, m.question, m.FoundAt, m.stale, m.Reading = items(a.Result), question, a.AskedAt, false, plan.Trouble{}
	})
}

// patience is how long a call with an unknown outcome is given to land.
func (t *Thing[T]) patience() time.Duration { return 2 * t.In.Inventory }

// Poll looks again soon, and only with each inventory once the wait has grown long, which it reports.
func (t *Thing[T]) Poll() (long bool) {
	if t.busy = true; t.waitingSince.IsZero() {
		t.waitingSince = t.In.Now
	}
	waited := t.In.Now.Sub(t.waitingSince)
	pause := min(max(waited/2, minPoll), maxPoll)
	if long = waited > t.patience(); long {
		pause = min(waited/10, t.In.Inventory)
	}
	if t.due(t.FoundAt.Add(pause)) {
		t.Ask()
	}
	return long
}

// AwaitOperator looks again now and then, for what only an operator can change.
func (t *Thing[T]) AwaitOperator() {
	t.writing = plan.Trouble{} // No write is wanted meanwhile.
	if t.busy = true; t.due(t.FoundAt.Add(t.In.Inventory / 2)) {
		t.Ask()
	}
}

// Landed says that the thing has been found, so no create of it is in doubt.
func (t *Thing[T]) Landed() { t.Writes.UnsettledAt = time.Time{} }

// Quiet reports whether every write with an unknown outcome has had its time.
func (t *Thing[T]) Quiet() bool {
	unsettled := t.Writes.UnsettledAt
	end := unsettled.Add(t.patience())
	if unsettled.IsZero() || !t.FoundAt.Before(end) {
		return true
	}
	// It most likely took effect at once or never, so looks grow rare.
	next := t.FoundAt.Add(max(t.FoundAt.Sub(unsettled), minPoll))
	if t.busy = true; t.due(next) || t.due(end) {
		t.Ask()
	}
	t.In.Wait(t.In.Unsettled, fmt.Sprintf("%s: Linode's answer about %s was lost", t.In.Owner, t.What), "Linode shows that the call took effect, or still shows nothing at "+reason.Clock(end))
	return false
}

// Settled is Quiet, with no write on its way either.
func (t *Thing[T]) Settled() bool {
	if t.asking {
		t.Ask()
		return false
	}
	return t.Quiet()
}

// Write wants a call that changes the thing, and reports whether it may be sent. Then, if set, gets its answer.
func (t *Thing[T]) Write(doing string, call cloud.Call, then func(*state.Draft, plan.Answer)) bool {
	m, question, items := t.Memory, fmt.Sprint(t.Look), t.Items
	switch t.busy = true; {
	case t.In.Cluster.Frozen != "":
		if !reason.Has(t.In.Waits, reason.Frozen) {
			t.In.Frozen(t.In.Cluster.Frozen)
		}
		return false
	case !t.due(m.Writes.RepeatAt(call, t.In.Inventory)):
		t.Poll()
		return false
	case doing == m.doing && !t.due(m.writing.RetryAt), len(t.In.Requests) > 0:
		return false
	case doing == m.doing && m.FoundAt.Before(m.writing.RetryAt): // An operator may have stepped in meanwhile.
		t.Ask()
		return false
	}
	m.asking = true
	t.request(call, func(d *state.Draft, w *plan.World, a plan.Answer) {
		m.Writes.Record(a, w.Now)
		if m.stale, m.doing = true, doing; a.Err != nil {
			m.writing = w.Failed(m.writing, a.Err)
		} else if m.writing = (plan.Trouble{}); call.Op.Makes() { // A search may not show it yet.
			m.Found, m.question, m.FoundAt, m.stale = items(a.Result), question, w.Now, false
		}
		if then != nil {
			then(d, a)
		}
	})
	return true
}
