package slot

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

const (
	minPoll = 250 * time.Millisecond
	maxPoll = time.Second
	// queue holds every slot's calls. No set can have its name.
	queue = "/slots"
)

// sight is what is known of one thing that a slot owns, and of the calls about it.
type sight[T any] struct {
	// found answers question, as asked at a time. It is stale after a write, or a listing that left it out.
	found    []T
	question string
	at       time.Time
	stale    bool
	listedAt time.Time

	// asking is true from wanting a write until the next answer.
	asking bool
	// accepted is the last write that Linode took, whose answer came at wroteAt.
	accepted string
	wroteAt  time.Time
	// unsettledAt is the last time that a create or a detach may have taken effect unseen.
	unsettledAt time.Time

	reading, writing plan.Trouble
	doing            string
	waitingSince     time.Time
	// waits are from the last decision, and stand until there is another.
	waits reason.Waits
}

// newSight takes stored intent to be unsettled: an earlier leader may have acted on it.
func newSight[T any](intent bool, now time.Time) *sight[T] {
	if intent {
		return &sight[T]{unsettledAt: now}
	}
	return &sight[T]{}
}

// thing is one thing that a slot owns, during one pass.
type thing[T any] struct {
	*pass
	*sight[T]
	// what names it in messages, and scope is what the token needs for it.
	what, scope string
	// look asks Linode about it, and items reads the answer.
	look  cloud.Call
	items func(cloud.Result) []T

	busy bool
}

func (t *thing[T]) asks() string {
	return fmt.Sprint(t.look.Op, t.look.Volume.ID, t.look.Address.IPv4, t.look.Record.DomainID)
}

// learn takes what a shared listing says of a thing whose id is known. Pages can
// skip one, so only a look says that it is gone. It reports whether to go on.
func (t *thing[T]) learn(tried bool, at time.Time, listed []T, has bool) bool {
	if !tried && t.at.IsZero() {
		return false
	}
	if at.After(plan.Latest(t.listedAt, t.at, t.wroteAt)) {
		if t.listedAt, t.stale = at, !has; has {
			t.found, t.question, t.at, t.reading = listed, t.asks(), at, plan.Trouble{}
		}
	}
	return true
}

// tend runs decide if what is known is up to date, and otherwise finds out.
func (t *thing[T]) tend(decide func()) {
	if t.stale || t.question != t.asks() {
		t.ask()
		t.Waits = append(t.Waits, t.waits...)
	} else {
		from := len(t.Waits)
		decide()
		if t.waits = slices.Clone(t.Waits[from:]); !t.busy {
			t.waitingSince, t.writing, t.reading, t.accepted = time.Time{}, plan.Trouble{}, plan.Trouble{}, ""
		}
	}
	if t.reading.Err != nil {
		t.failed("asking about "+t.what, t.reading.Err)
	} else if t.writing.Err != nil {
		t.failed(t.doing+" "+t.what, t.writing.Err)
	}
}

func (t *thing[T]) failed(doing string, err *cloud.Error) {
	message := fmt.Sprintf("slot %s: %s", t.slot.Name, doing)
	switch refused := err.Fault == cloud.Invalid || err.Fault == cloud.NotFound; {
	case err.Fault == cloud.MissingScope:
		t.Trouble(reason.Reason(err.Fault), message+": "+err.Reason, "the token has the "+t.scope+" scope")
	case refused && t.look.Op == cloud.OpListAddresses:
		t.Trouble(reason.NoReservedIPs, message+": "+err.Reason+"; not every account may reserve addresses", "Linode support turns them on for the account, or you remove slots.reservedIP")
	default:
		t.CallFailed(message, err)
	}
}

// request wants a call. A slot has one at a time, so the answer to a look is newer than any write's.
func (t *thing[T]) request(call cloud.Call, answered func(*state.Draft, *plan.World, plan.Answer)) {
	if s := t.sight; len(t.Requests) == 0 {
		t.Requests = []plan.Request{{Call: call, Queue: queue, Answered: func(d *state.Draft, w *plan.World, a plan.Answer) plan.Next {
			s.asking = false
			answered(d, w, a)
			return plan.Next{Wake: []plan.Subject{a.For}}
		}}}
	}
}

func (t *thing[T]) ask() {
	s, question, items := t.sight, t.asks(), t.items
	if t.busy = true; !t.Passed(t.Now, s.reading.RetryAt) {
		return
	}
	t.request(t.look, func(_ *state.Draft, w *plan.World, a plan.Answer) {
		if byID := a.Call.Op == cloud.OpGetVolume || a.Call.Op == cloud.OpGetAddress; a.Err != nil && (!byID || !a.Is(cloud.NotFound)) {
			s.reading = w.Failed(s.reading, a.Err)
			return
		}
		s.found, s.question, s.at, s.stale, s.reading = items(a.Result), question, a.AskedAt, false, plan.Trouble{}
	})
}

// patience is how long a call with an unknown outcome is given to land.
func (p *pass) patience() time.Duration { return 2 * p.Inventory }

// poll looks again soon, and only with each inventory once the wait has grown long, which it reports.
func (t *thing[T]) poll() (long bool) {
	if t.busy = true; t.waitingSince.IsZero() {
		t.waitingSince = t.Now
	}
	waited := t.Now.Sub(t.waitingSince)
	pause := min(max(waited/2, minPoll), maxPoll)
	if long = waited > t.patience(); long {
		pause = min(waited/10, t.Inventory)
	}
	if t.Passed(t.Now, t.at.Add(pause)) {
		t.ask()
	}
	return long
}

// awaitOperator looks again now and then, for what only an operator can change.
func (t *thing[T]) awaitOperator() {
	t.writing = plan.Trouble{} // No write is wanted meanwhile.
	if t.busy = true; t.Passed(t.Now, t.at.Add(t.Inventory/2)) {
		t.ask()
	}
}

// quiet reports whether every create or detach with an unknown outcome has had its time.
func (t *thing[T]) quiet() bool {
	end := t.unsettledAt.Add(t.patience())
	if t.unsettledAt.IsZero() || !t.at.Before(end) {
		return true
	}
	// It most likely took effect at once or never, so looks grow rare.
	next := t.at.Add(max(t.at.Sub(t.unsettledAt), minPoll))
	if t.busy = true; t.Passed(t.Now, next) || t.Passed(t.Now, end) {
		t.ask()
	}
	t.Wait(reason.AwaitingSlot, fmt.Sprintf("slot %s: a call about %s has an unknown outcome", t.slot.Name, t.what), "Linode shows its effect, or shows none at "+reason.Clock(end))
	return false
}

// settled is quiet, with no write on its way either.
func (t *thing[T]) settled() bool {
	if t.asking {
		t.ask()
		return false
	}
	return t.quiet()
}

// write wants a call that changes the thing, and reports whether it may be sent.
// Linode can accept one and do nothing, so it is repeated once an inventory.
func (t *thing[T]) write(doing string, call cloud.Call, then func(*state.Draft, plan.Answer)) bool {
	s, question, items := t.sight, t.asks(), t.items
	what := fmt.Sprint(call.Op, call.Volume, call.Address, call.Record)
	switch t.busy = true; {
	case t.cluster.Frozen != "":
		if !reason.Has(t.Waits, reason.Frozen) {
			t.Frozen(t.cluster.Frozen)
		}
		return false
	case what == s.accepted && !t.Passed(t.Now, s.wroteAt.Add(t.Inventory)):
		t.poll()
		return false
	case doing == s.doing && !t.Passed(t.Now, s.writing.RetryAt), len(t.Requests) > 0:
		return false
	case doing == s.doing && s.at.Before(s.writing.RetryAt): // An operator may have stepped in meanwhile.
		t.ask()
		return false
	}
	s.asking = true
	t.request(call, func(d *state.Draft, w *plan.World, a plan.Answer) {
		creates := slices.Contains([]cloud.Op{cloud.OpCreateVolume, cloud.OpReserveAddress, cloud.OpCreateRecord}, call.Op)
		s.stale, s.wroteAt, s.doing = true, w.Now, doing
		switch {
		case a.Err != nil:
			if s.writing = w.Failed(s.writing, a.Err); !a.Err.Refused() && (creates || call.Op == cloud.OpDetachVolume) {
				s.unsettledAt = w.Now
			}
		case creates: // A search may not show it yet.
			s.found, s.question, s.at, s.stale, s.writing = items(a.Result), question, w.Now, false, plan.Trouble{}
		default:
			s.accepted, s.writing = what, plan.Trouble{}
		}
		if then != nil {
			then(d, a)
		}
	})
	return true
}

func find[T any](items []T, matches func(T) bool) (item T, found bool) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i], true
	}
	return item, false
}
