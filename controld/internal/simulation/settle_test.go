package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// settle does what an operator is told to do, and nothing that hides a leak.
func (w *world) settle(fleets ...*manifest) {
	l := &w.linode
	l.downUntil, w.downUntil = time.Time{}, time.Time{}
	if w.registryDownUntil.After(w.now) {
		w.registryDownUntil = w.now
	}
	clear(l.full)
	clear(l.barren)
	w.elect()
	clear(w.checks.acknowledged)
	w.scopedShare = 0
	quietFrom := w.now.Add(lateness + settings.Inventory)
	for range 60 + 3*len(w.machines()) {
		for _, in := range l.instances {
			w.mend(in)
		}
		w.followServerAdvice()
		for _, m := range fleets {
			if len(m.After) > 0 && fleets[0].Replicas == 0 && w.awaitsRelease(fleets[0].ref()) {
				m.After = nil // That fleet has no machine for its release command.
				w.apply(*m)
			}
			w.followAdvice(*m)
		}
		if w.run(30 * time.Second); w.now.After(quietFrom) && w.mismatches(fleets) == "" {
			return
		}
	}
	w.broken(2, "long after the last fault, %s\n%s", w.mismatches(fleets), w.describe())
}

func (w *world) awaitsRelease(fleet v1.Ref) bool {
	return state.OwnerOf(w.view(), fleet) != nil && state.HistoryOf(w.view(), fleet).Current().Release != nil
}

func (w *world) mismatches(fleets []*manifest) (first string) {
	for _, m := range fleets {
		first = cmp.Or(first, w.mismatch(*m))
	}
	return cmp.Or(first, w.serverMismatch())
}

func (w *world) followAdvice(m manifest) {
	if state.ClusterOf(w.view()).Frozen != "" {
		w.freeze("")
	}
	owner := state.OwnerOf(w.view(), m.ref())
	if acked := w.checks.acknowledged[m.Name]; owner == nil || acked == nil || acked.GetGeneration() != owner.GetGeneration() {
		w.apply(m)
	}
	if owner == nil {
		return
	}
	// Without surge, a region whose machines did not start is tried again only on request.
	spilled := slices.ContainsFunc(owner.OwnerStatus().Waiting, func(wait v1.Wait) bool {
		return wait.Reason == "SpilledOver" && strings.HasPrefix(wait.Until, "you run")
	})
	if c := owner.OwnerStatus().Conditions; spilled || lifecycle.IsTrue(c, v1.ConditionPaused) || !lifecycle.IsTrue(c, v1.ConditionProgressing) {
		w.act(m.ref(), v1.ActionResume)
	}
	w.followSlotAdvice(m)
	for _, machine := range w.fleet(m.ref()) {
		ref, in := v1.RefOf(machine), w.linode.find(machine.Status.Instance.ID)
		_, hooked := machine.Annotations[hook]
		switch {
		case machine.Spec.Protected || machine.Spec.Standby || hooked:
			w.edit(ref, "free", func(m *v1.Machine) {
				m.Spec.Protected, m.Spec.Standby = false, false
				delete(m.Annotations, hook)
			})
		case machine.Status.Instance.Untagged:
			w.act(ref, v1.ActionRelease)
		case in != nil && machine.Status.Removal != nil && machine.Status.Agent != nil && machine.Status.Agent.Key != strconv.Itoa(in.ID) && m.OnTimeout == v1.OnTimeoutHold:
			w.delete(ref, true) // A late create landed after its twin had enrolled and been deleted by hand.
		case machine.Status.Removal == nil && slices.ContainsFunc(machine.Status.Waiting, func(wait v1.Wait) bool { return wait.Reason == "LabelTaken" }) && w.forgot(machine):
			w.delete(ref, false) // Its instance was made and released after the backup.
		case in != nil && in.agent != nil && (w.suffers(in.agent, cuts) || in.agent.lockedOut):
			w.delete(ref, true)
		case in == nil || machine.Status.Removal != nil:
		case m.Kind == v1.KindMachineSet && (in.Image != m.Image || in.Region != m.Domains[0] || (in.group != 0) != m.Spread) && !machine.Status.Replace && !lifecycle.StandIn(machine):
			w.act(ref, v1.ActionReplace)
		case w.forgot(machine) && in.agent != nil && (in.agent.stopped && machine.Status.Drain == nil && machine.Status.ResumeID == "" || !in.agent.enrolled):
			w.delete(ref, true) // It was drained, or made again, after the backup.
		}
	}
	for _, in := range w.linode.ours() {
		if machine := state.MachineByUID(w.view(), in.uid); w.forgotten[in.uid] && (machine == nil || machine.Status.Instance.ID != 0 && machine.Status.Instance.ID != in.ID) {
			w.logf("operator: delete the stray %d", in.ID)
			w.linode.destroy(in)
			w.strayGoneAt = w.now
		}
	}
}

// mismatch says how Linode differs from the manifest, or is empty.
func (w *world) mismatch(m manifest) string {
	owner, instances := state.OwnerOf(w.view(), m.ref()), w.linode.of(m)
	if owner == nil || !lifecycle.IsTrue(owner.OwnerStatus().Conditions, v1.ConditionReady) {
		return m.Name + " is not Ready"
	}
	if len(instances) != int(m.Replicas) {
		return fmt.Sprintf("Linode holds %d instances for %d replicas", len(instances), m.Replicas)
	}
	perRegion := map[string]int{}
	for _, in := range instances {
		perRegion[in.Region]++
		if why := w.differs(in, m); why != "" {
			return fmt.Sprintf("instance %d %s", in.ID, why)
		}
	}
	for _, n := range w.linode.nodes {
		if state.Tombstones.Get(w.view(), n.Label) != nil && !w.forgotten[n.uid] {
			return fmt.Sprintf("node %v is left over", n.Node)
		}
	}
	total := len(m.Domains) - 1 + int(max(1, m.Weight))
	for i, region := range m.Domains {
		share := len(instances)
		if i == 0 {
			share *= int(max(1, m.Weight))
		}
		if n := perRegion[region]; m.Kind == v1.KindMachinePool && m.Slots == "" && (n < share/total || n > (share+total-1)/total) {
			return fmt.Sprintf("the spread is %v", perRegion)
		}
	}
	return w.slotMismatch(m)
}

func (w *world) differs(in *instance, m manifest) string {
	a, nodes := in.agent, w.nodesOf(in)
	own := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n.balancer != int(m.Balancer) })
	if m.Bundle == "" {
		m.Secret = ""
	}
	switch {
	case in.Image != m.Image || !w.listens(in):
		return "does not serve image " + m.Image
	case a.bundle != m.Bundle || a.secret != m.Secret || a.check != m.Check:
		return fmt.Sprintf("has the bundle %q, the secret %q and the check %q", a.bundle, a.secret, a.check)
	case a.app != m.App || m.App != "" && a.appSecret != m.Secret:
		return fmt.Sprintf("runs the application %q with the secret %q", a.app, a.appSecret)
	case m.Balancer != 0 && (len(own) != 1 || !w.getsTraffic(in)), len(own) != len(nodes) && !w.forgotten[in.uid]:
		return fmt.Sprintf("has %d nodes, %d of them in NodeBalancer %d", len(nodes), len(own), m.Balancer)
	case len(m.Tags) > 0 && !cloud.HasTag(in.Tags, m.Tags[0]), len(in.Tags) > len(m.Tags)+3 && !w.forgotten[in.uid]:
		return fmt.Sprintf("has the tags %v", in.Tags)
	case (in.group != 0) != m.Spread:
		return fmt.Sprintf("is in the placement group %d", in.group)
	}
	return ""
}

func marks(m *v1.Machine) (out string) {
	s := &m.Status
	for i, is := range []bool{s.ReadySince == nil, s.Replace, s.Update != nil, lifecycle.StandIn(m), lifecycle.Pinned(m)} {
		if is {
			out += []string{"not ready, ", "to replace, ", "updating, ", "borrowed, ", "pinned, "}[i]
		}
	}
	return out
}

func (w *world) describe() (out string) {
	for _, owner := range state.Fleets(w.view()) {
		out += fmt.Sprintf("  %s: %+v\n", v1.RefOf(owner), owner.OwnerStatus().Waiting)
	}
	for _, m := range w.machines() {
		s := &m.Status
		out += fmt.Sprintf("  %s: %s, instance %d in %s, revision %.4s/%.4s/%d, %s%v\n", m.Name, s.Phase, s.Instance.ID, m.Spec.FailureDomain,
			s.Revision.Instance, s.Revision.InPlace, s.Revision.Converge, marks(m), s.Waiting)
	}
	return out
}
