package plan

import (
	"cmp"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Step is one pass over one machine: what it is planned from, and what has been
// decided so far. Nothing is written until the pass is over.
type Step struct {
	*World
	State   state.Reader
	Cluster *state.Cluster
	// Owner is the top-level one.
	Owner v1.Owner
	Seen  *Seen

	// M is a shallow copy: what it points to is shared, and is replaced, not changed.
	M *v1.Machine
	// Removed drops the machine's record, leaving Tombstone if that is set.
	Removed   bool
	Tombstone *state.Tombstone
	// WantsCall is true even if the call must wait. Recovered ends the trouble with the last one.
	WantsCall, Recovered bool
	Notes
}

// NewStep begins a pass over a stored machine.
func NewStep(r state.Reader, w *World, stored *v1.Machine) *Step {
	return &Step{World: w, State: r, Cluster: state.ClusterOf(r), Owner: state.OwnerOf(r, state.FleetOf(stored)), Seen: w.SeenOf(stored), M: new(*stored)}
}

// Ask wants a call for the machine, unless one is already wanted, out, or backing off.
func (s *Step) Ask(r Request) {
	s.WantsCall = true
	if len(s.Requests) == 0 && !s.Seen.Busy && s.Due(s.Seen.RetryAt) {
		r.Call.InstanceID, r.Queue = s.M.Status.Instance.ID, cmp.Or(r.Queue, s.M.Labels[v1.LabelSet])
		s.Requests = []Request{r}
	}
}

// Due reports whether t has come, and otherwise asks to be woken then.
func (s *Step) Due(t time.Time) bool { return s.Passed(s.Now, t) }

// Set sets one of the machine's conditions.
func (s *Step) Set(kind string, holds bool, why reason.Reason, message string) {
	s.M.Status.Conditions = reason.SetCondition(s.M.Status.Conditions, s.Now, kind, holds, string(why), message)
}

// Attachment is one kind of thing that goes with a machine, such as NodeBalancer
// nodes. Each function may be left out. It is called at every pass until its
// work is done, and gives a reason whenever it reports false.
type Attachment struct {
	// Prepare adds its part to a create, and reports whether that may be sent.
	Prepare func(*Step, *cloud.CreateSpec) bool
	// Attach keeps a machine that is in service attached.
	Attach func(*Step)
	// Detach comes before the drain steps, and reports whether they may start.
	Detach func(*Step) bool
	// Release comes after the drain of a machine that is being removed, and
	// reports whether its instance may be deleted.
	Release func(*Step) bool
}
