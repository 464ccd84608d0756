// Package fleet decides which machines a top-level owner has, and who goes next.
package fleet

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/reason"
	"github.com/skein-fleet/skein/controld/internal/revision"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// writesPerPass keeps a log entry small enough that the first creates of a
// large change are not held up by the last.
const writesPerPass = 200

// fleetPlan is one pass over a top-level owner and all that it owns.
//
// It decides about machines directly. The deployments and sets in between are
// written afterwards to match, so budgets are exact and pool-wide, and no
// controller works from another's stale count.
type fleetPlan struct {
	*plan.World
	plan.Next
	explain.Waits
	explain.Events
	d       *state.Draft
	ref     v1.Ref
	owner   v1.Owner // a copy, whose status this pass writes
	spec    *v1.MachineSetSpec
	status  *v1.OwnerStatus
	history *state.History

	replicas int
	budget   Budget
	strategy v1.Strategy
	domains  []*domain
	members  []*member
	children *children
	room     int // machine writes left in this pass
	// projecting lifts maxParallel, for Project.
	projecting bool

	// held stops the rollout. With canary above zero, only that many machines
	// may run the current revision.
	held   bool
	canary int
	// stopped is why the fleet will not get further without an operator.
	stopped *v1.Wait
}

// domain is a pool's region, or the whole of any other fleet.
type domain struct {
	name    string
	listed  bool
	target  revision.Target
	members []*member
	share   int
	want    int
	spill   *v1.Spill
}

// member is a machine with what this pass has worked out about it.
type member struct {
	*v1.Machine
	domain    *domain
	available bool
	// outdated needs a new instance; behind needs a move in place.
	outdated, behind bool
	// outgoing goes as soon as the budget allows, and is not counted as kept.
	outgoing string
}

func (m *member) active() bool {
	return m.Status.Removal == nil && m.Status.Failure == nil && !m.Status.Instance.Gone
}
func (m *member) kept() bool        { return m.active() && m.outgoing == "" }
func (m *member) started() bool     { return m.Status.StartedAt != nil }
func (m *member) stale() bool       { return m.active() && (m.outdated || m.behind) }
func (m *member) onTarget() bool    { return m.active() && !m.outdated && !m.behind }
func (m *member) upToDate() bool    { return m.onTarget() && m.Status.Update == nil }
func (m *member) isAvailable() bool { return m.available }

// pinned machines are never removed automatically. An adopted one that awaits
// its agent is not ready, but is somebody's working machine.
func (m *member) pinned() bool {
	return lifecycle.Pinned(m.Machine)
}

func count(members []*member, matches func(*member) bool) (n int) {
	for _, m := range members {
		if matches(m) {
			n++
		}
	}
	return n
}

func filter(members []*member, matches func(*member) bool) (found []*member) {
	for _, m := range members {
		if matches(m) {
			found = append(found, m)
		}
	}
	return found
}

// Fleet brings a top-level owner's machines a step closer to its spec.
func Fleet(d *state.Draft, w *plan.World, ref v1.Ref) plan.Next {
	stored := state.OwnerOf(d, ref)
	if stored == nil {
		return plan.Next{}
	}
	f := load(d, w, stored)
	defer func() { f.Emit(d, w.Now) }()
	return f.pass(stored)
}

func (f *fleetPlan) pass(stored v1.Owner) plan.Next {
	switch cluster := state.ClusterOf(f.d); {
	case cluster.Frozen != "":
		f.Frozen(cluster.Frozen)
		f.divide()
	case stored.GetDeletionTimestamp() != nil:
		f.brake()
		if f.tearDown() {
			return plan.Next{}
		}
	default:
		f.heal()
		f.spillOver()
		f.divide()
		if f.steer() {
			return plan.Next{WakeAt: f.Now}
		}
		f.shrink()
		f.grow()
		f.moveInPlace()
		f.place()
	}
	f.propagate()
	f.report(stored)
	f.Size = len(f.members)
	return f.Next
}

func load(d *state.Draft, w *plan.World, stored v1.Owner) *fleetPlan {
	owner := state.CopyOwner(stored)
	f := &fleetPlan{World: w, d: d, ref: v1.RefOf(owner), owner: owner, spec: owner.SetSpec(), status: owner.OwnerStatus(), room: writesPerPass}
	f.history, f.replicas, f.budget = state.HistoryOf(d, f.ref), int(*f.spec.Replicas), BudgetOf(owner)
	f.strategy.Type = v1.StrategyOnDelete
	if rollout := owner.RolloutSpec(); rollout != nil {
		f.strategy = rollout.Strategy
	}
	if f.status.Revision != f.history.Current().Number {
		f.status.Revision, f.status.Rollout, f.status.FailedStarts = f.history.Current().Number, nil, nil
	}
	for _, name := range Domains(owner) {
		d := f.domain(name)
		d.listed, d.spill = true, f.before(d).Spill
	}
	f.children = loadChildren(f)

	machines := state.Machines.InFleet(d, f.ref)
	members := make([]member, len(machines))
	f.members = make([]*member, 0, len(machines))
	for i, m := range machines {
		members[i].Machine = m
		f.enlist(&members[i])
	}
	return f
}

// Domains lists a pool's regions. Any other owner has one domain, with no name.
func Domains(owner v1.Owner) []string {
	if pool, ok := owner.(*v1.MachinePool); ok {
		return pool.Spec.FailureDomains
	}
	return []string{""}
}

func (f *fleetPlan) domain(name string) *domain {
	if f.ref.Kind != v1.KindMachinePool {
		name = ""
	}
	if i := slices.IndexFunc(f.domains, func(d *domain) bool { return d.name == name }); i >= 0 {
		return f.domains[i]
	}
	d := &domain{name: name, target: revision.In(f.history.Current(), name)}
	f.domains = append(f.domains, d)
	return d
}

func (f *fleetPlan) enlist(m *member) {
	m.domain = f.domain(m.Spec.FailureDomain)
	m.domain.members = append(m.domain.members, m)
	f.members = append(f.members, m)
	f.assess(m)
}

func (f *fleetPlan) assess(m *member) {
	have, want := &m.Status.Revision, &m.domain.target.Hashes
	m.outdated = have.Instance != want.Instance
	m.behind = !m.outdated && (have.InPlace != want.InPlace || have.Converge < f.history.Converge)
	from, ok := lifecycle.AvailableFrom(m.Machine, f.spec)
	m.available = ok && f.Passed(f.Now, from)
}

// hasRoom reports whether this pass may write another machine.
func (f *fleetPlan) hasRoom() bool {
	if f.room <= 0 {
		f.WakeBy(f.Now)
	}
	return f.room > 0
}

// store replaces a member's machine.
func (f *fleetPlan) store(m *member, updated *v1.Machine) {
	f.room--
	m.Machine = updated
	state.Machines.Put(f.d, updated)
	f.assess(m)
}

func (f *fleetPlan) remove(m *member, cause, why string) {
	f.store(m, lifecycle.MarkForRemoval(m.Machine, v1.Removal{Reason: cause}, f.Now))
	f.Note(m, reason.Reason(cause), "chosen for removal: %s", why)
}

// tearDown removes a deleted owner once its machines are gone, and reports whether it did.
func (f *fleetPlan) tearDown() bool {
	if groups := f.place(); groups > 0 || len(f.members) > 0 {
		return false
	}
	f.children.prune()
	state.Histories.Delete(f.d, f.history.Name)
	state.Objects(f.ref.Kind).Delete(f.d, f.ref.Name)
	f.Note(f.owner, "Deleted", "it has no machines left")
	return true
}

// Budget is a rollout's limits in whole machines.
type Budget struct{ Surge, Unavailable int }

// BudgetOf resolves an owner's limits: surge rounds up and unavailable down, and
// if both come to zero one machine may be unavailable, or nothing could move. A
// bare set needs a budget only for `skein replace`.
func BudgetOf(owner v1.Owner) Budget {
	rollout := owner.RolloutSpec()
	if rollout == nil {
		return Budget{Surge: 1}
	}
	replicas, limits := int(*rollout.Replicas), rollout.Strategy.RollingUpdate
	b := Budget{Surge: scaled(limits.MaxSurge, replicas, true), Unavailable: scaled(limits.MaxUnavailable, replicas, false)}
	if b == (Budget{}) {
		b.Unavailable = 1
	}
	b.Unavailable = min(b.Unavailable, replicas)
	return b
}

func scaled(limit *intstr.IntOrString, of int, roundUp bool) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(limit, of, roundUp) // Validated when it was stored.
	return n
}
