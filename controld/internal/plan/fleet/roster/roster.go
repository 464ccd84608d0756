// Package roster sorts a fleet's machines by what they are to its current
// revision. Every decision about a fleet reads a Roster and returns a Decision.
package roster

import (
	"cmp"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/secretkeys"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Roster is a top-level owner with its machines, at one moment. Only the fleet's
// planner changes it, between decisions.
type Roster struct {
	*plan.World
	Ref     v1.Ref
	Owner   v1.Owner
	Spec    *v1.MachineSetSpec
	Status  *v1.OwnerStatus
	History *state.History

	Replicas int
	// Spare is how many of the replicas the autoscaler keeps only for their paid hours.
	Spare    int
	Budget   Budget
	Strategy v1.Strategy
	Domains  []*Domain
	Members  Members

	// Level is the cluster's. What a lower one cannot store is not decided.
	Level int
	// Slotted fleets keep their members from the highest slot down.
	Slotted bool
	// Room is how many more machines this pass may write.
	Room int
	// Assumed takes every record at its word, with no agent to confirm it. It is for projections.
	Assumed bool
	// Hurried is for the later passes of a projection, in which every machine may take its turn at once.
	Hurried bool
	// Pending is what will make another member available.
	Pending plan.Next

	works *bool // ChangeWorks, until a member changes
}

// Domain is a pool's region, or the whole of any other fleet.
type Domain struct {
	Name string
	// Listed is false for a region that a pool has dropped.
	Listed bool
	// Changed is true if its target is other than what last completed there.
	Changed bool
	Target  revision.Target
	Members Members
	// Share is what its weight gives it, and Want what it should hold after spill-over.
	Share, Want int
	Spill       *v1.Spill
	// Vacant are the slots in it that can take a machine now.
	Vacant []*v1.Slot

	// templateOnTrial is true if the fleet's template has never completed, and some machine has it or will get it.
	templateOnTrial bool
}

// New sorts an owner's machines.
func New(w *plan.World, owner v1.Owner, h *state.History, machines []*v1.Machine) *Roster {
	r := &Roster{
		World: w, Ref: v1.RefOf(owner), Owner: owner, Spec: owner.SetSpec(), Status: owner.OwnerStatus(), History: h,
		Replicas: int(*owner.SetSpec().Replicas), Spare: Spare(owner), Budget: BudgetOf(owner), Strategy: v1.Strategy{Type: v1.StrategyOnDelete},
		Members: make(Members, 0, len(machines)),
	}
	if rollout := owner.RolloutSpec(); rollout != nil {
		r.Strategy = rollout.Strategy
	}
	for _, name := range DomainsOf(owner) {
		d := r.Domain(name)
		d.Listed, d.Spill = true, r.Stored(d).Spill
	}
	if r.Slotted = v1.SlotsOf(owner) != nil; r.Slotted {
		machines = slices.SortedStableFunc(slices.Values(machines), func(a, b *v1.Machine) int { return b.Ordinal() - a.Ordinal() })
	}
	if len(r.Domains) == 1 {
		r.Domains[0].Members = make(Members, 0, len(machines))
	}
	members := make([]Member, len(machines))
	for i, m := range machines {
		r.Add(&members[i], m)
	}
	onTrial := !h.Current().Completed && r.Members.Any(func(m *Member) bool {
		return m.Counted() && !m.Spec.Standby && (!m.NeedsNewInstance || m.RolloutReplaces)
	})
	for _, d := range r.Domains {
		d.templateOnTrial = onTrial
	}
	return r
}

// DomainsOf lists a pool's regions. Any other owner has one domain, with no name.
func DomainsOf(owner v1.Owner) []string {
	if pool, ok := owner.(*v1.MachinePool); ok {
		return pool.Spec.FailureDomains
	}
	return []string{""}
}

// Domain returns the domain that holds a region's machines.
func (r *Roster) Domain(region string) *Domain {
	if r.Ref.Kind != v1.KindMachinePool {
		region = ""
	}
	if i := slices.IndexFunc(r.Domains, func(d *Domain) bool { return d.Name == region }); i >= 0 {
		return r.Domains[i]
	}
	d := &Domain{Name: region, Target: revision.In(r.History.Current(), region)}
	if d.Changed = !r.Proven(); d.Changed && r.History.Converged == r.History.Converge {
		if good := revision.LastGood(r.History); good != nil {
			was := revision.In(good, region).Hashes
			d.Changed = was.Instance != d.Target.Hashes.Instance || was.InPlace != d.Target.Hashes.InPlace
		}
	}
	r.Domains = append(r.Domains, d)
	return d
}

// Listed returns the domains that the owner names.
func (r *Roster) Listed() []*Domain {
	return each.Where(r.Domains, func(d *Domain) bool { return d.Listed })
}

// Stored returns a domain's status from the last pass.
func (r *Roster) Stored(d *Domain) v1.DomainStatus {
	status, _ := each.Find(r.Status.Domains, func(s v1.DomainStatus) bool { return s.Name == d.Name })
	return status
}

// Add makes a machine a member.
func (r *Roster) Add(m *Member, machine *v1.Machine) {
	m.Domain = r.Domain(machine.Spec.FailureDomain)
	m.Domain.Members, r.Members = append(m.Domain.Members, m), append(r.Members, m)
	r.Set(m, machine)
}

// Set gives a member a new record.
func (r *Roster) Set(m *Member, machine *v1.Machine) {
	m.Machine, m.StandIn, m.Available = machine, lifecycle.StandIn(machine), r.available(machine)
	m.learn()
	r.works = nil
	have, want := &m.Status.Revision, &m.Domain.Target.Hashes
	m.NeedsNewInstance = have.Instance != want.Instance
	m.RolloutReplaces = m.NeedsNewInstance && r.Rolls() && !m.Pinned()
	// A machine that keeps its earlier template still gets `converge` and rolled Secrets.
	keeps := m.NeedsNewInstance && !m.RolloutReplaces && (m.Spec.Converges() || len(secretkeys.Files(&m.Spec.TemplateSpec)) > 0)
	m.NeedsUpdate = (!m.NeedsNewInstance || keeps) && revision.RunsAgain(r.History, have.Converge) || !m.NeedsNewInstance && have.InPlace != want.InPlace
	m.RanOnOldTemplate = keeps && !m.NeedsUpdate && have.Converge > r.History.Converged && r.History.Converge > r.History.Converged
	m.ScaledIn = r.Status.Autoscale != nil && slices.Contains(r.Status.Autoscale.Leaving, machine.Name)
	m.TooOld = m.NeedsUpdate && !m.NeedsNewInstance && len(orders.Ignored(&m.Domain.Target.Template.Spec, r.SeenOf(machine).Report)) > 0
}

// available wants word from after minReadySeconds, since silence is noticed late.
func (r *Roster) available(m *v1.Machine) bool {
	from, serves := lifecycle.AvailableFrom(m, r.Spec)
	if !serves || !r.Pending.Passed(r.Now, from) {
		return false
	}
	if r.Spec.MinReadySeconds == 0 || from.Before(r.TermStart) {
		return true
	}
	lacking := r.Unconfirmed(m, from)
	r.Pending.Awaits = append(r.Pending.Awaits, lacking...)
	return len(lacking) == 0
}

// Rolls reports whether outdated machines are replaced without being asked.
func (r *Roster) Rolls() bool { return r.Strategy.Type == v1.StrategyRollingUpdate }

// Proven reports whether the current revision, and the last order to converge, have completed.
func (r *Roster) Proven() bool {
	return r.History.Current().Completed && r.History.Converged == r.History.Converge
}

// ChangeWorks reports whether some machine is available on the current revision.
func (r *Roster) ChangeWorks() bool {
	if r.works == nil {
		r.works = new(r.Members.Any((*Member).AvailableAndCurrent))
	}
	return *r.works
}

// StartsElsewhere reports whether another open region shows that what a new machine runs can start.
func (r *Roster) StartsElsewhere(failed *Member) bool {
	d := failed.Domain
	untried := d.Changed && !failed.NeedsNewInstance && failed.Status.Revision.InPlace == d.Target.Hashes.InPlace
	return r.Members.Any(func(m *Member) bool {
		other := m.Domain
		return other != d && other.Listed && other.Spill == nil && m.Counted() && m.Started() && (!untried || m.HasTemplate() && other.Changed)
	})
}

// StandInDomain returns where a stand-in for a domain's machines can start.
func (r *Roster) StandInDomain(d *Domain) *Domain {
	if d.Spill == nil || !d.Spill.FailedStarts {
		return d
	}
	open, _ := each.Find(r.Listed(), func(other *Domain) bool { return other.Spill == nil })
	return cmp.Or(open, d)
}

// Settled reports whether the fleet is all that its owner asks for.
func (r *Roster) Settled() bool {
	return len(r.Members) == r.Replicas && !r.Members.Any(func(m *Member) bool { return !m.Settled() }) &&
		!slices.ContainsFunc(r.Domains, func(d *Domain) bool { return len(d.Members) != d.Want })
}

// Soaking reports whether the first machine to take the change has yet to show that it works.
func (r *Roster) Soaking() bool {
	s := r.Status.Rollout
	return s != nil && s.Soak != nil && !s.Soak.Passed
}

// NeedsOperator reports whether a machine is out of service, and will stay so without an operator.
func (r *Roster) NeedsOperator(m *Member) bool {
	return m.Active() && (m.Spec.Standby || lifecycle.Unhealthy(m.Machine) && lifecycle.WhyNotReplaced(m.Machine, &r.Spec.Health) != "")
}

// Decision is what is to be done about a fleet, and why the rest waits.
type Decision struct {
	plan.Notes
	Edits []Edit
}

// Edit replaces a member's record.
type Edit struct {
	Member *Member
	To     *v1.Machine
}

// HasRoom reports whether the pass may write another machine, and otherwise asks for another pass.
func (d *Decision) HasRoom(r *Roster) bool {
	if len(d.Edits) >= r.Room {
		d.WakeBy(r.Now)
		return false
	}
	return true
}

// Put replaces a member's record.
func (d *Decision) Put(m *Member, to *v1.Machine) { d.Edits = append(d.Edits, Edit{m, to}) }

// Remove chooses a member for removal.
func (d *Decision) Remove(r *Roster, m *Member, cause reason.Reason, why string) {
	d.Put(m, lifecycle.MarkForRemoval(m.Machine, v1.Removal{Reason: string(cause)}, r.Now))
	d.Note(m, cause, "chosen for removal: %s", why)
}
