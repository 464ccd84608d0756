// Package fleet plans a top-level owner and all that it owns. It decides
// nothing itself: it puts the decisions in order, and writes what they return.
package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"math"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/blame"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/gate"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/health"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/inplace"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/owned"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/prepare"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/resize"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/rollout"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/turn"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/placement"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// writesPerPass keeps a log entry small enough that the first creates of a
// large change are not held up by the last. A larger fleet may write a part
// of itself, so that the passes which a change takes do not grow with the fleet.
const writesPerPass, partPerPass = 200, 8

// pass is one pass over a fleet.
type pass struct {
	plan.Notes
	d *state.Draft
	// r has a copy of the owner, whose status this pass writes.
	r      *roster.Roster
	stored v1.Owner
	owned  *owned.Objects
	layout layout
	course rollout.Course
	// holds are the waits of the decisions, without those that only explain.
	holds []v1.Wait
}

// Plan brings a top-level owner's machines a step closer to its spec.
func Plan(d *state.Draft, w *plan.World, ref v1.Ref) plan.Next {
	stored := state.OwnerOf(d, ref)
	if stored == nil {
		return plan.Next{}
	}
	p := load(d, w, stored)
	defer func() { p.Emit(d, w.Now) }()
	return p.run()
}

// Assume is Plan in a world where every record is true, and with no limit on the writes.
// Hurried lifts the budgets. It returns why the fleet itself waits, and whether this pass was spent on preparing a change.
func Assume(d *state.Draft, w *plan.World, stored v1.Owner, hurried bool) (waits []v1.Wait, preparing bool) {
	p := load(d, w, stored)
	r := p.r
	r.Room, r.Assumed, r.Hurried = math.MaxInt, true, hurried
	if all := max(1, r.Replicas, len(r.Members)); hurried && r.Slotted {
		r.Budget.Unavailable = all
	} else if hurried {
		r.Budget.Surge = all
	}
	p.run()
	return p.holds, p.course.Preparing
}

func load(d *state.Draft, w *plan.World, stored v1.Owner) *pass {
	owner, ref := state.CopyOwner(stored), v1.RefOf(stored)
	h, status := state.HistoryOf(d, ref), owner.OwnerStatus()
	if status.Revision != h.Current().Number {
		status.Revision, status.Rollout, status.FailedStarts, status.Relapses = h.Current().Number, nil, nil, nil
	}
	r := roster.New(w, owner, h, state.Machines.InFleet(d, ref))
	r.Level = state.LevelOf(d)
	r.Room = max(writesPerPass, len(r.Members)/partPerPass)
	p := &pass{d: d, r: r, stored: stored, owned: owned.Load(d, r)}
	if p.layout = (byWeight{p}); r.Slotted {
		p.layout = bySlot{p}
	}
	return p
}

func (p *pass) run() plan.Next {
	r := p.r
	p.announce()
	p.layout.assign()
	switch cluster := state.ClusterOf(p.d); {
	case cluster.Frozen != "":
		p.Frozen(cluster.Frozen)
		p.layout.divide()
		if r.Status.Rollout != nil { // progressDeadline does not run meanwhile.
			r.Status.Rollout = new(*r.Status.Rollout)
			r.Status.Rollout.ProgressAt = metav1.MicroTime{}
		}
	case r.Owner.GetDeletionTimestamp() != nil:
		p.brake()
		if p.seat() == 0 && len(r.Members) == 0 {
			p.forget()
			return plan.Next{}
		}
	default:
		if p.prune() || p.advance() { // Either leaves this pass out of date.
			return plan.Next{WakeAt: r.Now}
		}
	}
	p.apply(inplace.Spread(r))
	p.apply(inplace.NoteAccess(r))
	p.report()
	p.Add(plan.Notes{Next: r.Pending})
	p.Size = len(r.Members)
	return p.Next
}

// advance takes the fleet a step on, and reports whether it rolled back.
func (p *pass) advance() bool {
	r := p.r
	p.apply(blame.CutOff(r))
	brake := p.brake()
	braked := brake.Why != ""
	// Blame comes before healing, which would take the evidence away.
	trial := blame.Judge(r, braked)
	p.apply(trial.Decision)
	// A blamed machine counts as unhealthy once its turn is over, which may tip the brake.
	mayReplace := brake.MayReplace && (len(trial.Edits) == 0 || health.BrakeOf(r).Why == "")
	healing := health.Heal(r, mayReplace, trial.Suspects)
	r.Status.FailedStarts, r.Status.Relapses = healing.FailedStarts, healing.Relapses
	p.apply(healing.Decision)
	p.apply(health.ClearFailed(r))
	windowShut := p.survey(braked)
	p.layout.spill(healing.Failed)
	p.layout.divide()

	prep := prepare.Decide(p.d, r)
	p.course = rollout.Decide(r, trial, prep, braked)
	r.Status.Rollout = p.course.Status
	p.Add(p.course.Notes)
	p.set(v1.ConditionPaused, p.course.Paused != "", cmp.Or(p.course.Paused, "NotPaused"), p.course.Pause)
	p.record()
	if (p.course.RollBack != nil || p.course.RollBackSecrets) && p.rollBack() {
		return true
	}
	if p.course.Status != nil {
		p.apply(prepare.Settle(r, prep, p.course.Fallback(r)))
		p.disturb(braked, windowShut)
	}
	p.seat()
	return false
}

// disturb lets through the gate what it admits, and creates what is lacking.
func (p *pass) disturb(braked, windowShut bool) {
	r, c := p.r, p.course
	outgoing := p.layout.outgoing()
	p.Add(outgoing.Notes)
	c.Status.Rebalancing = outgoing.Rebalancing
	for m, cause := range outgoing.Causes {
		m.Outgoing = cause
	}
	standIns := r.Members.Filter(func(m *roster.Member) bool { return m.StandIn && m.Active() })
	turns := &turn.Pass{R: r, Course: c, Braked: braked, Draft: p.d, Owned: p.owned}
	// An application that fails in its soak must not have been the only one.
	onTrial := c.Soaking && r.Members.Any(func(m *roster.Member) bool { return m.Spec.App != nil && m.HasChange() })
	if len(standIns) > 0 && !turn.Drains(turns, Turns) && !onTrial {
		for _, m := range standIns {
			if m.Pinned() {
				p.Trouble(reason.Protected, m.Name+" is no longer needed as a stand-in, but is protected, in standby or untagged", "you unprotect, activate, release or delete it")
			} else {
				m.Outgoing = reason.Returned
			}
		}
	}
	turns.Gate = gate.New(r, gate.Rules{Held: c.Held || c.Doubt, Braked: braked, WindowShut: windowShut})
	p.apply(resize.Shrink(r, turns.Gate))
	growth := resize.Grow(r, c, p.giveTurns(turns))
	p.apply(growth.Decision)
	for _, create := range growth.Creates {
		m := p.owned.NewMachine(create.Domain, create.Target, create.Converge)
		m.Status.Withheld = create.Withheld
		if create.StandIn {
			m.Annotations = maps.Clone(m.Annotations)
			metav1.SetMetaDataAnnotation(&m.ObjectMeta, lifecycle.AnnotationStandIn, "true")
			p.Note(m, reason.Borrowed, "it stands in while other machines are drained")
		}
		p.layout.fill(m, create.Domain)
		r.Add(&roster.Member{}, m)
		r.Room--
		state.Machines.Put(p.d, m)
	}
}

// apply writes a decision, and brings the roster up to it.
func (p *pass) apply(d roster.Decision) {
	p.Add(d.Notes)
	for _, e := range d.Edits {
		p.r.Room--
		p.r.Set(e.Member, state.Fit(p.d, e.To))
		state.Machines.Put(p.d, e.Member.Machine)
	}
}

func (p *pass) brake() health.Brake {
	b := health.BrakeOf(p.r)
	p.Add(b.Notes)
	if b.Why == "" {
		p.set(v1.ConditionReplacementStopped, false, "WithinLimit", "")
	} else {
		p.set(v1.ConditionReplacementStopped, true, "TooManyUnhealthy", b.Why)
	}
	return b
}

// seat returns how many placement groups the fleet has.
func (p *pass) seat() int {
	groups := state.Groups.InFleet(p.d, p.r.Ref)
	seating := placement.Assign(p.r, groups, state.ClusterOf(p.d).Tag())
	for _, g := range seating.Groups {
		state.Groups.Put(p.d, g)
	}
	p.apply(seating.Decision)
	return len(groups)
}

// forget removes a deleted owner that has nothing left.
func (p *pass) forget() {
	p.owned.Prune()
	revision.Forget(p.d, p.r.History)
	state.ForgetRuns(p.d, p.r.Ref)
	state.Objects(p.r.Ref.Kind).Delete(p.d, p.r.Ref.Name)
	p.Note(p.r.Owner, reason.Deleted, "it has no machines left")
}

// Adopt makes a machine in the owner for an instance that already runs. It
// counts as the current revision, so nothing rebuilds it.
func Adopt(d *state.Draft, w *plan.World, owner v1.Owner, found v1.InstanceStatus, region string) *v1.Machine {
	p := load(d, w, owner)
	domain := p.r.Domain(region)
	m := p.owned.NewMachine(domain, domain.Target, p.r.History.Converge)
	// The label is Skein's own name for it. The instance's real label must never
	// reach a tombstone, since its owner may use it again.
	found.Label, found.Adopted, found.Claiming, found.FoundAt = m.Status.Instance.Label, true, true, plan.Stamp(w.Now)
	m.Status.Instance, m.Status.ProviderID = found, fmt.Sprintf("linode://%d", found.ID)
	return m
}
