package simulation

import (
	"cmp"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// countCall ends a run whose calls repeat without end.
func (w *world) countCall(call cloud.Call) {
	c := &w.checks
	c.calls[call.Op]++
	c.mostInstances = max(c.mostInstances, len(w.linode.instances))
	if c.callsThisMinute++; c.callsThisMinute > 200+25*c.mostInstances {
		w.stuck("%d calls in one minute, the last a %s", c.callsThisMinute, call.Op)
	}
}

// checkNeeded refuses a removal that brings the fleet no nearer to its manifest.
func (w *world) checkNeeded(before state.View, m *v1.Machine) {
	ref, in := state.FleetOf(m), w.linode.find(m.Status.Instance.ID)
	owner, needless := state.OwnerOf(w.view(), ref), false
	active := func(r state.Reader) int {
		return len(slices.DeleteFunc(state.Machines.InFleet(r, ref), func(m *v1.Machine) bool { return !lifecycle.Active(m) }))
	}
	switch reason.Reason(m.Status.Removal.Reason) {
	case reason.Rollout:
		spec := state.HistoryOf(w.view(), ref).Current().Template.Spec
		want := spec.ProviderSpec.Value
		same := in != nil && in.Image == want.Image && lifecycle.Provider(m).Type == want.Type && in.Region == cmp.Or(spec.FailureDomain, in.Region) && (in.group != 0) == *want.AntiAffinity
		needless = same && !m.Status.Withheld && !w.checks.restarted && !w.forgot(m)
	case reason.ScaleDown:
		// Only a pool, whose regions may be out of balance, can need to shrink at its size.
		needless = ref.Kind != v1.KindMachinePool && active(before) <= int(*owner.SetSpec().Replicas)
		if m.Ordinal() >= 0 {
			needless = m.Ordinal() < int(*owner.SetSpec().Replicas)
		}
	case reason.Rebalance, reason.SpillOver:
		needless = ref.Kind != v1.KindMachinePool
	case reason.Returned:
		needless = !lifecycle.StandIn(m)
	default:
	}
	// One that is made and dropped in one entry never reaches Linode.
	if needless && state.MachineByUID(before, string(m.UID)) != nil {
		w.stuck("%s is removed for %s, and needlessly", m.Name, m.Status.Removal.Reason)
	}
}

// checkStatus compares what Skein says with what the agents have told this leader.
func (w *world) checkStatus() {
	if w.checks.looks++; w.checks.looks%10 == 0 {
		w.checkOwned()
	}
	for _, owner := range state.Fleets(w.view()) {
		var all, ready, deleting int32
		status, whole := owner.OwnerStatus(), true
		for _, m := range w.fleet(v1.RefOf(owner)) {
			s := &m.Status
			if all++; s.Removal != nil {
				deleting++
			} else if s.ReadySince != nil {
				ready++
			}
			whole = whole && s.ReadySince != nil && s.Update == nil && s.Removal == nil
			w.checkMachineStatus(m)
			if (s.Removal != nil) != (m.DeletionTimestamp != nil) {
				w.stuck("%s has the removal %v and the deletionTimestamp %v", m.Name, s.Removal, m.DeletionTimestamp)
			}
		}
		if status.Replicas != all || status.ReadyReplicas != ready || status.DeletingReplicas != deleting || status.AvailableReplicas > ready {
			w.stuck("%s has %d machines, %d ready and %d deleting, and says %+v", v1.RefOf(owner), all, ready, deleting, *status)
		}
		if lifecycle.IsTrue(status.Conditions, v1.ConditionReady) && (!whole || all != *owner.SetSpec().Replicas) {
			w.stuck("%s says that it is Ready\n%s", v1.RefOf(owner), w.describe())
		}
	}
}

// checkOwned compares the sets and deployments below the fleets with the machines that they hold.
func (w *world) checkOwned() {
	machines := w.machines()
	var owners []v1.Owner
	for _, set := range state.Sets.List(w.view()) {
		owners = append(owners, set)
	}
	for _, deployment := range state.Deployments.List(w.view()) {
		owners = append(owners, deployment)
	}
	inSets := 0
	for _, o := range owners {
		ref, held, active := v1.RefOf(o), int32(0), int32(0)
		for _, m := range machines {
			if m.Labels[names.OwnerLabel(ref.Kind)] != ref.Name {
				continue
			}
			if held++; lifecycle.Active(m) {
				active++
			}
			if len(o.GetOwnerReferences()) > 0 && ref.Kind == v1.KindMachineSet && o.SetSpec().Template.Spec.ProviderSpec.Value.Image != lifecycle.Provider(m).Image {
				w.stuck("%s holds %s, of another image", ref, m.Name)
			}
		}
		status := o.OwnerStatus()
		if ref.Kind == v1.KindMachineSet {
			inSets += int(held)
		}
		if status.Replicas != held || status.ObservedGeneration != o.GetGeneration() || len(o.GetOwnerReferences()) > 0 && ref.Kind == v1.KindMachineSet && *o.SetSpec().Replicas != active {
			w.stuck("%s holds %d machines, %d of them active, and says %+v", ref, held, active, *status)
		}
	}
	if inSets != len(machines) {
		w.stuck("the sets hold %d of %d machines", inSets, len(machines))
	}
}

func (w *world) checkMachineStatus(m *v1.Machine) {
	s, a := &m.Status, w.checks.agents[m.Status.Instance.ID]
	if a == nil || s.StartedAt == nil || s.Removal != nil || s.Instance.Gone || w.forgot(m) {
		return
	}
	unheard, told := w.now.Sub(plan.Latest(a.heardAt, w.leader.since, w.checks.thawedAt)), a.heardAt.After(w.leader.since)
	switch ready := s.ReadySince != nil; {
	case unheard > settings.Silence()+heartbeat/5 && (ready || !lifecycle.Silent(m)):
		w.stuck("%s has not been heard for %s, and is not called silent", m.Name, unheard)
	case !told || w.now.Sub(a.heardAt) >= settings.Silence():
	case lifecycle.Silent(m):
		w.stuck("%s was heard %s ago, and is called silent", m.Name, unheard)
	case ready && !a.toldReady, !ready && a.toldReady && s.Drain == nil && s.ResumeID == "":
		w.stuck("%s said ready=%t, and its status says %t", m.Name, a.toldReady, ready)
	}
}

// checkQuiet watches a settled cluster, which must write nothing, and only glance at Linode.
func (w *world) checkQuiet() {
	const minutes = 3
	w.run(2 * time.Minute)
	watch := w.watch
	w.watch = func(c state.Change) {
		if _, ok := c.Record().(v1.Object); ok && c.Table != v1.KindNotifier { // Word of a trouble's end may come late.
			w.stuck("a settled cluster writes %+v", c.Record())
		}
	}
	clear(w.checks.calls)
	w.run(minutes * time.Minute)
	w.watch = watch
	allowed := map[cloud.Op]int{cloud.OpList: 1 + len(w.linode.instances)/pageSize, cloud.OpMaintenance: 1, cloud.OpListNodes: 6}
	for op, n := range w.checks.calls {
		if n > (minutes+1)*allowed[op] {
			w.stuck("a settled cluster made %d %s calls in %d minutes", n, op, minutes)
		}
	}
}
