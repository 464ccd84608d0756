package slot

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/resource"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// reserved is the slot's address during one pass.
type reserved struct {
	*pass
	resource.Thing[cloud.Address]
	tag    string
	wanted bool
}

func (p *pass) keepAddress() {
	s, tag := p.slot.Status.Address, names.SlotTag(p.Cluster.ID, p.slot.Name)
	if p.address == nil {
		p.address = resource.NewMemory[cloud.Address](s != nil && s.IPv4 == "", p.Now)
	}
	a := &reserved{tag: tag, wanted: p.slot.Spec.ReservedIP && !p.deleting, pass: p, Thing: resource.Thing[cloud.Address]{
		In: &p.Pass, Memory: p.address, What: "its reserved address", Scope: cloud.ScopeAddresses, Items: addressesIn,
		Look: cloud.Call{Op: cloud.OpListAddresses, Tag: tag},
	}}
	a.Explain = a.explainRefusal
	switch {
	case s == nil && (!a.wanted || p.idle()):
		p.address = nil
	case s == nil || s.IPv4 == "":
		a.Keep(a.obtain)
	default:
		a.Look = cloud.Call{Op: cloud.OpGetAddress, Address: cloud.Address{IPv4: s.IPv4}}
		listed := &p.term.addresses
		if own := listed.Items[s.IPv4]; a.Learn(listed.Listed, slices.Concat(own, listed.Items[tag]), own != nil) {
			a.Keep(a.maintain)
		}
	}
}

func (a *reserved) explainRefusal(message string, err *cloud.Error) bool {
	refused := a.Look.Op == cloud.OpListAddresses && (err.Fault == cloud.Invalid || err.Fault == cloud.NotFound)
	if refused {
		a.Trouble(reason.NoReservedIPs, message+": "+err.Reason+"; not every account may reserve addresses", "Linode support turns them on for the account, or you remove slots.reservedIP")
	}
	return refused
}

// obtain finds the address by the slot's tag, or reserves one.
func (a *reserved) obtain() {
	status := &a.slot.Status
	found, exists := each.Find(a.Found, func(f cloud.Address) bool { return f.Assigned && f.Region == a.slot.Spec.Region })
	if !exists {
		found, exists = each.Find(a.Found, func(f cloud.Address) bool { return f.Region == a.slot.Spec.Region })
	}
	switch {
	case exists:
		status.Address = &v1.AddressStatus{IPv4: found.IPv4}
		a.Landed()
		a.Note(a.slot, reason.AddressReserved, "its address is %s", found.IPv4)
		a.maintain()
	case !a.wanted || a.idle():
		if a.Settled() {
			status.Address = nil
		}
	case a.instance().ID != 0: // Only a new instance can be given one.
	case a.Quiet():
		a.Wait(reason.AwaitingSlot, "slot "+a.slot.Name+": its address is being reserved", "Linode answers")
		spec := cloud.Address{Region: a.slot.Spec.Region, Tags: []string{a.Cluster.Tag(), a.tag}}
		if a.Write("reserving", cloud.Call{Op: cloud.OpReserveAddress, Address: spec}, nil) {
			status.Address = &v1.AddressStatus{}
		}
	}
}

func (a *reserved) maintain() {
	status, instance := &a.slot.Status, a.instance()
	ip := status.Address.IPv4
	found, exists := each.Find(a.Found, func(f cloud.Address) bool { return f.IPv4 == ip })
	// A second one is from a request that landed late.
	spare, hasSpare := each.Find(a.Found, func(f cloud.Address) bool { return f.IPv4 != ip && !f.Assigned })
	release := func(ip string) {
		a.Write("giving up", cloud.Call{Op: cloud.OpReleaseAddress, Address: cloud.Address{IPv4: ip}}, nil)
	}
	status.Address = &v1.AddressStatus{IPv4: ip, Assigned: found.Assigned || instance.PublicIPv4 == ip, Missing: !exists}
	switch {
	case !exists && !a.wanted:
		status.Address = nil
		a.Note(a.slot, reason.AddressReleased, "%s is no longer reserved", ip)
	case !exists && instance.ID == 0:
		status.Address = nil
		a.Warn(a.slot, reason.AddressMissing, "%s is no longer reserved at Linode, so the slot's next machine gets another address", ip)
	case !exists:
		a.Trouble(reason.AddressMissing, fmt.Sprintf("slot %s: %s is no longer reserved at Linode, so its next machine gets another address", a.slot.Name, ip),
			"you reserve the instance's address again in Cloud Manager, or the machine is replaced")
	case hasSpare:
		release(spare.IPv4)
	case !a.wanted && !found.Assigned:
		release(ip)
	case instance.ID != 0:
		if instance.PublicIPv4 != ip && a.wanted {
			a.Trouble(reason.AddressBusy, fmt.Sprintf("slot %s: its machine has the address %s, not %s", a.slot.Name, instance.PublicIPv4, ip), "you replace the machine")
		}
	case found.Assigned && (!a.wanted || !a.idle()):
		message := fmt.Sprintf("slot %s: %s is still assigned", a.slot.Name, ip)
		if found.InstanceID != 0 {
			message += fmt.Sprintf(" to instance %d", found.InstanceID)
		}
		if a.Poll() {
			a.Trouble(reason.AddressBusy, message, "you unassign it in Cloud Manager")
		} else {
			a.Wait(reason.AddressBusy, message, "Linode has freed it")
		}
	}
}
