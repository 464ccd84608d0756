package leader

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/notify/trouble"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// panicRetry is how soon a subject whose planner panicked is tried again.
const panicRetry = 30 * time.Second

// Panic is a fault in Skein's own planning. It would recur under every leader,
// so it must not end the process.
type Panic struct {
	Subject plan.Subject
	Value   string
	Stack   []byte
}

type panics struct {
	// stopped has the fleet of each subject that panicked when it was last planned.
	stopped map[plan.Subject]v1.Ref
	fresh   []Panic
}

// TakePanics returns those since the last call.
func (c *Core) TakePanics() []Panic {
	fresh := c.panics.fresh
	c.panics.fresh = nil
	return fresh
}

var errPanicked = errors.New("the planner panicked")

func (c *Core) safely(s plan.Subject, fn func() plan.Next) (next plan.Next) {
	defer func() {
		if value := recover(); value != nil {
			c.panics.fresh = append(c.panics.fresh, Panic{s, fmt.Sprint(value), debug.Stack()})
			next = plan.Next{WakeAt: c.world.Now.Add(panicRetry)}
		}
	}()
	return fn()
}

// planSafely keeps none of the writes of a planner that panics, and stops the
// subject's fleet until the subject has been planned to the end.
func (c *Core) planSafely(p plan.Planner, s plan.Subject) (next plan.Next) {
	if c.stoppedByAnother(s) {
		return next
	}
	before := len(c.panics.fresh)
	attempt := func(d *state.Draft) error {
		next = c.safely(s, func() plan.Next { return p.Plan(d, c.world, s.Name) })
		if len(c.panics.fresh) > before {
			return errPanicked
		}
		return nil
	}
	var err error
	if s.Kind == plan.OfMachine { // It writes only when it has decided, and a copy for each would cost too much.
		err = attempt(c.d)
	} else {
		err = c.d.Try(attempt)
	}
	ref, known := c.panics.stopped[s]
	switch {
	case err == nil && known:
		delete(c.panics.stopped, s)
		c.wake(plan.FleetSubject(ref))
		c.noticeFault(s, nil)
	case err != nil && known:
		c.panics.fresh = c.panics.fresh[:before] // It has been told of.
	case err != nil && p.Fleet != nil:
		ref = p.Fleet(c.d, s.Name)
	}
	if err != nil {
		c.stop(s, ref)
	}
	return next
}

func (c *Core) stoppedByAnother(s plan.Subject) bool {
	for other, ref := range c.panics.stopped {
		if other != s && plan.FleetSubject(ref) == s {
			return true
		}
	}
	return false
}

func (c *Core) stop(s plan.Subject, ref v1.Ref) {
	if c.panics.stopped == nil {
		c.panics.stopped = map[plan.Subject]v1.Ref{}
	}
	_, known := c.panics.stopped[s]
	c.panics.stopped[s] = ref
	if ref.Kind != "" {
		fleet.Halt(c.d, ref, c.world.Now)
	} else if !known {
		message := fmt.Sprintf("a fault in Skein stopped the planning of %s %s; the leader's log has the details", s.Kind, s.Name)
		reason.WarnCluster(c.d, c.world.Now, reason.PlannerFailed, "%s", message) // The fault may be in the ledger.
		c.noticeFault(s, []trouble.Finding{{Wait: v1.Wait{Reason: string(reason.PlannerFailed), Message: message}}})
	}
}

func (c *Core) noticeFault(s plan.Subject, found []trouble.Finding) {
	c.notice(Noticed{By: "the planner of " + s.Kind + " " + s.Name, Found: found})
}
