package slot

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/resource"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// dnsName is the slot's DNS record during one pass. Records have no tags, so one
// is Skein's only by its stored id, or by matching a create that was stored as under way.
type dnsName struct {
	*pass
	resource.Thing[cloud.Record]
	// want has no DomainID if there is to be no record, and no Target between two machines.
	want cloud.Record
}

func (p *pass) wantedRecord() cloud.Record {
	dns, target := p.slot.Spec.DNS, p.instance().PublicIPv4
	if a := p.slot.Status.Address; target == "" && a != nil && p.slot.Spec.ReservedIP {
		target = a.IPv4
	}
	// The address of a machine that is not coming back may go to a stranger.
	if dns == nil || p.deleting || p.idle() && target == "" {
		return cloud.Record{}
	}
	return cloud.Record{DomainID: dns.DomainID, Type: "A", Name: p.slot.Name, Target: target, TTL: dns.TTL}
}

func (p *pass) keepRecord() {
	s, want := p.slot.Status.Record, p.wantedRecord()
	if s == nil && want.Target == "" {
		p.record = nil
		return
	}
	if p.record == nil {
		p.record = resource.NewMemory[cloud.Record](s != nil && s.ID == 0, p.Now)
	}
	domain := want.DomainID
	if s != nil {
		domain = s.DomainID
	}
	n := &dnsName{want: want, pass: p, Thing: resource.Thing[cloud.Record]{
		In: &p.Pass, Memory: p.record, What: fmt.Sprintf("its record in domain %d", domain), Scope: cloud.ScopeDomains, Items: recordsIn,
		Look: cloud.Call{Op: cloud.OpListRecords, Record: cloud.Record{DomainID: domain, Name: p.slot.Name}},
	}}
	switch listed := p.term.domain(domain); {
	case domain != want.DomainID && n.Reading.Err != nil && n.Reading.Err.Fault == cloud.NotFound: // It went with its domain.
		p.slot.Status.Record, p.record = nil, nil
	case s == nil || s.ID == 0:
		n.Keep(n.obtain)
	default:
		has := slices.ContainsFunc(listed.Items[p.slot.Name], func(r cloud.Record) bool { return r.ID == s.ID })
		if n.Learn(listed.Listed, listed.Items[p.slot.Name], has) {
			n.Keep(n.maintain)
		}
	}
}

func (n *dnsName) obtain() {
	status := &n.slot.Status
	if s := status.Record; s != nil {
		if made, exists := each.Find(n.Found, func(r cloud.Record) bool { return r.Type == "A" && r.Target == s.Target }); exists {
			status.Record = &v1.RecordStatus{DomainID: s.DomainID, ID: made.ID, Target: s.Target, TTL: s.TTL}
			n.Landed()
			n.maintain()
			return
		}
		if s.DomainID != n.want.DomainID || s.Target != n.want.Target {
			if n.Settled() {
				status.Record = nil
			}
			return
		}
	}
	if n.taken(0) {
		n.AwaitOperator()
	} else if n.Quiet() && n.Write("creating", cloud.Call{Op: cloud.OpCreateRecord, Record: n.want}, forgetRefused) {
		status.Record = &v1.RecordStatus{DomainID: n.want.DomainID, Target: n.want.Target, TTL: n.want.TTL}
	}
}

// forgetRefused drops the intent, or a record that an operator then made by hand would pass for Skein's.
func forgetRefused(d *state.Draft, a plan.Answer) {
	if a.Err != nil && a.Err.Refused() {
		editRecord(d, a, func(*v1.RecordStatus) *v1.RecordStatus { return nil })
	}
}

func editRecord(d *state.Draft, a plan.Answer, edit func(*v1.RecordStatus) *v1.RecordStatus) {
	if slot := state.Slots.Get(d, a.For.Name); slot != nil && slot.Status.Record != nil {
		slot = new(*slot)
		slot.Status.Record = edit(new(*slot.Status.Record))
		state.Slots.Put(d, slot)
	}
}

// taken reports whether a record other than this one answers for the slot's name.
func (n *dnsName) taken(own int) bool {
	other, exists := each.Find(n.Found, func(r cloud.Record) bool { return r.ID != own && (r.Type == "A" || r.Type == "CNAME") })
	if exists {
		n.Trouble(reason.RecordTaken, fmt.Sprintf("slot %s: domain %d has a record of this name (%s, id %d) that is not known to be Skein's, so it is left alone", n.slot.Name, other.DomainID, other.Type, other.ID),
			"you delete or rename it")
	}
	return exists
}

func (n *dnsName) maintain() {
	s := new(*n.slot.Status.Record)
	found, exists := each.Find(n.Found, func(r cloud.Record) bool { return r.ID == s.ID })
	if !exists {
		n.slot.Status.Record = nil
		return
	}
	s.Target, n.slot.Status.Record = found.Target, s
	switch want := n.want; {
	case want.DomainID != s.DomainID:
		n.Write("deleting", cloud.Call{Op: cloud.OpDeleteRecord, Record: found}, nil)
	case want.Target != "" && (want.Target != s.Target || want.TTL != s.TTL):
		want.ID = s.ID
		n.Write("updating", cloud.Call{Op: cloud.OpUpdateRecord, Record: want}, func(d *state.Draft, a plan.Answer) {
			if a.Err == nil { // Linode rounds it, so a read cannot say what was asked for.
				editRecord(d, a, func(s *v1.RecordStatus) *v1.RecordStatus { s.TTL = want.TTL; return s })
			}
		})
	default:
		n.taken(s.ID)
	}
}
