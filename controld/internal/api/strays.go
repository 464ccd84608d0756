package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (s *Server) strays(r *request) error {
	tag, listed := state.ClusterOf(r.view).Tag(), map[int]cloud.Instance{}
	for page, pages := 1, 1; page <= pages; page++ {
		answer, err := r.askLinode(cloud.Call{Op: cloud.OpList, Tag: tag, Page: page})
		if err != nil {
			return err
		} else if answer.Err != nil {
			return linodeFailed("list the instances", answer.Err)
		}
		pages = answer.Pages
		for _, instance := range answer.Instances {
			if cloud.HasTag(instance.Tags, tag) {
				listed[instance.ID] = instance
			}
		}
	}
	// Missing is judged from the state before the listing and Unknown from the
	// state after it, so that machines made meanwhile are neither.
	list := v1.Items[v1.Stray]{Items: []v1.Stray{}}
	for _, m := range state.Machines.List(r.view) {
		instance, v := &m.Status.Instance, m.Spec.ProviderSpec.Value
		if _, ok := listed[instance.ID]; !ok && instance.ID != 0 {
			list.Items = append(list.Items, v1.Stray{InstanceID: instance.ID, Label: instance.Label, Region: v.Region, Type: v.Type, Problem: v1.StrayMissing, Machine: m.Name})
		}
	}
	managed := admit.Managed(s.Node.Store.View())
	for _, instance := range listed {
		if managed(instance) == nil {
			list.Items = append(list.Items, v1.Stray{InstanceID: instance.ID, Label: instance.Label, Region: instance.Region, Type: instance.Type, Problem: v1.StrayUnknown})
		}
	}
	slices.SortFunc(list.Items, func(a, b v1.Stray) int { return cmp.Compare(a.InstanceID, b.InstanceID) })
	more, err := s.slotStrays(r)
	if err != nil {
		return err
	}
	list.Items = append(list.Items, more...)
	if r.scope() != nil { // What no record claims is in no scope.
		list.Items = slices.DeleteFunc(list.Items, func(s v1.Stray) bool { return s.Problem != v1.StrayMissing })
	}
	return reply(r, http.StatusOK, list)
}

// deleteStrays deletes none unless every one named is a stray of this cluster.
func (s *Server) deleteStrays(r *request, ids []int) (string, error) {
	if len(ids) == 0 {
		return "", refuse.Conflict("name the instances to delete; see `skein cluster strays`")
	}
	var instances []cloud.Instance
	for _, id := range ids {
		instance, err := r.instance(id)
		if err != nil {
			return "", err
		}
		instances = append(instances, instance)
	}
	err := r.update(func(d *state.Draft) error {
		cluster, managed := state.ClusterOf(d), admit.Managed(d)
		for _, instance := range instances {
			if m := managed(instance); m != nil {
				return refuse.Conflict("instance %d is not a stray: it is %s", instance.ID, v1.RefOf(m))
			} else if !cloud.HasTag(instance.Tags, cluster.Tag()) {
				return refuse.Conflict("instance %d lacks the tag %s, so it is not this cluster's to delete", instance.ID, cluster.Tag())
			}
		}
		audit(d, r.user.Name, cluster.Ref(), fmt.Sprintf("asked to delete the stray instances %v", ids))
		return nil
	})
	if err != nil {
		return "", err
	}
	var deleted []int
	for _, id := range ids {
		if err = s.deleteStray(r, id); err != nil {
			break
		}
		deleted = append(deleted, id)
	}
	if len(deleted) > 0 {
		_ = r.update(func(d *state.Draft) error { // The request is on record already, and must not be tried again.
			audit(d, r.user.Name, state.ClusterOf(d).Ref(), fmt.Sprintf("deleted the stray instances %v, without a drain", deleted))
			return nil
		})
	}
	return fmt.Sprintf("deleted %s: %v", reason.Count(len(deleted), "stray instance"), deleted), err
}

// deleteStray works in a frozen cluster, since that is where strays are settled. A freeze that comes after the request stops it.
func (s *Server) deleteStray(r *request, id int) error {
	const left = "those before it are deleted, and Skein will not try again; see what is left with `skein cluster strays`"
	ctx, cancel := context.WithTimeout(r.Context(), linodeTimeout)
	defer cancel()
	frozenSince := func() bool {
		return state.ClusterOf(r.view).Frozen == "" && state.ClusterOf(s.Node.Store.View()).Frozen != ""
	}
	answer, err := r.loop.Ask(ctx, cloud.Call{Op: cloud.OpDelete, InstanceID: id, Wanted: func() bool {
		if frozenSince() {
			cancel()
		}
		return ctx.Err() == nil
	}})
	switch {
	case err != nil: // The next leader would refuse the ids that are already gone.
		return refuse.Conflict("the leader changed while instance %d was being deleted; %s", id, left)
	case answer.Err == nil || answer.Is(cloud.NotFound):
		return nil
	case frozenSince():
		return refuse.Conflict("the cluster was frozen while instance %d waited to be deleted; %s", id, left)
	case !answer.Err.Refused():
		return linodeFailed(fmt.Sprintf("confirm the delete of instance %d, which may have happened (%s)", id, left), answer.Err)
	}
	return linodeFailed(fmt.Sprintf("delete instance %d (%s)", id, left), answer.Err)
}

// slotStrays lists the volumes and addresses that differ from the slots. It asks
// even with no slots, since a restore may have forgotten them all.
func (s *Server) slotStrays(r *request) (strays []v1.Stray, err error) {
	tag, before := state.ClusterOf(r.view).Tag(), state.Slots.List(r.view)
	list := func(op cloud.Op, doing string, used func(*v1.Slot) bool) (cloud.Result, error) {
		answer, err := r.askLinode(cloud.Call{Op: op, Tag: tag})
		if err == nil && answer.Err != nil && slices.ContainsFunc(before, used) { // Otherwise the token need not be able to ask.
			err = linodeFailed(doing, answer.Err)
		}
		return answer, err
	}
	volumes, err := list(cloud.OpListVolumes, "list the volumes", func(s *v1.Slot) bool { return len(s.Status.Volumes) > 0 })
	if err != nil {
		return nil, err
	}
	addresses, err := list(cloud.OpListAddresses, "list the reserved addresses", func(s *v1.Slot) bool { return s.Status.Address != nil })
	if err != nil {
		return nil, err
	}
	ownedVolumes, ownedAddresses := map[int]bool{}, map[string]bool{}
	for _, slot := range slices.Concat(before, state.Slots.List(s.Node.Store.View())) {
		for _, v := range slot.Status.Volumes {
			ownedVolumes[v.ID] = true
		}
		ownedAddresses[cmp.Or(slot.Status.Address, &v1.AddressStatus{}).IPv4] = true
	}
	for _, slot := range before {
		for _, v := range slot.Status.Volumes {
			if v.ID != 0 && !slices.ContainsFunc(volumes.Volumes, func(listed cloud.Volume) bool { return listed.ID == v.ID }) {
				strays = append(strays, v1.Stray{VolumeID: v.ID, Label: v.Label, Region: slot.Spec.Region, Problem: v1.StrayMissing, Slot: slot.Name})
			}
		}
		if a := slot.Status.Address; a != nil && a.IPv4 != "" && !slices.ContainsFunc(addresses.Addresses, func(listed cloud.Address) bool { return listed.IPv4 == a.IPv4 }) {
			strays = append(strays, v1.Stray{Address: a.IPv4, Region: slot.Spec.Region, Problem: v1.StrayMissing, Slot: slot.Name})
		}
	}
	for _, v := range volumes.Volumes {
		if !ownedVolumes[v.ID] {
			strays = append(strays, v1.Stray{VolumeID: v.ID, Label: v.Label, Region: v.Region, Problem: v1.StrayUnknown})
		}
	}
	for _, a := range addresses.Addresses {
		if !ownedAddresses[a.IPv4] {
			strays = append(strays, v1.Stray{Address: a.IPv4, Region: a.Region, Problem: v1.StrayUnknown})
		}
	}
	return strays, nil
}
