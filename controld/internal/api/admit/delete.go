package admit

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Delete removes an object, or starts the removal of its machines.
func Delete(d *state.Draft, env Env, o v1.Object, force bool) error {
	how := v1.Removal{Reason: "Deleted", Force: force}
	switch o := o.(type) {
	case *v1.Machine:
		return removeMachine(d, env, o, how, force)
	case v1.Owner:
		return removeFleet(d, env, o, how, force)
	case *v1.Slot:
		return deleteSlot(d, env, o)
	case *v1.Event:
		return refuse.Conflict("events record what happened, and cannot be deleted; the newest %d are kept", state.MaxEvents)
	}
	ref := v1.RefOf(o)
	if user := userOf(d, o); user != "" {
		const inUse = "%s is in use by %s; change or delete that first"
		return refuse.Shared{Err: refuse.Conflict(inUse, ref, user), Anonymous: fmt.Sprintf(inUse, ref, refuse.Unnamed)}
	}
	state.Objects(ref.Kind).Delete(d, ref.Name)
	if ref.Kind == v1.KindSecret {
		state.EarlierSecrets.Delete(d, ref.Name)
	}
	return nil
}

func userOf(r state.Reader, o v1.Object) string {
	uses := revision.ClassOf
	switch o := o.(type) {
	case *v1.ConfigRun:
		if o.Status.CompletedAt == nil {
			return reason.Count(len(o.Status.Pending), "machine")
		}
		return ""
	case *v1.Secret:
		return secretUser(r, func(f v1.SecretFile) bool { return f.Name == o.Name })
	case *v1.Notifier:
		return ""
	case *v1.ConfigBundle:
		uses = revision.BundleOf
	}
	for _, owner := range state.Fleets(r) {
		if uses(&owner.SetSpec().Template) == o.GetName() {
			return v1.RefOf(owner).String()
		}
	}
	return ""
}

func refuseProtected(m *v1.Machine) error {
	return refuse.Conflict("%s is protected; run `skein unprotect %[1]s` first, or add --force", v1.RefOf(m))
}

func removeMachine(d *state.Draft, env Env, m *v1.Machine, how v1.Removal, override bool) error {
	old := m.Status.Removal
	switch {
	case m.Spec.Protected && old == nil && !override:
		return refuseProtected(m)
	case how.Release && old != nil && old.CommittedAt != nil:
		return refuse.Conflict("the delete of %s is already final", v1.RefOf(m))
	}
	if marked := lifecycle.MarkForRemoval(m, how, env.Now); old == nil || *old != *marked.Status.Removal {
		state.Machines.Put(d, marked)
	}
	return nil
}

func removeFleet(d *state.Draft, env Env, stored v1.Owner, how v1.Removal, override bool) error {
	ref := v1.RefOf(stored)
	if len(stored.GetOwnerReferences()) > 0 {
		return refuse.Conflict("%s", ownedMessage(stored))
	}
	machines := state.Machines.InFleet(d, ref)
	protected := slices.IndexFunc(machines, func(m *v1.Machine) bool { return m.Spec.Protected && m.Status.Removal == nil })
	if protected >= 0 && !override && !how.Release {
		return refuseProtected(machines[protected])
	}
	fleet.TearDown(d, stored, how, env.Now)
	return nil
}

// InUse reports whether anything that r holds refers to a class, bundle or Secret.
func InUse(r state.Reader, o v1.Object) bool { return userOf(r, o) != "" }
