package trouble

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Finding is one object's trouble.
type Finding struct {
	// Object is empty for the cluster itself. Fleet is empty for what belongs to none.
	Object, Fleet v1.Ref
	v1.Wait
}

// findings returns the trouble that a record shows. The record may be nil.
func findings(record state.Record) (found []Finding) {
	var own reason.Waits
	switch r := record.(type) {
	case v1.Object:
		return ofObject(r)
	case *state.Cluster:
		if r.Frozen != "" {
			own.Frozen(r.Frozen)
		}
	case *state.Backup:
		own.Backups(r.Status)
	case *state.Rotation:
		if since := r.Status.KeyUncopiedSince; since != nil {
			own.Trouble(reason.KeyNotCopied, reason.KeyUncopied(since.Time), "you have done that")
		}
	}
	for _, w := range own {
		found = append(found, Finding{Wait: w})
	}
	return found
}

func ofObject(o v1.Object) (found []Finding) {
	add := func(w v1.Wait) {
		f := Finding{Object: v1.RefOf(o), Wait: w}
		if _, isOwner := o.(v1.Owner); isOwner || state.Ownable(f.Object.Kind) {
			f.Fleet = state.FleetOf(o)
		} else if job, ok := o.(*v1.Job); ok {
			f.Fleet = job.Status.Fleet
		}
		found = append(found, f)
	}
	owner, _ := o.(v1.Owner)
	if owner != nil && len(o.GetOwnerReferences()) > 0 { // It only repeats its machines' waits.
		return nil
	}
	for _, w := range v1.WaitsOf(o) {
		if own := w.Of == (v1.Ref{}) && !reason.Frozen.Is(w.Reason); own && w.Trouble {
			add(w)
		}
	}
	if owner != nil {
		if c := meta.FindStatusCondition(owner.OwnerStatus().Conditions, v1.ConditionRolledBack); c != nil && c.Status == metav1.ConditionTrue {
			add(v1.Wait{Reason: string(reason.RolledBack), Message: c.Message, Since: c.LastTransitionTime})
		}
	}
	return found
}

// eachSource calls visit for every record that may show trouble.
func eachSource(r state.Reader, visit func(state.Record)) {
	visit(state.ClusterOf(r))
	if b := state.BackupOf(r); b != nil {
		visit(b)
	}
	if rotation := state.LastRotation(r); rotation != nil {
		visit(rotation)
	}
	for _, o := range state.Fleets(r) {
		visit(o)
	}
	for o := range state.Waiters(r) {
		visit(o)
	}
}

func (f Finding) words() string {
	if f.Until == "" {
		return f.Message
	}
	return f.Message + "; until " + f.Until
}
