package simulation

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

const (
	volumeTime = 4 * time.Second
	domainID   = 7
)

// kept is the model of what outlives instances. It takes the harder answer to
// each open question: labels and records may repeat, and volumes linger.
type kept struct {
	volumes   []*volume
	addresses []*cloud.Address
	records   []cloud.Record
	// theirs are the ids of records that Skein did not make.
	theirs   []int
	noDomain bool
	// doomed has the slots that an operator has deleted, and rows the most that each slot's volume has held.
	doomed map[string]bool
	rows   map[string]int
	// next has, for a scenario, operations and what befalls the next call of each.
	next [][2]string
}

type volume struct {
	cloud.Volume
	createdAt time.Time
	detaching bool
	// These are what it really holds, and who has it mounted.
	formatted bool
	rows      int
	mountedOn *instance
}

func (v *volume) slot() string { return v.Label[:strings.Index(v.Label, "-data-")] }

func (k *kept) volume(id int) *volume {
	if i := slices.IndexFunc(k.volumes, func(v *volume) bool { return v.ID == id }); i >= 0 {
		return k.volumes[i]
	}
	return nil
}

func (l *linode) holder(ip string) *instance {
	if i := slices.IndexFunc(l.instances, func(in *instance) bool { return in.PublicIPv4 == ip }); i >= 0 {
		return l.instances[i]
	}
	return nil
}

func (l *linode) mayAssign(ip string) bool {
	return ip == "" || l.holder(ip) == nil && slices.ContainsFunc(l.addresses, func(a *cloud.Address) bool { return a.IPv4 == ip })
}

// strikeKept has a write land late or do nothing, and reports whether it did.
func (w *world) strikeKept(job leader.Job, answer func(cloud.Result)) bool {
	op := string(job.Call.Op)
	if !job.Call.Op.Writes() || !strings.HasSuffix(op, "-volume") && !strings.HasSuffix(op, "-address") && !strings.HasSuffix(op, "-record") {
		return false
	}
	var fate string
	if i := slices.IndexFunc(w.linode.next, func(next [2]string) bool { return next[0] == op }); i >= 0 {
		fate = w.linode.next[i][1]
		w.linode.next = slices.Delete(w.linode.next, i, i+1)
	}
	switch creates := strings.HasPrefix(op, "create") || strings.HasPrefix(op, "reserve"); {
	case fate == "late" || fate == "later":
		w.after(map[string]time.Duration{"late": lateness, "later": 3 * time.Minute}[fate], func() { w.perform(job) })
		answer(failure(cloud.Outage))
	case fate == "ignored":
		answer(cloud.Result{})
	case fate != "":
		answer(failure(cloud.Fault(fate)))
	case w.fault(0.15):
		w.logf("the %s will land late", op)
		w.after(w.upTo(lateness), func() { w.perform(job) })
		answer(failure(cloud.Outage))
	case !creates && w.fault(0.1):
		w.logf("Linode accepts a %s, and does nothing", op)
		answer(cloud.Result{})
	default:
		return false
	}
	return true
}

func (w *world) keep(call cloud.Call) (r cloud.Result) {
	if call.Op.Writes() {
		w.logf("Linode gets %s %v %v %v", call.Op, call.Volume, call.Address, call.Record)
	}
	switch op := string(call.Op); {
	case strings.Contains(op, "volume"):
		return w.onVolumes(call)
	case strings.Contains(op, "address"):
		return w.onAddresses(call)
	case strings.Contains(op, "record"):
		return w.onRecords(call)
	}
	price := &cloud.Price{Charge: cloud.Charge{Monthly: 1}}
	return cloud.Result{Prices: cloud.Prices{VolumeGB: price, Address: price}}
}

func (w *world) detach(v *volume) {
	if v.InstanceID != 0 && !v.detaching {
		v.detaching, v.IOReady, v.mountedOn = true, false, nil
		w.after(volumeTime, func() { v.InstanceID, v.detaching = 0, false })
	}
}

func (w *world) onVolumes(call cloud.Call) (r cloud.Result) {
	l := &w.linode
	for _, v := range l.volumes {
		if l.find(v.InstanceID) == nil {
			w.detach(v)
		}
	}
	v := l.volume(call.Volume.ID)
	switch {
	case call.Op == cloud.OpListVolumes:
		for _, v := range l.volumes {
			hidden := w.now.Sub(v.createdAt) < 20*time.Second && w.fault(0.5) || call.Label == "" && w.fault(0.1)
			if !hidden && (call.Label == "" || call.Label == v.Label) {
				r.Volumes = append(r.Volumes, v.Volume)
			}
		}
	case call.Op == cloud.OpCreateVolume:
		l.lastID++
		v = &volume{Volume: call.Volume, createdAt: w.now}
		v.ID, v.Status, v.Device = l.lastID, "creating", "/dev/"+v.Label
		l.volumes, r.Volumes = append(l.volumes, v), []cloud.Volume{v.Volume}
		w.after(volumeTime, func() { v.Status = cloud.VolumeActive })
	case v == nil:
		return failure(cloud.NotFound)
	case call.Op == cloud.OpGetVolume:
		r.Volumes = []cloud.Volume{v.Volume}
	default:
		return w.changeVolume(v, call)
	}
	return r
}

func (w *world) changeVolume(v *volume, call cloud.Call) (r cloud.Result) {
	w.checkVolumeCall(v, call)
	l := &w.linode
	switch in := l.find(call.Volume.InstanceID); {
	case call.Op == cloud.OpDetachVolume:
		w.detach(v)
	case call.Op == cloud.OpResizeVolume && v.Status == cloud.VolumeActive && call.Volume.SizeGB > v.SizeGB:
		v.SizeGB, v.Status = call.Volume.SizeGB, "resizing"
		w.after(volumeTime, func() { v.Status = cloud.VolumeActive })
	case call.Op == cloud.OpAttachVolume && in == nil:
		return failure(cloud.NotFound)
	case call.Op == cloud.OpAttachVolume && v.InstanceID == 0 && !in.deleting && in.Region == v.Region:
		v.InstanceID = in.ID
		w.after(volumeTime, func() { v.IOReady = v.InstanceID == in.ID && !v.detaching })
	case call.Op == cloud.OpDeleteVolume && v.InstanceID == 0:
		l.volumes = slices.DeleteFunc(l.volumes, func(other *volume) bool { return other == v })
	default:
		return failure(cloud.Invalid)
	}
	return r
}

func (w *world) onAddresses(call cloud.Call) (r cloud.Result) {
	l := &w.linode
	if call.Op == cloud.OpReserveAddress {
		l.lastID++
		call.Address.IPv4 = fmt.Sprint("203.0.113.", l.lastID)
		l.addresses = append(l.addresses, &call.Address)
	}
	for i, a := range l.addresses {
		in := l.holder(a.IPv4)
		switch a.Assigned = in != nil; {
		case call.Op == cloud.OpReleaseAddress && a.IPv4 == call.Address.IPv4:
			l.addresses = slices.Delete(l.addresses, i, i+1)
			return r
		case a.IPv4 == call.Address.IPv4, cloud.HasTag(a.Tags, call.Tag) && (call.Tag != clusterTag || !w.fault(0.1)):
			r.Addresses = append(r.Addresses, *a)
		}
	}
	if r.Addresses == nil && call.Op != cloud.OpListAddresses {
		return failure(cloud.NotFound)
	}
	return r
}

func (w *world) onRecords(call cloud.Call) (r cloud.Result) {
	l := &w.linode
	switch i := slices.IndexFunc(l.records, func(r cloud.Record) bool { return r.ID == call.Record.ID }); {
	case l.noDomain:
		return failure(cloud.NotFound)
	case call.Op == cloud.OpListRecords:
		r.Records = slices.DeleteFunc(slices.Clone(l.records), func(r cloud.Record) bool {
			return call.Record.Name != r.Name && (call.Record.Name != "" || w.fault(0.1))
		})
	case call.Op == cloud.OpCreateRecord:
		l.lastID++
		call.Record.ID = l.lastID
		l.records, r.Records = append(l.records, call.Record), []cloud.Record{call.Record}
	case i < 0:
		return failure(cloud.NotFound)
	case slices.Contains(l.theirs, call.Record.ID):
		w.broken(4, "%s of a DNS record that is not Skein's", call.Op)
	case call.Op == cloud.OpUpdateRecord:
		l.records[i] = call.Record
	default:
		l.records = slices.Delete(l.records, i, i+1)
	}
	return r
}

// byHand does something to what a slot owns, behind Skein's back.
func (w *world) byHand(what, slot string) {
	l := &w.linode
	l.lastID++
	own := slices.IndexFunc(l.volumes, func(v *volume) bool { return v.slot() == slot })
	switch what {
	case "add-record":
		l.records, l.theirs = append(l.records, cloud.Record{DomainID: domainID, ID: l.lastID, Type: "A", Name: slot, Target: "192.0.2.1"}), append(l.theirs, l.lastID)
	case "add-same-record":
		in := l.instances[slices.IndexFunc(l.instances, func(in *instance) bool { return in.slot == slot })]
		l.records, l.theirs = append(l.records, cloud.Record{DomainID: domainID, ID: l.lastID, Type: "A", Name: slot, Target: in.PublicIPv4}), append(l.theirs, l.lastID)
	case "delete-domain":
		l.records, l.noDomain = nil, true
	case "delete-records":
		l.records = slices.DeleteFunc(l.records, func(r cloud.Record) bool { return r.Name == slot })
	case "delete-addresses":
		l.addresses = nil
	case "attach-elsewhere":
		l.volumes[own].InstanceID = 1
	case "detach":
		w.detach(l.volumes[own])
	case "add-volume":
		label := names.VolumeLabel(state.ClusterOf(w.view()).ID, slot, "data")
		l.volumes = append(l.volumes, &volume{Volume: cloud.Volume{ID: l.lastID, Label: label, Region: "east", Status: cloud.VolumeActive, SizeGB: 10, Tags: []string{clusterTag}}})
	case "delete-volume":
		l.volumes = slices.Delete(l.volumes, own, own+1)
	default:
		panic("nothing to do by hand: " + what)
	}
}

// slotLines describes the slots, and counts what Linode really holds.
func (w *world) slotLines() (lines []string) {
	for _, s := range state.Slots.List(w.view()) {
		status := s.Status
		status.Waiting = nil
		text, _ := json.Marshal(status)
		line := fmt.Sprintf("slot %s: %s", s.Name, strings.ReplaceAll(regexp.MustCompile(`"(label|device)":"[^"]*",?`).ReplaceAllString(string(text), ""), `"`, ""))
		for _, wait := range s.Status.Waiting {
			line += " " + wait.Reason
		}
		lines = append(lines, line)
	}
	if l := &w.linode; len(l.doomed)+len(lines) > 0 {
		lines = append(lines, fmt.Sprintf("linode: %d volumes, %d addresses, %d records", len(l.volumes), len(l.addresses), len(l.records)))
	}
	return lines
}
