package linode_test

import (
	"fmt"
	"net/http"
)

// volumes comes while the first instance is still starting.
func (q *inquiry) volumes() {
	spec := body{"label": q.name, "region": "us-ord", "size": 10, "tags": []string{q.name}}
	made := q.buy(q.token, volumesPath, spec)
	if !made.ok() {
		q.leave("creating a volume gave "+made.String(), "VolumeLabelsRepeat", "AttachWhileStarting", "NoIOReady", "VolumesLinger")
		return
	}
	path := volumesPath + "/" + made.key()
	attach := func() said { return q.post(path+"/attach", body{"linode_id": q.first.ID}) }
	answer := attach()
	if in := q.get(q.firstPath()); in.ok() && in.Status != "running" && (answer.ok() || answer.mentions("busy")) {
		q.settle("AttachWhileStarting", !answer.ok(), answer.String())
	}
	if second := q.buy(q.token, volumesPath, spec); second.ok() || second.refused() && second.mentions("label") {
		q.settle("VolumeLabelsRepeat", !second.ok(), second.String())
	}
	var v said
	if !q.await(func() bool {
		if v = q.get(path); v.ok() && v.InstanceID == 0 {
			answer = attach()
		}
		return v.InstanceID == q.first.ID && v.Status == "active" && (v.IOReady == nil || *v.IOReady)
	}) {
		q.leave("the volume did not become ready; its attach gave "+answer.String(), "NoIOReady", "VolumesLinger")
		return
	}
	q.volume = path
	q.settle("NoIOReady", v.IOReady != nil, "")
}

func (q *inquiry) volumeAfterDelete() {
	if q.volume == "" {
		return
	}
	if v := q.get(q.volume); v.ok() {
		q.settle("VolumesLinger", v.InstanceID == 0, "")
	}
}

func (q *inquiry) addresses() {
	ip := q.buy(q.token, addressesPath, body{"region": "us-ord", "tags": []string{q.name}})
	if !ip.ok() {
		q.leave("reserving an address gave "+ip.String(), "AddressReadsApart", "ReservedNeedsLegacy")
		return
	}
	all, one := q.get(addressesPath).header.Get("X-RateLimit-Limit"), q.get(addressesPath+"/"+ip.key()).header.Get("X-RateLimit-Limit")
	if all != "" && one != "" {
		q.settle("AddressReadsApart", all == one, fmt.Sprintf("%s calls for the list, and %s for one", all, one))
	}
	public := body{"public": body{"ipv4": body{"addresses": []body{{"address": ip.Address, "primary": true}}}}, "firewall_id": -1}
	q.accepted("ReservedNeedsLegacy", q.create("-reserved", linodeInterfaces(public)), "reserved", "address")
}

// recordsWork names the finding about DNS records, for which the simulator has no switch.
const recordsWork = "records"

// records makes, changes and finds an A record as a slot does.
func (q *inquiry) records() {
	if q.domain == "" {
		q.leave("it takes a domain: set SKEIN_LIVE_DOMAIN_ID", recordsWork)
		return
	}
	const moved = "192.0.2.2"
	path := "/v4/domains/" + q.domain + "/records"
	answer := q.buy(q.token, path, body{"type": "A", "name": q.name, "target": "192.0.2.1", "ttl_sec": 30})
	if answer.ok() {
		answer = q.send(q.token, http.MethodPut, path+"/"+answer.key(), body{"target": moved})
	}
	if answer.ok() {
		answer = q.send(q.token, http.MethodGet, path, body{"name": q.name})
	}
	if !answer.ok() {
		q.leave(answer.String(), recordsWork)
		return
	}
	q.settle(recordsWork, len(answer.Data) == 1 && answer.Data[0].Target == moved, "")
}
