// Package leader owns the leader's loop.
//
// Core is the deterministic part: it turns events and the time into writes and
// Linode calls, with injected randomness and no I/O, so a simulation can replay
// it from a seed. It decides nothing itself, but knows which planner to run
// when. Loop is the edge: it feeds Core, commits the writes, and only then makes
// the calls.
package leader

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/notify/backlog"
	"github.com/skein-fleet/skein/controld/internal/notify/trouble"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/cluster/rewind"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/autoscale"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Bounds on one step, which keep the loop responsive and its log entry small.
const (
	machinesPerRound = 500
	othersPerRound   = 25
	roundsPerStep    = 4
	// LargeWrite is how many changes make a step, and the next, put the planning off.
	LargeWrite = 2000
)

// A pass over a fleet costs about a microsecond a machine. A large fleet rests
// for twenty after each, which keeps the total work in proportion to the fleet,
// not to its square. News that only changes its summary waits ten times as long.
// While news keeps coming the rests lengthen, or a slow server would spend ever
// more of its time on passes. An operator's change never waits for one.
const (
	largeFleet     = 200
	restPerMachine = 20 * time.Microsecond
	summaryRests   = 10
	// Each so many passes in a row add one rest, up to summaryRests.
	passesPerRest = 2
)

// Core is one term of one leader. It must be dropped if a step's writes fail to commit.
type Core struct {
	world    *plan.World
	planners []plan.Planner
	d        *state.Draft // the draft of the step in progress
	cursor   int          // how many of its changes have been absorbed
	started  bool
	// wroteMuch is true if the last step had a large write.
	wroteMuch bool

	machines, others worklist
	timers           timers
	scheduler        scheduler
	rests            map[plan.Subject]rest
	watchful         worklist
	// waiters has, for each subject, those that await its next answer.
	waiters map[plan.Subject]*worklist
	index   index
	panics  panics
	board   *autoscale.Board
	ledger  *trouble.Ledger

	rewind   rewind.Watch
	doubting bool
	warned   bool
	// held are the subjects that wait for the doubt to end.
	held worklist
}

type rest struct {
	from   time.Time
	length time.Duration
	// streak counts the passes in a row that followed closely on the last.
	streak int
}

func (r rest) end(rests time.Duration) time.Time {
	return r.from.Add(r.length * max(rests, time.Duration(min(1+r.streak/passesPerRest, summaryRests))))
}

// NewCore starts a term.
func NewCore(settings plan.Settings, random *rand.Rand) *Core {
	board, ledger := &autoscale.Board{}, trouble.NewLedger(backlog.Subject)
	return &Core{
		world: plan.NewWorld(settings, time.Time{}, random), planners: planners(board, ledger), board: board, ledger: ledger,
		rests: map[plan.Subject]rest{}, waiters: map[plan.Subject]*worklist{}, index: newIndex(),
	}
}

// World returns what has been observed, for a request that is judged before the next Step.
func (c *Core) World() *plan.World { return c.world }

// Step plans on d, which may already hold operators' writes. It returns the
// jobs to start once d is committed, and the time by which to call it again.
func (c *Core) Step(d *state.Draft, now time.Time, events []Event) ([]Job, time.Time) {
	last := c.world.Now
	c.d, c.cursor, c.world.Now = d, 0, now
	if !c.started {
		c.start()
	} else if now.Sub(last) > 2*c.world.Heartbeat { // Steps come at least once a heartbeat, so this process was paused.
		c.stalled(last)
	}
	c.absorb()
	for _, e := range events {
		c.handle(e)
	}
	for s := range c.timers.due(now) {
		c.wake(s)
	}
	doubt := c.endDoubt()
	c.warnOfOldServers()
	for range c.rounds() {
		c.absorb()
		for range min(machinesPerRound, c.machines.len()) {
			c.plan(c.machines.pop())
		}
		for range min(othersPerRound, c.others.len()) {
			c.plan(c.others.pop())
		}
	}
	jobs, wake := c.dispatch()
	wake.WakeBy(c.timers.next())
	wake.WakeBy(doubt.WakeAt)
	wake.WakeBy(now.Add(c.world.Heartbeat))
	if c.machines.len()+c.others.len() > 0 {
		wake.WakeBy(now)
	}
	return jobs, wake.WakeAt
}

// rounds is how much a step plans. While much is left to plan, short steps let other writes in.
func (c *Core) rounds() int {
	follows := c.wroteMuch
	switch c.wroteMuch = len(c.d.Changes()) >= LargeWrite; {
	case c.wroteMuch, follows: // The second has the writes that waited for the first.
		return 0
	case c.others.len() > othersPerRound*roundsPerStep:
		return 1
	}
	return roundsPerStep
}

func (c *Core) start() {
	c.started, c.cursor, c.world.TermStart = true, len(c.d.Changes()), c.world.Now
	if c.doubting {
		c.rewind = rewind.Doubt(c.d, c.world)
	}
	c.inheritWaits()
	c.wakeEverything()
	for _, m := range state.Machines.List(c.d) {
		c.machineChanged(nil, m)
		if m.Status.Instance.ID == 0 { // An earlier leader may have sent its create.
			c.world.Seen[string(m.UID)].Writes.UnsettledAt = c.world.Now
		}
	}
}

// stalled notes that the leader cannot tell who was silent since a time.
func (c *Core) stalled(from time.Time) {
	if c.world.Stalled(from) {
		c.wakeFleets()
	}
}

func (c *Core) wakeFleets() {
	for _, owner := range state.Fleets(c.d) {
		c.wake(plan.FleetSubject(v1.RefOf(owner)))
	}
}

func (c *Core) wakeEverything() {
	for _, p := range c.planners {
		if p.All != nil {
			for _, name := range p.All(c.d) {
				c.wake(plan.Subject{Kind: p.Kind, Name: name})
			}
		}
	}
}

// wake plans a subject as soon as it has rested.
func (c *Core) wake(s plan.Subject) { c.wakeAfter(s, 1) }

func (c *Core) wakeAfter(s plan.Subject, rests time.Duration) {
	if s.Kind == plan.OfMachine {
		c.machines.push(s)
	} else if r, ok := c.rests[s]; ok && c.world.Now.Before(r.end(rests)) {
		c.timers.set(s, r.end(rests))
	} else {
		c.others.push(s)
	}
}

func (c *Core) wakeAll(subjects *worklist) {
	for subjects.len() > 0 {
		c.wake(subjects.pop())
	}
}

// answered wakes all that await a subject.
func (c *Core) answered(s plan.Subject) {
	if waiters := c.waiters[s]; waiters != nil {
		delete(c.waiters, s)
		for _, waiter := range waiters.queue {
			c.notify(waiter)
		}
	}
}

// notify wakes a subject about which there is news, and with a machine its
// fleet, if that may be judging it.
func (c *Core) notify(s plan.Subject) {
	if s.Kind != plan.OfMachine {
		c.wake(s)
	} else if m := state.MachineByUID(c.d, s.Name); m != nil {
		c.wake(s)
		if fleet := plan.FleetSubject(state.FleetOf(m)); m.Status.ReadySince == nil && m.Status.StartedAt != nil && m.Status.Removal == nil {
			c.wake(fleet)
		} else if m.Status.ReadySince == nil {
			c.wakeAfter(fleet, summaryRests)
		}
	}
}

func (c *Core) plan(s plan.Subject) {
	c.scheduler.drop(s)
	i := slices.IndexFunc(c.planners, func(p plan.Planner) bool { return p.Kind == s.Kind })
	if i < 0 || c.postponed(s) {
		return
	}
	next := c.planSafely(c.planners[i], s)
	last, rested := c.rests[s]
	if s.Kind != plan.OfMachine {
		delete(c.rests, s)
	}
	if next.Size >= largeFleet {
		r := rest{from: c.world.Now, length: time.Duration(next.Size) * restPerMachine}
		if rested && r.from.Before(last.end(2*summaryRests)) {
			r.streak = last.streak + 1
		}
		c.rests[s] = r
	}
	c.follow(s, next)
	c.absorb()
}

// follow does what a subject's planner asks.
func (c *Core) follow(s plan.Subject, next plan.Next) {
	c.timers.set(s, next.WakeAt)
	for _, r := range next.Requests {
		r.For = cmp.Or(r.For, s)
		c.scheduler.want(newJob(r))
	}
	for _, other := range next.Wake {
		c.notify(other)
	}
	for _, other := range next.Awaits {
		if c.waiters[other] == nil {
			c.waiters[other] = &worklist{}
		}
		c.waiters[other].push(s)
		if other.Kind != plan.OfAgent {
			c.wake(other)
		}
	}
	if next.Watchful {
		c.watchful.push(s)
	}
}
