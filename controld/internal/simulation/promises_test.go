package simulation

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// slack is how far the model may have moved since Linode last answered.
const slack = time.Minute + 5*time.Second

// checks is what the promises are judged by, beside the models themselves.
type checks struct {
	// acknowledged has each owner as the operator's last accepted apply left it, by name.
	acknowledged map[string]v1.Owner
	// These are keyed by machine uid, and record what the log has held.
	known, cleared, released map[string]bool
	hadInstance              map[string]int
	// agents outlive their instances here, by instance id.
	agents map[int]*agent
	// thawedAt is when the cluster was last frozen or resumed, or its leader last paused, which starts every silence over.
	thawedAt time.Time
	// deposed is true once a leader has acted after its time, restarted once an
	// operator has asked for new machines, and troubled once a machine has been struck.
	deposed, restarted, troubled bool
	// reached has the instances that have run a harmful version.
	reached map[int]bool

	// groupsKept counts those that Skein says it left, as a late create was still in them.
	groupsKept int

	creates, looks, callsThisMinute int
	// mostInstances is this minute's peak, since deleting a fleet takes calls too.
	mostInstances int
	calls         map[cloud.Op]int
}

func (c *checks) start() {
	c.known, c.cleared, c.released = map[string]bool{}, map[string]bool{}, map[string]bool{}
	c.hadInstance, c.agents = map[string]int{}, map[int]*agent{}
	c.acknowledged, c.reached, c.calls = map[string]v1.Owner{}, map[int]bool{}, map[cloud.Op]int{}
}

func (w *world) checkCommit(before state.View, changes []state.Change) {
	w.checkSlots(changes)
	for _, acked := range w.checks.acknowledged {
		live := state.OwnerOf(w.view(), v1.RefOf(acked))
		if live == nil || live.GetGeneration() < acked.GetGeneration() {
			w.broken(1, "generation %d was acknowledged, and is lost", acked.GetGeneration())
		}
	}
	for _, c := range changes {
		w.remember(c)
		w.checkResize(c)
		w.checkOutcome(c)
		if cluster, ok := c.New.(*state.Cluster); ok {
			if old, _ := c.Old.(*state.Cluster); old != nil && cluster.Epoch != old.Epoch && w.leader != nil && !w.hasForgottenInstance() && !w.forgotten[anyRun] {
				w.stuck("no instance or run was forgotten, and yet the cluster is frozen: %s", cluster.Frozen)
			}
			w.checks.thawedAt = w.now
		}
		w.checkBlame(before, c)
		if e, ok := c.New.(*v1.Event); ok && e.Reason == "PlacementGroupKept" {
			w.checks.groupsKept++
		}
		m, ok := c.New.(*v1.Machine)
		if !ok {
			continue
		}
		old, _ := c.Old.(*v1.Machine)
		if old == nil {
			w.checks.known[string(m.UID)] = true
			if m.Status.Instance.ID == 0 { // An adopted one is no create.
				w.checkSurge(before, m)
			}
			continue
		}
		w.checks.hadInstance[string(m.UID)] = m.Status.Instance.ID
		if a := w.checks.agents[m.Status.Instance.ID]; a != nil && old.Status.ReadySince == nil && m.Status.ReadySince != nil && w.now.Sub(a.heardAt) > settings.Silence() {
			w.stuck("%s is called Ready, and was last heard %s ago", m.Name, w.now.Sub(a.heardAt))
		}
		if old.Status.Removal == nil && m.Status.Removal != nil {
			w.checkVictim(before, old, m)
			w.checkNeeded(before, m)
			if m.Status.StartedAt == nil { // It harmed nobody, and is tried again.
				delete(w.checks.reached, m.Status.Instance.ID)
			}
		} else if old.Status.Removal != nil && m.Status.Removal == nil {
			w.broken(3, "%s was chosen for removal, and then unchosen", m.Name)
		}
		forced := old.Status.Converge != nil && old.Status.Converge.Force
		if u := m.Status.Update; u != nil && u.DrainFirst && old.Status.Update == nil && !forced {
			w.checkFloor(before, old)
		}
		w.checkUpkeep(before, old, m)
		if r := m.Status.Removal; r != nil {
			w.checks.released[string(m.UID)] = r.Release
			if r.CommittedAt != nil || r.Force && m.Status.Instance.ID == 0 {
				w.checks.cleared[string(m.UID)] = true
			}
			w.checkDrain(old, m)
		}
	}
}

// checkCreate is promise 2, with the rule that intent is committed before any effect.
func (w *world) checkCreate(in *instance) {
	if !w.checks.known[in.uid] {
		w.broken(2, "instance %s was made before its machine was committed", in.Label)
	}
	if i := slices.IndexFunc(w.linode.instances, func(other *instance) bool { return other.uid == in.uid }); i >= 0 {
		w.broken(2, "one machine has the instances %s and %s", w.linode.instances[i].Label, in.Label)
	}
}

func (w *world) checkEnrol(in *instance) {
	if m := state.MachineByUID(w.view(), in.uid); m == nil && !w.checks.cleared[in.uid] {
		w.broken(2, "instance %d enrolled after its machine was gone", in.ID)
	}
}

// checkDrain is half of promise 3: what the log says about a drain is true.
func (w *world) checkDrain(old, m *v1.Machine) {
	drain, was := m.Status.Drain, old.Status.Drain
	in := w.linode.find(m.Status.Instance.ID)
	if m.Status.Removal.CommittedAt != nil && drain.AcknowledgedAt == nil && drain.Waiver == "" {
		w.broken(3, "the delete of %s was committed with no acknowledgement and no waiver", m.Name)
	}
	if in == nil || in.agent == nil || was != nil && was.ID == drain.ID && (was.AcknowledgedAt != nil || was.Waiver != "") {
		return
	}
	a, justified := in.agent, false
	switch policy := m.Spec.Drain.OnTimeout; {
	case drain.AcknowledgedAt != nil:
		justified = a.drained == drain.ID
	case drain.Waiver == "":
		return
	case m.Status.Removal.Force, !a.enrolled, m.Status.Agent == nil && w.forgot(m):
		justified = true
	case policy == v1.OnTimeoutDelete:
		justified = drain.OrderedAt != nil && w.now.Sub(drain.OrderedAt.Time) >= drainTimeout
	case policy == v1.OnTimeoutDeleteIfLost:
		w.checkDead(m, in)
		justified = w.now.Sub(a.heardAt) >= replaceAfter
	}
	if !justified {
		w.broken(3, "%s may be deleted (waiver %q), though its agent is %+v", m.Name, drain.Waiver, *a)
	}
}

// checkQuietened is the start of promise 3: drain steps begin once no new traffic has come for drainDelay.
func (w *world) checkQuietened(in *instance) {
	if w.checks.deposed || w.forgotten[in.uid] || in.agent.drained != "" || in.agent.failed {
		return
	}
	for _, n := range w.nodesOf(in) {
		if n.Mode != cloud.ModeDrain && n.Mode != cloud.ModeReject || w.now.Sub(n.since) < drainDelay {
			w.broken(3, "instance %d starts its drain steps, and its node has been in mode %s for %s", in.ID, n.Mode, w.now.Sub(n.since))
		}
	}
}

// checkDrainedFirst judges a config run that begins.
func (w *world) checkDrainedFirst(in *instance) {
	m := state.MachineByUID(w.view(), in.uid)
	if u := m.Status.Update; u != nil && u.DrainFirst && !in.agent.stopped && !w.forgotten[in.uid] {
		w.broken(3, "instance %d runs its config under drainFirst, and is not drained", in.ID)
	}
}

// checkSecret is part of promise 9: a rolled Secret reaches a machine only with its config run.
func (w *world) checkSecret(in *instance, o agentproto.Orders) {
	if got := secretIn(o); got != in.agent.secret && !w.forgotten[in.uid] {
		w.broken(9, "instance %d is given the secret %q outside its turn", in.ID, got)
	}
}

// checkBlame is part of promise 9: a change is blamed, or rolled back, only for a machine that really failed.
func (w *world) checkBlame(before state.View, c state.Change) {
	var fleet v1.Ref
	switch record := c.New.(type) {
	case v1.Owner:
		if old, _ := c.Old.(v1.Owner); old == nil || rolloutOf(old).Blame != "" || rolloutOf(record).Blame == "" {
			return
		}
		fleet = state.FleetOf(record)
	case *v1.Event:
		if fleet = record.InvolvedObject; !reason.RolledBack.Is(record.Reason) || w.mayStop(before, fleet) {
			return
		}
	default:
		return
	}
	failed := func(m *v1.Machine) bool {
		s, a := &m.Status, w.checks.agents[m.Status.Instance.ID]
		outOfService := s.ReadySince == nil || s.Update != nil
		return a != nil && s.StartedAt != nil && (outOfService && (a.failed || w.forgot(m)) || !lifecycle.InBalancers(m))
	}
	if !slices.ContainsFunc(w.fleet(fleet), failed) {
		w.broken(9, "the change to %s is blamed, and none of its machines has failed\n%s", fleet, w.describe())
	}
}

func rolloutOf(o v1.Owner) *v1.RolloutStatus {
	return cmp.Or(o.OwnerStatus().Rollout, &v1.RolloutStatus{})
}

// mayStop reports whether a rollout has grounds to stop other than a serving machine that has just failed.
func (w *world) mayStop(before state.View, fleet v1.Ref) bool {
	owner := state.OwnerOf(before, fleet)
	r := rolloutOf(owner)
	overdue := !r.ProgressAt.IsZero() && w.now.Sub(r.ProgressAt.Time) >= progressDeadline
	h := state.HistoryOf(before, fleet)
	unprepared := h.Current().Release != nil || !w.registryDownUntil.IsZero() || reason.Has(owner.OwnerStatus().Waiting, reason.AfterFleet)
	return unprepared || r.Blame != "" || r.Stalled || overdue || r.Analysis != nil || owner.OwnerStatus().FailedStarts != nil
}

// checkTouch is promise 4, and the other half of promise 3.
func (w *world) checkTouch(in *instance, call cloud.Call) {
	switch {
	case in.uid == "":
		w.broken(4, "%s of instance %s, which Skein did not create", call.Op, in.Label)
	case call.Op != cloud.OpDelete && call.Op != cloud.OpShutdown:
	case w.checks.released[in.uid] && w.checks.hadInstance[in.uid] == in.ID && !w.forgotten[in.uid]:
		w.broken(4, "delete of instance %s, which was released", in.Label)
	case !w.checks.cleared[in.uid] && (state.MachineByUID(w.view(), in.uid) != nil || in.agent != nil && in.agent.enrolled) && !w.forgotten[in.uid]:
		w.broken(3, "delete of instance %s before the log allowed it", in.Label)
	case call.Op == cloud.OpDelete && !in.deleting && !in.toldToStop && in.Status == "running":
		m := state.MachineByUID(w.view(), in.uid)
		if m == nil || m.Status.Instance.ID != in.ID || w.forgotten[in.uid] || in.agent == nil || in.wasOffline {
			return
		}
		if s := &m.Status; s.StartedAt != nil && !s.Removal.Force && s.Drain.AcknowledgedAt == nil {
			w.broken(3, "delete of instance %s, which was neither drained nor shut down", in.Label)
		}
	}
}

// checkSurge is half of promise 5. A rollout is on if Linode holds an instance
// of another image than the one ordered.
func (w *world) checkSurge(before state.View, m *v1.Machine) {
	owner := state.OwnerOf(w.view(), state.FleetOf(m))
	if owner == nil || owner.RolloutSpec() == nil || m.Ordinal() >= 0 { // Promise 10 bounds a slot.
		return
	}
	held, rolling := map[string]bool{}, false
	for _, other := range w.fleet(v1.RefOf(owner)) {
		held[string(other.UID)] = true
	}
	for _, in := range w.linode.of(manifest{Name: owner.GetName()}) {
		// One that lands after its machine is gone is beyond any budget's reach.
		if w.checks.hadInstance[in.uid] == in.ID && !w.checks.released[in.uid] && (held[in.uid] || !w.forgotten[in.uid]) {
			held[in.uid] = true
			rolling = rolling || in.Image != m.Spec.ProviderSpec.Value.Image && state.MachineByUID(before, in.uid) != nil
		}
	}
	// The autoscaler may have lowered replicas later in the same entry.
	if was := state.OwnerOf(before, v1.RefOf(owner)); v1.AutoscaleOf(was) != nil && *was.SetSpec().Replicas > *owner.SetSpec().Replicas {
		owner = was
	}
	surge, _ := budget(owner)
	if limit := int(*owner.SetSpec().Replicas) + surge; rolling && len(held) > limit {
		w.broken(5, "creating %s makes %d instances, and the budget is %d", m.Name, len(held), limit)
	}
}

// checkFloor is the other half of promise 5.
func (w *world) checkFloor(before state.View, victim *v1.Machine) {
	owner := state.OwnerOf(w.view(), state.FleetOf(victim))
	// The autoscaler may have raised replicas later in the same entry.
	if was := state.OwnerOf(before, v1.RefOf(owner)); v1.AutoscaleOf(was) != nil && *was.SetSpec().Replicas < *owner.SetSpec().Replicas {
		owner = state.CopyOwner(owner)
		owner.SetSpec().Replicas = was.SetSpec().Replicas
	}
	if from, ok := lifecycle.AvailableFrom(victim, owner.SetSpec()); !ok || from.After(w.now) {
		return
	}
	// One that began its turn, and was then chosen for removal in the same entry, was drained for the turn.
	fate := state.Machines.Get(w.view(), victim.Name).Status
	serving, parked, inPlace := 0, 0, fate.Removal == nil || lifecycle.StandIn(victim) || victim.Status.Update == nil && fate.Update != nil && fate.Update.DrainFirst
	for _, m := range w.fleet(v1.RefOf(owner)) {
		s := &m.Status
		leaving := s.Removal != nil || lifecycle.DrainedForUpkeep(m) && !s.Upkeep.Turn.Force || s.Drain != nil || s.Update != nil && s.Update.DrainFirst
		was := state.Machines.Get(before, m.Name)
		begins := was != nil && was.Status.Update == nil && s.Update != nil
		// A forced converge that begins in the same entry does not count against the budget.
		if was != nil && was.Status.Converge != nil && was.Status.Converge.Force && s.Converge == nil {
			leaving = s.Removal != nil
		}
		// What Skein cannot know yet, such as a death a moment ago, is not held against it.
		// What only an earlier leader was told is no excuse.
		if a := w.checks.agents[s.Instance.ID]; a != nil && !leaving && a.toldReady && !a.heardAt.Before(w.leader.since) || w.forgot(m) && s.ReadySince != nil {
			serving++
		} else if m.Spec.Standby || s.ReadySince == nil && lifecycle.WhyNotReplaced(m, &owner.SetSpec().Health) != "" {
			parked++
		} else if inPlace && was != nil && (lifecycle.Unhealthy(m) || lifecycle.Unhealthy(was) || begins && s.Update.CatchUp && a != nil && !a.toldReady) {
			parked++ // Nor does a change in place wait for healing.
		}
	}
	// A swap that leaves as many serving as before need not wait for machines that only an operator can bring back.
	surge, short := budget(owner)
	if surge > 0 {
		short = max(short, parked)
	}
	replicas, standby := int(*owner.SetSpec().Replicas), count(w.fleet(v1.RefOf(owner)), func(m *v1.Machine) bool { return m.Spec.Standby })
	if fate.Removal != nil && reason.Returned.Is(fate.Removal.Reason) && surge > 0 && standby < replicas {
		short = min(short, replicas-1) // A stand-in that alone serves stays.
	}
	if floor := replicas - short; serving < floor {
		w.broken(5, "draining %s leaves %d that serve, and the budget needs %d", victim.Name, serving, floor)
	}
}

// checkVictim is promise 6: a machine goes only for a cause that is real.
func (w *world) checkVictim(before state.View, old, m *v1.Machine) {
	in, cause := w.linode.find(m.Status.Instance.ID), m.Status.Removal.Reason
	if cause == "Deleted" || cause == "Released" {
		return
	}
	if m.Spec.Protected && cause != "Replace" {
		w.broken(6, "%s is protected, and was removed for %s", m.Name, cause)
	}
	switch cause {
	case "InstanceGone":
		if in != nil {
			w.broken(6, "%s was taken for gone, and its instance exists", m.Name)
		}
	case "Unhealthy":
		owner := state.OwnerOf(w.view(), state.FleetOf(m))
		size := func(v state.View) int {
			return len(slices.DeleteFunc(slices.Clone(state.Machines.InFleet(v, state.FleetOf(m))), lifecycle.Ended))
		}
		// A machine that ends later in the step leaves a smaller fleet, which may be what trips the brake.
		braked := lifecycle.ReplacementStopped(owner) && (size(w.view()) >= size(before) || lifecycle.ReplacementStopped(state.OwnerOf(before, state.FleetOf(m))))
		if owner.SetSpec().Health.Action == v1.HealthReport || m.Spec.Standby || braked {
			w.broken(6, "%s was replaced for its health, which is forbidden or stopped", m.Name)
		}
		if in != nil && in.agent != nil {
			w.checkDead(m, in)
		}
	case "FailedStart", "SpillOver":
		if m.Status.StartedAt != nil {
			w.broken(6, "%s has worked, and was removed for %s", m.Name, cause)
		}
	default:
		w.checkFloor(before, old)
	}
}

func (w *world) checkDead(m *v1.Machine, in *instance) {
	switch a := in.agent; {
	case w.now.Sub(w.leader.since) < replaceAfter:
		w.broken(8, "%s was given up on by a leader that had watched for only %s, so the outage before cost a machine", m.Name, w.now.Sub(w.leader.since))
	case w.now.Sub(a.healthyAt) < replaceAfter:
		w.broken(6, "%s was given up on, and was healthy %s ago", m.Name, w.now.Sub(a.healthyAt))
	case a.vouched && lifecycle.Silent(m) && !m.Status.CutOff && m.Status.StartedAt != nil:
		w.broken(6, "%s was given up on while its peers saw it", m.Name)
	case lifecycle.Silent(m) && !m.Status.CutOff && m.Status.StartedAt != nil && w.longUp(in):
		w.broken(6, "%s was given up on while a NodeBalancer found it UP", m.Name)
	case !in.maintenance.IsZero() && w.now.Sub(in.maintenance) > slack:
		w.broken(6, "%s was given up on during Linode's maintenance", m.Name)
	}
}

// checkExplained is promise 7.
func (w *world) checkExplained() {
	explained := func(o v1.Object, waits []v1.Wait) {
		if len(waits) == 0 {
			whole, _ := json.Marshal(o)
			_, status, _ := strings.Cut(string(whole), `"status":`)
			w.broken(7, "%s waits and does not say why: %s", v1.RefOf(o), status)
		}
		for _, wait := range waits {
			if wait.Reason == "" || wait.Message == "" || wait.Until == "" || wait.Since.IsZero() {
				w.broken(7, "%s has the incomplete wait %+v", v1.RefOf(o), wait)
			}
		}
	}
	for _, owner := range state.Fleets(w.view()) {
		if status := owner.OwnerStatus(); !lifecycle.IsTrue(status.Conditions, v1.ConditionReady) {
			explained(owner, status.Waiting)
		}
	}
	for _, m := range w.machines() {
		if m.Status.ReadySince == nil || m.Status.Update != nil || lifecycle.InUpkeep(m) {
			explained(m, m.Status.Waiting)
		}
	}
}

// checkFrozen is the part of promise 8 that a restore relies on.
func (w *world) checkFrozen(job leader.Job) {
	if job.Call.Op.Writes() && state.ClusterOf(w.view()).Frozen != "" {
		w.broken(8, "%s while the cluster is frozen", job.Call.Op)
	}
}
