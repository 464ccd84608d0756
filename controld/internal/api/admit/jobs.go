package admit

import (
	"cmp"
	"fmt"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/members"
	"github.com/skein-fleet/skein/controld/internal/plan/job"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// job keeps the live status, with the next moment of a schedule that is new.
func (a *application) job(i int, written v1.Object) {
	j, old := new(*written.(*v1.Job)), cmp.Or(state.Jobs.Get(a.d, written.GetName()), &v1.Job{})
	j.ObjectMeta, j.Status = a.meta(i, written), old.Status
	if !same(old.Spec.Schedule, j.Spec.Schedule) {
		j.Status.Next, j.Status.Epoch = job.First(j, a.Now), int64(state.ClusterOf(a.d).Epoch)
	}
	if named := members.Named(a.d, j.Spec.Fleet); len(named) > 0 {
		j.Status.Fleet = v1.RefOf(named[0])
	}
	a.store(i, j, a.Before[i] != nil && same(old.Spec, j.Spec))
}

func jobFleet(o v1.Object) []NamedFleet {
	return []NamedFleet{{specPath.Child("fleet"), o.(*v1.Job).Spec.Fleet}}
}

func (a *application) checkJob(i int, written v1.Object) {
	a.errs.Add(i, missingFleet(a.d, specPath.Child("fleet"), written.(*v1.Job).Spec.Fleet))
}

// runJob orders a run, which starts as soon as a machine can take it.
func runJob(d *state.Draft, env Env, o v1.Object, action v1.Action, _ v1.ActionRequest) (result v1.ActionResult, err error) {
	j, cluster := new(*o.(*v1.Job)), state.ClusterOf(d)
	switch ref, current := v1.RefOf(j), j.Status.Current; {
	case action != v1.ActionRun:
		return result, refuse.Conflict("%s applies to a pool, deployment, set or machine, not to %s", action, ref)
	case current != nil:
		return result, refuse.Conflict("run %s of %s has not ended, and runs never overlap; follow it with `skein logs %[2]s -f`", current.ID, ref)
	case len(members.Named(d, j.Spec.Fleet)) == 0:
		return result, refuse.Conflict("%s cannot run, because no fleet is named %s; apply that fleet first", ref, j.Spec.Fleet)
	}
	j.Status.Current = job.Ordered(cluster, env.Now, env.Rand)
	j.Generation++
	state.Jobs.Put(d, j)
	result.Run, result.Message = j.Status.Current.ID, fmt.Sprintf("%s starts run %s", v1.RefOf(j), j.Status.Current.ID)
	if cluster.Frozen != "" {
		result.Message += whileFrozen
	}
	return result, nil
}
