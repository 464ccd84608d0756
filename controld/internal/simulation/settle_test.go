package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/names"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// settle does what an operator is told to do, and nothing that hides a leak.
func (w *world) settle(m manifest) {
	l := &w.linode
	l.downUntil, w.downUntil = time.Time{}, time.Time{}
	clear(l.full)
	w.elect()
	w.checks.acknowledged = nil
	quietFrom := w.now.Add(lateness + settings.Inventory)
	for range 60 {
		for _, in := range l.instances {
			w.mend(in)
		}
		w.followAdvice(m)
		if w.run(30 * time.Second); w.now.After(quietFrom) && w.mismatch(m) == "" {
			return
		}
	}
	w.broken(2, "half an hour after the last fault, %s\n%s", w.mismatch(m), w.describe())
}

func (w *world) followAdvice(m manifest) {
	if state.ClusterOf(w.view()).Frozen != "" {
		w.freeze("")
	}
	owner := state.OwnerOf(w.view(), m.ref())
	if owner == nil || w.checks.acknowledged == nil || w.checks.acknowledged.GetGeneration() != owner.GetGeneration() {
		w.apply(m)
	}
	if owner == nil {
		return
	}
	if c := owner.OwnerStatus().Conditions; lifecycle.IsTrue(c, v1.ConditionPaused) || !lifecycle.IsTrue(c, v1.ConditionProgressing) {
		w.act(m.ref(), v1.ActionResume)
	}
	for _, machine := range w.machines() {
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
		case machine.Status.Removal == nil && slices.ContainsFunc(machine.Status.Waiting, func(wait v1.Wait) bool { return wait.Reason == "LabelTaken" }) && w.checks.everRestored():
			w.delete(ref, false) // Its instance was made and released after the backup.
		case in == nil || machine.Status.Removal != nil:
		case m.Kind == v1.KindMachineSet && (in.Image != m.Image || in.Region != m.Domains[0]) && !machine.Status.Replace:
			w.act(ref, v1.ActionReplace)
		case w.checks.everRestored() && in.agent != nil && (in.agent.stopped && machine.Status.Drain == nil && machine.Status.ResumeID == "" || !in.agent.enrolled):
			w.delete(ref, true) // It was drained, or made again, after the backup.
		}
	}
	for _, in := range w.linode.ours() {
		if machine := state.MachineByUID(w.view(), in.uid); w.checks.everRestored() && (machine == nil || machine.Status.Instance.ID != 0 && machine.Status.Instance.ID != in.ID) {
			w.logf("operator: delete the stray %d", in.ID)
			w.linode.destroy(in)
		}
	}
}

// mismatch says how Linode differs from the manifest, or is empty.
func (w *world) mismatch(m manifest) string {
	owner, instances := state.OwnerOf(w.view(), m.ref()), w.linode.ours()
	if owner == nil || !lifecycle.IsTrue(owner.OwnerStatus().Conditions, v1.ConditionReady) {
		return "the fleet is not Ready"
	}
	if len(instances) != int(m.Replicas) {
		return fmt.Sprintf("Linode holds %d instances for %d replicas", len(instances), m.Replicas)
	}
	perRegion, labels := map[string]int{}, map[string]bool{}
	for _, in := range instances {
		perRegion[in.Region]++
		labels[names.NodeLabel(in.Label)] = true
		nodes := slices.DeleteFunc(slices.Clone(w.linode.nodes), func(n cloud.Node) bool { return n.Label != names.NodeLabel(in.Label) })
		switch {
		case in.Image != m.Image || in.agent == nil || in.agent.stopped:
			return fmt.Sprintf("instance %d does not serve image %s", in.ID, m.Image)
		case m.Balanced && (len(nodes) != 1 || nodes[0].Mode != cloud.ModeAccept):
			return fmt.Sprintf("instance %d has the nodes %v", in.ID, nodes)
		case len(m.Tags) > 0 && !cloud.HasTag(in.Tags, m.Tags[0]):
			return fmt.Sprintf("instance %d has the tags %v", in.ID, in.Tags)
		}
	}
	for _, node := range w.linode.nodes {
		if (state.Tombstones.Get(w.view(), node.Label) != nil || labels[node.Label] && !m.Balanced) && !w.checks.everRestored() {
			return fmt.Sprintf("node %v is left over", node)
		}
	}
	for _, region := range m.Domains {
		if n, even := perRegion[region], len(instances)/len(m.Domains); m.Kind == v1.KindMachinePool && (n < even || n > even+1) {
			return fmt.Sprintf("the spread is %v", perRegion)
		}
	}
	return ""
}

func (w *world) describe() (out string) {
	for _, owner := range state.Fleets(w.view()) {
		out += fmt.Sprintf("  %s: %+v\n", v1.RefOf(owner), owner.OwnerStatus().Waiting)
	}
	for _, m := range w.machines() {
		out += fmt.Sprintf("  %s: %s, instance %d in %s, %v\n", m.Name, m.Status.Phase, m.Status.Instance.ID, m.Spec.FailureDomain, m.Status.Waiting)
	}
	return out
}
