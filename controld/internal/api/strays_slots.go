package api

import (
	"cmp"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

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
