package admit

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	maxOpenRuns = 16
	// runSlack covers fetching the bundle and waiting for the machine's turn.
	runSlack          = 3 * time.Minute
	defaultRunTimeout = v1.Duration(30 * time.Minute)
)

// MachinesOf returns the machines below an owner, or the machine itself.
func MachinesOf(r state.Reader, o v1.Object) []*v1.Machine {
	if m, ok := o.(*v1.Machine); ok {
		return []*v1.Machine{m}
	}
	label := names.OwnerLabel(v1.RefOf(o).Kind)
	return slices.DeleteFunc(state.Machines.InFleet(r, state.FleetOf(o)), func(m *v1.Machine) bool { return m.Labels[label] != o.GetName() })
}

// StartRun stores a dry run, with what its spec leaves out taken from its target.
func StartRun(d *state.Draft, env Env, written *v1.ConfigRun) (*v1.ConfigRun, error) {
	run := &v1.ConfigRun{TypeMeta: written.TypeMeta, Spec: written.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: cmp.Or(written.Name, written.GenerateName+names.Suffix(env.Rand)), Labels: written.Labels, Annotations: written.Annotations,
		UID: names.NewUID(env.Rand), CreationTimestamp: metav1.NewTime(env.Now), Generation: 1,
	}}
	if state.ClusterOf(d).Frozen != "" {
		return nil, refuse.Conflict("the cluster is frozen, so agents get no orders; run `skein cluster resume` first")
	}
	spec := &run.Spec
	resource, _ := v1.FindResource(spec.Target.Kind)
	if spec.Target.Kind = resource.Kind; !resource.Owner && resource.Kind != v1.KindMachine {
		return nil, refuse.Conflict("a dry run needs a pool, deployment, set or machine as its target")
	}
	target, err := Find(d, spec.Target)
	if err != nil {
		return nil, err
	}
	if open := slices.DeleteFunc(state.Runs.List(d), func(r *v1.ConfigRun) bool { return r.Status.CompletedAt != nil }); len(open) >= maxOpenRuns {
		full := refuse.Conflict("%d dry runs are already under way; wait for one to end (see `skein get configruns`)", len(open))
		return nil, refuse.Shared{Err: full, Anonymous: full.Error()}
	}
	if err := inherit(spec, state.HistoryOf(d, state.FleetOf(target)).Current().Template.Spec.Config); err != nil {
		return nil, err
	}
	if err := env.uploaded(d, spec.Bundle, specPath.Child("bundle")); err != nil {
		return nil, refuse.Mistakes{{Err: err}}
	}
	machines := slices.DeleteFunc(MachinesOf(d, target), func(m *v1.Machine) bool { return m.Status.Removal != nil || m.Status.Failure != nil })
	if len(machines) == 0 {
		return nil, refuse.Conflict("%s has no machines to ask", spec.Target)
	}
	run.Status.Pending = each.Map(sample(machines, int(spec.Sample)), (*v1.Machine).GetName)
	slices.Sort(run.Status.Pending)
	run.Status.Total, run.Status.Deadline = int32(len(run.Status.Pending)), metav1.NewMicroTime(env.Now.Add(spec.Timeout.Std()+runSlack))
	state.Runs.Put(d, run)
	return run, nil
}

// Applied reports whether a revision of the target's fleet has exactly a dry run's code, settings, facts and groups.
func Applied(r state.Reader, spec *v1.ConfigRunSpec) bool {
	h := state.HistoryOf(r, state.FleetBehind(r, spec.Target))
	return h != nil && slices.ContainsFunc(h.Revisions, func(rev state.Revision) bool {
		c := rev.Template.Spec.Config
		return c != nil && same(c.Resolved, spec.Bundle) && same(c.Facts, spec.Facts) && same(c.Groups, spec.Groups)
	})
}

func inherit(spec *v1.ConfigRunSpec, config *v1.Config) error {
	if config == nil {
		if spec.Bundle == nil || spec.Bundle.Engine == "" {
			return refuse.Conflict("%s has no config to try; add spec.template.spec.config, and use `skein plan` to try it before you apply", spec.Target)
		}
		config = &v1.Config{Timeout: defaultRunTimeout}
	}
	if spec.Bundle == nil {
		spec.Bundle = config.Resolved
	} else if digest := spec.Bundle.Digest; spec.Bundle.Engine == "" {
		spec.Bundle = new(*config.Resolved)
		spec.Bundle.Digest = digest
	}
	if spec.Facts == nil {
		spec.Facts = config.Facts
	}
	if spec.Groups == nil {
		spec.Groups = config.Groups
	}
	spec.Timeout = cmp.Or(spec.Timeout, config.Timeout)
	return nil
}

// sample prefers machines that can answer, and spreads over their names, which
// spreads over a pool's regions.
func sample(machines []*v1.Machine, size int) []*v1.Machine {
	if size == 0 || size >= len(machines) {
		return machines
	}
	connected := slices.DeleteFunc(slices.Clone(machines), func(m *v1.Machine) bool { return !lifecycle.IsTrue(m.Status.Conditions, v1.ConditionAgentConnected) })
	if len(connected) >= size {
		machines = connected
	}
	chosen := make([]*v1.Machine, size)
	for i := range chosen {
		chosen[i] = machines[i*len(machines)/size]
	}
	return chosen
}
