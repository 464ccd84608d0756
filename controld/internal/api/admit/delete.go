package admit

import (
	"fmt"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Delete removes an object, or starts the removal of its machines.
func Delete(d *state.Draft, env Env, o v1.Object, force bool) error {
	return KindOf(v1.RefOf(o).Kind).remove(d, env, o, force)
}

func deleteMachine(d *state.Draft, env Env, o v1.Object, force bool) error {
	return removeMachine(d, env, o.(*v1.Machine), v1.Removal{Reason: "Deleted", Force: force})
}

func deleteFleet(d *state.Draft, env Env, o v1.Object, force bool) error {
	return removeFleet(d, env, o.(v1.Owner), v1.Removal{Reason: "Deleted", Force: force})
}

func deleteUnused(d *state.Draft, _ Env, o v1.Object, _ bool) error {
	ref := v1.RefOf(o)
	if user := UsersIn(d).Of(ref); user != "" {
		const inUse = "%s is in use by %s; change or delete that first"
		return refuse.Shared{Err: refuse.Conflict(inUse, ref, user), Anonymous: fmt.Sprintf(inUse, ref, refuse.Unnamed)}
	}
	forget(d, ref)
	return nil
}

// forget deletes an object that nothing uses.
func forget(d *state.Draft, ref v1.Ref) {
	if state.Objects(ref.Kind).Delete(d, ref.Name); ref.Kind == v1.KindSecret {
		state.EarlierSecrets.Delete(d, ref.Name)
	}
	state.ForgetRuns(d, ref)
}

func deleteRun(d *state.Draft, _ Env, o v1.Object, _ bool) error {
	if status := o.(*v1.ConfigRun).Status; status.CompletedAt == nil {
		return refuse.Conflict("%s is still waiting for %s; delete it once it has ended", v1.RefOf(o), reason.Count(len(status.Pending), "machine"))
	}
	state.Runs.Delete(d, o.GetName())
	return nil
}

func keepEvent(*state.Draft, Env, v1.Object, bool) error {
	return refuse.Conflict("events record what happened, and cannot be deleted; the newest %d are kept", state.MaxEvents)
}

func refuseProtected(m *v1.Machine) error {
	return refuse.Conflict("%s is protected; run `skein unprotect %[1]s` first, or add --force", v1.RefOf(m))
}

func removeMachine(d *state.Draft, env Env, m *v1.Machine, how v1.Removal) error {
	old := m.Status.Removal
	switch {
	case m.Spec.Protected && old == nil && !how.Force && !how.Release:
		return refuseProtected(m)
	case how.Release && old != nil && old.CommittedAt != nil:
		return refuse.Conflict("%s cannot be released, because Skein has already begun to delete its instance", v1.RefOf(m))
	}
	if marked := lifecycle.MarkForRemoval(m, how, env.Now); old == nil || *old != *marked.Status.Removal {
		state.Machines.Put(d, marked)
	}
	return nil
}

func removeFleet(d *state.Draft, env Env, stored v1.Owner, how v1.Removal) error {
	if len(stored.GetOwnerReferences()) > 0 {
		return refuse.Conflict("%s", ownedMessage(stored))
	}
	m, protected := each.Find(state.Machines.InFleet(d, v1.RefOf(stored)), func(m *v1.Machine) bool { return m.Spec.Protected && m.Status.Removal == nil })
	if protected && !how.Force && !how.Release {
		return refuseProtected(m)
	}
	fleet.TearDown(d, stored, how, env.Now)
	return nil
}
