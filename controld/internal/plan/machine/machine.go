// Package machine decides one machine's next step, from its create to its
// delete. Which machines exist, and whose turn it is, is the fleet's to say.
package machine

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/health"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/inplace"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/upkeep"
	"github.com/skein-fleet/skein/controld/internal/plan/machine/discovery"
	"github.com/skein-fleet/skein/controld/internal/plan/machine/drain"
	"github.com/skein-fleet/skein/controld/internal/plan/machine/instance"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/balancer"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/placement"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/slot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// attachments are all that goes with a machine, in the order of their attaching.
var attachments = []plan.Attachment{placement.Seat, slot.Holding, discovery.Membership, balancer.Nodes}

// Planner plans machines, by uid.
func Planner() plan.Planner {
	return plan.Planner{
		Kind: plan.OfMachine,
		Plan: func(d *state.Draft, w *plan.World, uid string) plan.Next {
			stored := state.MachineByUID(d, uid)
			if stored == nil {
				return plan.Next{}
			}
			return write(d, stored, Plan(d, w, stored))
		},
		Fleet: func(r state.Reader, uid string) v1.Ref { return state.FleetOf(state.MachineByUID(r, uid)) },
	}
}

func write(d *state.Draft, stored *v1.Machine, p *plan.Step) plan.Next {
	p.Emit(d, p.Now)
	if p.Recovered {
		p.Seen.Trouble = plan.Trouble{}
	}
	if p.Tombstone != nil {
		state.Tombstones.Put(d, p.Tombstone)
	} else if p.Removed { // It was released, and may yet be listed with the cluster's tag.
		state.Strays.Put(d, &state.Stray{Key: state.StrayKey(cmp.Or(p.M.Status.Instance.ID, p.Seen.Foreign)), At: p.Now})
	}
	if p.Removed {
		state.Machines.Delete(d, stored.Name)
		return plan.Next{}
	}
	if m := state.Fit(d, p.M); !reflect.DeepEqual(&m.Status, &stored.Status) {
		state.Machines.Put(d, m)
	}
	return p.Next
}

// Plan takes one machine as far through its life as the world allows.
func Plan(r state.Reader, w *plan.World, stored *v1.Machine) *plan.Step {
	p := plan.NewStep(r, w, stored)
	instance.Observe(p)
	upkeep.Observe(p)
	observeAgent(p)
	observeConfig(p)
	observeApp(p)
	observeFiles(p)
	slot.Observe(p)
	discovery.Observe(p)
	switch removal := p.M.Status.Removal; {
	case p.Cluster.Frozen != "":
		observeReady(p)
		instance.ConfirmAbsence(p)
		if p.M.Status.ReadySince == nil || p.M.Status.Update != nil || lifecycle.InUpkeep(p.M) {
			p.Frozen(p.Cluster.Frozen)
		}
		health.Explain(p)
	case removal == nil:
		// Provision may choose it for removal, and serve would then end that drain.
		if instance.Provision(p, attachments); p.M.Status.Removal == nil {
			serve(p)
		}
	case removal.Release:
		instance.Release(p)
	default:
		observeReady(p)
		remove(p)
	}
	observeChecks(p)
	explainFailedCall(p)
	explainOrders(p)
	p.M.Status.Phase = lifecycle.Phase(p.M)
	p.M.Status.Waiting = w.Date(stored, p.Waits, stored.Status.Waiting, p.Cluster.Frozen != "")
	return p
}

// explainFailedCall tells of one only while it matters. A call whose answer was
// lost may have had its effect, and is then never made again.
func explainFailedCall(p *plan.Step) {
	switch {
	case p.Seen.Err == nil:
	case p.WantsCall || p.Seen.Busy || len(p.Awaits) > 0 || p.M.Status.Instance.ID == 0 || lifecycle.DrainedForUpkeep(p.M):
		p.CallFailed(p.Seen.Doing, p.Seen.Err)
	default:
		p.Recovered = true
	}
}

// serve keeps a machine that is staying in the service that its spec asks for.
func serve(p *plan.Step) {
	s := &p.M.Status
	inplace.RecordRun(p)
	// A forced reboot drains nothing, but ends no drain either.
	forUpkeep := lifecycle.DrainedForUpkeep(p.M) && (!s.Upkeep.Turn.Force || s.Drain != nil)
	if forUpkeep || lifecycle.StaysDrained(p.M) {
		if s.Drain == nil {
			s.Drain, s.ResumeID = &v1.DrainStatus{ID: "drain-" + names.Suffix(p.Rand)}, ""
		}
		observeReady(p)
		if drain.Advance(p, attachments) && p.M.Spec.Standby {
			p.Wait(reason.Standby, "the machine is drained and in standby", "you run `skein activate "+v1.RefOf(p.M).String()+"`, or delete it")
		}
	} else {
		drain.Resume(p)
		observeReady(p)
		for _, a := range attachments {
			if a.Attach != nil {
				a.Attach(p)
			}
		}
	}
	for _, kind := range fleet.Turns {
		if kind.Advance != nil {
			kind.Advance(p)
		}
	}
	explainOldAgent(p)
	explainFetch(p)
	explainStart(p)
	health.Explain(p)
}

// remove runs the delete sequence.
func remove(p *plan.Step) {
	s := &p.M.Status
	if s.Instance.ID == 0 {
		instance.Abandon(p)
		return
	}
	if s.Drain == nil { // A record of format 1 may lack it.
		s.Drain = lifecycle.LastDrain(p.M)
	}
	if s.Removal.CommittedAt == nil {
		if !clearedForDelete(p) {
			return
		}
		s.Removal = new(*s.Removal)
		s.Removal.CommittedAt = plan.Stamp(p.Now)
	}
	instance.Delete(p)
}

// clearedForDelete reports whether all that must come before a delete has.
func clearedForDelete(p *plan.Step) bool {
	s := &p.M.Status
	instance.ConfirmAbsence(p)
	if s.Instance.Untagged && !s.Instance.Gone && !s.Removal.Force {
		instance.ExplainUntagged(p)
		return false
	}
	if !drain.Advance(p, attachments) {
		return false
	}
	for _, a := range slices.Backward(attachments) {
		if a.Release != nil && !a.Release(p) {
			return false
		}
	}
	return s.Removal.Force || !drain.Hooked(p, v1.PreTerminateHookPrefix, reason.PreTerminateHook)
}
