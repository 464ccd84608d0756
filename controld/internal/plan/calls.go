package plan

import (
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Request is a call to Linode, with the planner's own reading of its answer.
// What a 404 means depends on what was asked, so only the asker can say.
type Request struct {
	Call cloud.Call
	// For has one call waiting and one out at most. Left out, it is the subject being planned.
	For Subject
	// Queue takes turns with other queues, so that a large set cannot starve another.
	Queue string
	// Paced, if set, says whether the call may go now, with this many of its
	// queue out, and otherwise when to ask again.
	Paced func(w *World, r *Request, out int) (bool, time.Time)
	// Answered records the answer. A 429 never reaches it: the leader waits, and
	// the call is asked for again.
	Answered func(*state.Draft, *World, Answer) Next
}

// Answer is the result of a Request.
type Answer struct {
	*Request
	cloud.Result
	AskedAt time.Time
}

// Trouble is a call that failed and is tried again later.
type Trouble struct {
	Err     *cloud.Error
	Count   int
	RetryAt time.Time
}

// Failed returns the trouble after one more failure. The wait doubles, with
// jitter, up to half a minute.
func (w *World) Failed(last Trouble, err *cloud.Error) Trouble {
	wait := min(w.Heartbeat/2, time.Second) << min(last.Count, 10)
	wait = min(wait, max(w.Inventory/2, w.Heartbeat), 30*time.Second)
	wait -= time.Duration(w.Rand.Int64N(int64(wait/4) + 1))
	return Trouble{Err: err, Count: last.Count + 1, RetryAt: w.Now.Add(wait)}
}

// Settle records how a machine's call ended. A failure holds back its next
// call, and shows as a wait that says what it was doing.
func (w *World) Settle(a Answer, doing string) {
	if seen := w.Seen[a.For.Name]; a.Err != nil {
		seen.Trouble, seen.FailedOp, seen.Doing = w.Failed(seen.Trouble, a.Err), a.Call.Op, doing
	} else {
		seen.Trouble = Trouble{}
	}
}

// slowLinode is how long a machine waits for Linode to carry a change out before that is trouble.
const slowLinode = 10 * time.Minute

// AwaitLinode adds a wait that Linode should end by itself, and which is trouble once it has lasted.
func (s *Step) AwaitLinode(why reason.Reason, message, until string) {
	overdue := func(w v1.Wait) bool { return w.Message == message && s.Now.Sub(w.Since.Time) >= slowLinode }
	if slices.ContainsFunc(s.M.Status.Waiting, overdue) {
		s.Trouble(why, message, until+reason.TooLong)
	} else {
		s.Wait(why, message, until)
	}
}

// Retry asks for a call unless its last try is still backing off.
func (w *World) Retry(last Trouble, r Request) (next Next) {
	if next.Passed(w.Now, last.RetryAt) {
		next.Requests = []Request{r}
	}
	return next
}
