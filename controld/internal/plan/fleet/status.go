package fleet

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/reason"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (f *fleetPlan) set(kind string, holds bool, reason, message string) {
	f.status.Conditions = explain.SetCondition(f.status.Conditions, f.Now, kind, holds, reason, message)
}

// report writes the status of the owner and its children, if it has changed.
func (f *fleetPlan) report(stored v1.Owner) {
	f.children.sync()
	deleting := f.owner.GetDeletionTimestamp() != nil
	f.status.ObservedGeneration = f.owner.GetGeneration()
	tally(f.status, f.members, f.replicas, f.replicas-f.budget.Unavailable, f.Now, !deleting && f.settled())
	if f.ref.Kind == v1.KindMachinePool && !deleting {
		f.status.Domains = nil
		for _, d := range f.listed() {
			f.status.Domains = append(f.status.Domains, v1.DomainStatus{Name: d.name, Share: int32(d.share), Wanted: int32(d.want), Spill: d.spill})
		}
	}
	if !deleting {
		f.explainLeftovers()
	}
	if f.LinodeErr != nil {
		f.CallFailed("listing the instances", f.LinodeErr)
	}
	if t := f.Throttle; !t.Until.IsZero() && (f.status.Rollout != nil || deleting || t.Calls != "create") {
		f.Trouble(reason.Reason(cloud.RateLimited), "Linode's rate limit holds back "+t.Calls+" calls", "the limit resets at "+explain.Clock(t.Until))
	}
	f.Waits = append(f.Waits, machineWaits(f.members)...)
	slices.SortStableFunc(f.Waits, troubleFirst)
	f.status.Waiting = f.Dated(stored.OwnerStatus().Waiting, f.Now)

	switch {
	case f.stopped == nil && f.status.Rollout == nil:
		f.set(v1.ConditionProgressing, true, "Complete", "")
	case f.stopped == nil:
		f.set(v1.ConditionProgressing, true, "InProgress", "")
	default:
		if was := lifecycle.Condition(f.status.Conditions, v1.ConditionProgressing); was.Reason != f.stopped.Reason {
			f.Warn(f.owner, reason.Reason(f.stopped.Reason), "%s", f.stopped.Message)
		}
		f.set(v1.ConditionProgressing, false, f.stopped.Reason, f.stopped.Message+". It goes on when "+f.stopped.Until)
	}
	if why := f.history.RolledBack; why != "" {
		f.set(v1.ConditionRolledBack, true, v1.ConditionRolledBack, why)
	} else {
		f.set(v1.ConditionRolledBack, false, "NotRolledBack", "")
	}
	if !reflect.DeepEqual(f.status, stored.OwnerStatus()) {
		state.PutObject(f.d, f.owner)
	}
}

// explainLeftovers covers the waits that no other step has a reason to mention.
func (f *fleetPlan) explainLeftovers() {
	if f.status.Rollout == nil {
		return
	}
	if n := count(f.members, func(m *member) bool {
		return m.active() && m.Status.ReadySince != nil && !m.available && lifecycle.InBalancers(m.Machine) && !m.Spec.Standby
	}); n > 0 {
		f.Wait(reason.MinReadySeconds, explain.Count(n, "machine")+" Ready but not yet available", fmt.Sprintf("each has been Ready for %d s", f.spec.MinReadySeconds))
	}
	left := count(f.members, func(m *member) bool { return m.kept() && m.outdated && !f.movable(m) })
	if left == 0 {
		return
	}
	message := explain.Count(left, "machine") + " on an earlier template"
	if f.rolls() {
		f.Trouble(reason.Protected, message+", but protected, in standby or awaiting an agent", "you unprotect, activate or replace them")
		return
	}
	const until = "you run `skein replace` or `skein delete` on each"
	if f.ref.Kind != v1.KindMachineSet {
		f.Wait(reason.OnDelete, message+", and the strategy is OnDelete", until)
		return
	}
	f.Wait(reason.OnDelete, message+", and a MachineSet does not roll", until)
	if f.stopped == nil && !f.hasWork() && len(f.members) == f.replicas {
		f.stopped = &v1.Wait{Reason: "OnDelete", Message: message + ", and a MachineSet does not roll", Until: until}
	}
}

// tally fills in the counts, and the conditions that follow from them.
func tally(s *v1.OwnerStatus, members []*member, replicas, floor int, now time.Time, mayBeReady bool) {
	s.Replicas = int32(len(members))
	s.ReadyReplicas, s.AvailableReplicas, s.UpToDateReplicas, s.DeletingReplicas, s.DriftedReplicas = 0, 0, 0, 0, 0
	for _, m := range members {
		if m.Status.Removal != nil {
			s.DeletingReplicas++
			continue
		}
		if m.Status.ReadySince != nil {
			s.ReadyReplicas++
		}
		if m.available {
			s.AvailableReplicas++
		}
		if m.upToDate() {
			s.UpToDateReplicas++
		}
		if m.Spec.Config != nil {
			if why := lifecycle.Condition(m.Status.Conditions, v1.ConditionConfigInSync).Reason; why == string(reason.Drifted) || why == string(reason.DriftCheckFailed) {
				s.DriftedReplicas++
			}
		}
	}
	want := int32(replicas)
	if mayBeReady && s.Replicas == want && s.AvailableReplicas == want && s.UpToDateReplicas == want {
		s.Conditions = explain.SetCondition(s.Conditions, now, v1.ConditionReady, true, "Ready", "")
	} else {
		s.Conditions = explain.SetCondition(s.Conditions, now, v1.ConditionReady, false, "NotReady",
			fmt.Sprintf("%d wanted: %d exist, %d up to date, %d available, %d being deleted", want, s.Replicas, s.UpToDateReplicas, s.AvailableReplicas, s.DeletingReplicas))
	}
	if int(s.AvailableReplicas) >= floor {
		s.Conditions = explain.SetCondition(s.Conditions, now, v1.ConditionAvailable, true, "Available", "")
	} else {
		s.Conditions = explain.SetCondition(s.Conditions, now, v1.ConditionAvailable, false, "TooFewAvailable", fmt.Sprintf("%d available, %d needed", s.AvailableReplicas, floor))
	}
}

// machineWaits gives one wait for each reason that machines have, in the words of the first.
func machineWaits(members []*member) explain.Waits {
	var summary explain.Waits
	var first []string
	var others []int
	for _, m := range members {
		for _, w := range m.Status.Waiting {
			if i := slices.IndexFunc(summary, func(s v1.Wait) bool { return s.Reason == w.Reason && s.Trouble == w.Trouble }); i >= 0 {
				others[i]++
			} else if w.Reason != string(reason.Frozen) {
				summary, first, others = append(summary, w), append(first, m.Name), append(others, 0)
			}
		}
	}
	for i := range summary {
		who := first[i]
		if others[i] > 0 {
			who += fmt.Sprintf(" and %d more", others[i])
		}
		summary[i].Message = who + ": " + summary[i].Message
	}
	return summary
}

func troubleFirst(a, b v1.Wait) int {
	switch {
	case a.Trouble == b.Trouble:
		return 0
	case a.Trouble:
		return -1
	}
	return 1
}
