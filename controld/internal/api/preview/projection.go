package preview

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Projection is where a fleet is headed.
type Projection struct {
	v1.OwnerPlan
	// Machines and Slots are those that it ends with.
	Machines []*v1.Machine
	Slots    []*v1.Slot
}

// Project runs the fleet's planner to the end on a fork of d, in a world where every machine
// starts and drains at once and every pause is resumed. It lifts the surge
// limit to get there in a few passes: that changes the order, not the result.
func Project(d *state.Draft, settings plan.Settings, ref v1.Ref, now time.Time) Projection {
	d = d.Fork()
	owner := state.CopyOwner(state.OwnerOf(d, ref))
	ceiling := int(*owner.SetSpec().Replicas) + roster.BudgetOf(owner).Surge
	needsStandIn := roster.BudgetOf(owner).Unavailable == 0 && cmp.Or(owner.SetSpec().Template.Spec.Config, &v1.Config{}).DrainFirst
	removeHolds(d, owner)
	settings.MaxMachines = math.MaxInt
	w := &plan.World{Settings: settings, Now: now, TermStart: now, Rand: rand.New(rand.NewPCG(d.Version(), 0))}

	before := map[string]*v1.Machine{}
	for _, m := range state.Machines.InFleet(d, ref) {
		before[m.Name] = m
	}
	p := Projection{OwnerPlan: v1.OwnerPlan{Ref: ref, Before: len(before), Peak: len(before)}}
	reasons := map[string]string{}
	// The limit is far above any real course. It keeps a planner's bug from hanging the server.
	for version, passes := uint64(0), 100+8*(len(before)+ceiling); version != d.Version() && passes > 0; passes-- {
		version = d.Version()
		stored := state.OwnerOf(d, ref)
		if stored == nil {
			break
		}
		fleet.Assume(d, w, stored)
		p.Machines = state.Machines.InFleet(d, ref)
		p.Peak = max(p.Peak, min(ceiling, len(p.Machines)))
		for _, m := range p.Machines {
			if r := m.Status.Removal; r != nil {
				reasons[m.Name] = r.Reason
				state.Machines.Delete(d, m.Name)
			} else if settled := asIfDone(m, now); settled != m {
				state.Machines.Put(d, settled)
			}
		}
		for _, g := range state.Groups.InFleet(d, ref) {
			if g.Deleting {
				state.Groups.Delete(d, g.Name)
			}
		}
	}
	p.After, p.Slots = len(p.Machines), state.SlotsNamed(d, ref.Name)
	if p.classify(before, reasons); needsStandIn && len(p.InPlace) > 0 {
		p.Peak = max(p.Peak, p.After+1)
	}
	return p
}

func removeHolds(d *state.Draft, owner v1.Owner) {
	owner.SetSpec().MinReadySeconds = 0
	owner.OwnerStatus().Rollout, owner.OwnerStatus().FailedStarts = nil, nil
	if spec := owner.RolloutSpec(); spec != nil {
		spec.Paused, spec.Strategy.Canary, spec.Strategy.AutoRollback = nil, 0, false
		if all := new(intstr.FromInt32(max(1, *spec.Replicas))); spec.Slots == nil {
			spec.Strategy.RollingUpdate.MaxSurge = all
		} else {
			spec.Strategy.RollingUpdate.MaxUnavailable = all
		}
	}
	state.PutObject(d, owner)
	if cluster := new(*state.ClusterOf(d)); cluster.Frozen != "" {
		cluster.Frozen = ""
		state.Clusters.Put(d, cluster)
	}
}

// asIfDone returns m with all that it is waiting for done, or m itself if there is nothing.
func asIfDone(m *v1.Machine, now time.Time) *v1.Machine {
	s := m.Status
	if s.Failure != nil || s.Instance.Gone || s.ReadySince != nil && s.Update == nil && s.Upkeep.Turn == nil && lifecycle.InBalancers(m) && !lifecycle.InOldBalancer(m) {
		return m
	}
	if s.StartedAt == nil {
		s.StartedAt = plan.Stamp(now)
	}
	s.Upkeep.Turn = nil
	s.ReadySince, s.Update, s.Conditions = plan.Stamp(now), nil, nil
	if s.Instance.ID == 0 {
		s.Instance.ID = math.MaxInt
	}
	s.Nodes = each.Map(lifecycle.Provider(m).NodeBalancers, func(nb v1.NodeBalancer) v1.NodeStatus { return v1.NodeStatus{NodeBalancer: nb, Mode: cloud.ModeAccept} })
	m = new(*m)
	m.Status = s
	return m
}

// classify pairs removals with creates. Machines already on their way out are
// not this change's doing.
func (p *Projection) classify(before map[string]*v1.Machine, reasons map[string]string) {
	for _, m := range p.Machines {
		if old := before[m.Name]; old == nil {
			p.Create++
		} else if orders.Revision(old) != orders.Revision(m) {
			p.InPlace = append(p.InPlace, m.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(reasons)) {
		switch old := before[name]; {
		case old == nil || old.Status.Removal != nil || lifecycle.StandIn(old):
		case reasons[name] != string(reason.ScaleDown) && p.Create > 0:
			p.Create--
			p.Replace = append(p.Replace, name)
		default:
			p.Delete = append(p.Delete, name)
		}
	}
}
