package preview

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/health"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// carefulPasses run under the real budgets, which shows whether a fleet can move at all, and
// what goes first. Later passes lift the budgets: that changes the order, and not the result.
const carefulPasses = 8

// projection runs one fleet's planner on a private draft, in a world where all
// that the planner asks for is done at once.
type projection struct {
	env admit.Env
	ref v1.Ref
	// before has the machines as they were before the write.
	before map[string]*v1.Machine
	// removed has each machine that went, as it last was.
	removed map[string]*v1.Machine
	// chores has each turn of upkeep that was given.
	chores map[chore]bool
	// serving is how many machines had started before the write.
	serving, peak      int
	short, needStandIn bool
	// approved is true once an operator or an analysis has passed the canary.
	approved bool
	waits    []v1.Wait
}

type chore struct {
	name    v1.Chore
	machine string
}

func newProjection(before state.Reader, env admit.Env, ref v1.Ref) *projection {
	machines := state.Machines.InFleet(before, ref)
	p := &projection{
		env: env, ref: ref, before: make(map[string]*v1.Machine, len(machines)), removed: map[string]*v1.Machine{}, chores: map[chore]bool{},
		serving: each.Count(machines, inService), peak: len(machines),
	}
	for _, m := range machines {
		p.before[m.Name] = m
	}
	return p
}

func inService(m *v1.Machine) bool {
	return lifecycle.Active(m) && m.Status.StartedAt != nil && !lifecycle.StandIn(m)
}

// world knows of no trouble, but for agents that are too old for a change, or ahead of a restored state.
func (p *projection) world() *plan.World {
	w := plan.NewWorld(p.env.Settings, p.env.Now, rand.New(rand.NewPCG(1, 1)))
	if p.env.World == nil {
		return w
	}
	for _, m := range p.before {
		if report := p.env.World.SeenOf(m).Report; report != nil && (report.Level() < level.Newest || m.Status.Update == nil && report.Revision != orders.Revision(m)) {
			w.Seen[string(m.UID)] = &plan.Seen{Report: report}
		}
	}
	return w
}

// run takes the fleet as far as it goes with no further order. Others counts the machines of other fleets.
func (p *projection) run(d *state.Draft, others int) {
	w, frozen := p.world(), state.ClusterOf(d).Frozen != ""
	if !frozen {
		defer finishSlots(d, p.ref)
		forgetDeletedSlots(d, p.ref)
	}
	owner := state.OwnerOf(d, p.ref)
	if owner == nil {
		return
	}
	spec, machines := owner.SetSpec(), state.Machines.InFleet(d, p.ref)
	ceiling, needed := int(*spec.Replicas)+roster.BudgetOf(owner).Surge, min(p.serving, int(*spec.Replicas))
	if failed := owner.OwnerStatus().FailedStarts; failed != nil && failed.Rounds < health.MaxFailedRounds { // They only slow creates down.
		owner = state.CopyOwner(owner)
		owner.OwnerStatus().FailedStarts = nil
		state.PutObject(d, owner)
	}
	// The limit is far above any real course. It keeps a planner's bug from hanging the server.
	for pass, version, limit := 0, uint64(0), 100+8*(len(machines)+ceiling); version != d.Version() && owner != nil && pass < limit; pass++ {
		hurried, status := pass >= carefulPasses, owner.OwnerStatus()
		p.approved = p.approved || status.Rollout != nil && status.Rollout.CanaryPassed
		if version = d.Version(); hurried {
			w.MaxMachines = math.MaxInt
		}
		machines = p.decide(d, w, machines, others, hurried)
		p.peak = max(p.peak, min(ceiling, len(machines)))
		p.short = p.short || !hurried && each.Count(machines, inService) < needed
		if !frozen {
			machines = p.finish(d, machines, spec)
		}
		owner = state.OwnerOf(d, p.ref)
	}
}

// decide runs the planner, and returns the fleet's machines. The leader looks again at once when it has
// made a machine, before Linode has answered, and may then withdraw it. A preparation outlasts that answer.
func (p *projection) decide(d *state.Draft, w *plan.World, machines []*v1.Machine, others int, hurried bool) []*v1.Machine {
	for range 2 {
		w.Machines = others + len(machines)
		waits, preparing := fleet.Assume(d, w, state.OwnerOf(d, p.ref), hurried)
		p.waits, machines = slices.DeleteFunc(waits, endsByItself), state.Machines.InFleet(d, p.ref)
		if hurried || !slices.ContainsFunc(machines, func(m *v1.Machine) bool { return m.Status.Instance.ID == 0 }) {
			break
		}
		for i, m := range machines {
			if preparing && m.Status.Instance.ID == 0 {
				machines[i] = new(*m)
				machines[i].Status.Instance.ID = math.MaxInt
				state.Machines.Put(d, machines[i])
			}
		}
	}
	return machines
}

func endsByItself(w v1.Wait) bool {
	return reason.MinReadySeconds.Is(w.Reason) || reason.Soaking.Is(w.Reason)
}

// finish does what each machine waits for, and returns those that are left.
func (p *projection) finish(d *state.Draft, machines []*v1.Machine, spec *v1.MachineSetSpec) []*v1.Machine {
	for _, g := range state.Groups.InFleet(d, p.ref) {
		if g.Deleting {
			state.Groups.Delete(d, g.Name)
		}
	}
	return slices.DeleteFunc(machines, func(m *v1.Machine) bool {
		old := p.before[m.Name]
		p.needStandIn = p.needStandIn || old == nil && lifecycle.StandIn(m)
		if goes(m) {
			p.removed[m.Name] = m
			state.Machines.Delete(d, m.Name)
			return true
		}
		if t := m.Status.Upkeep.Turn; t != nil && old != nil && t != old.Status.Upkeep.Turn {
			p.chores[chore{t.Chore, m.Name}] = true
		}
		if done := asIfDone(m, spec, p.env.Now); done != m {
			state.Machines.Put(d, done)
		}
		return false
	})
}

// held reports whether `skein rollout resume` may let the fleet go on.
func (p *projection) held(r state.Reader) bool {
	owner := state.OwnerOf(r, p.ref)
	if owner == nil || owner.OwnerStatus().Rollout == nil {
		return false
	}
	conditions := owner.OwnerStatus().Conditions
	return lifecycle.IsTrue(conditions, v1.ConditionPaused) || !lifecycle.IsTrue(conditions, v1.ConditionProgressing)
}

// resume lifts each hold, and runs on. It may take one order for a pause, and another for a canary.
func (p *projection) resume(d *state.Draft, others int) {
	for range 2 {
		if p.held(d) {
			_, _ = admit.Act(d, p.env, state.OwnerOf(d, p.ref), v1.ActionResume, v1.ActionRequest{}) // If it is refused, the fleet stays as it is.
		}
		if p.run(d, others); !p.held(d) {
			return
		}
	}
}
