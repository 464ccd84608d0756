package linodesim

import "time"

// KeptOptions configures what outlives instances.
type KeptOptions struct {
	VolumeTime     time.Duration // for each create, attach, detach and resize
	MaxReservedIPs int           // zero is no limit
	NoReservedIPs  bool          // the account does not have the feature

	// No source settles these, and a client must work under both answers.
	VolumeLabelsRepeat  bool // two volumes may have one label
	VolumesLinger       bool // a deleted instance's volumes stay attached for Options.Lag
	AttachWhileStarting bool // an instance that is starting takes a volume, and is not busy
	ReservedNeedsLegacy bool // Linode interfaces refuse a reserved address
	AddressReadsApart   bool // reading one reserved address does not count against Limits.Addresses
	NewVolumesHoldNoise bool // a new volume, being encrypted, reads as random bytes and not as zeros
	NoIOReady           bool // answers about volumes lack io_ready
}

// Flip gives the less likely answer to each open question.
func (o *KeptOptions) Flip() {
	o.VolumeLabelsRepeat, o.VolumesLinger, o.AttachWhileStarting, o.ReservedNeedsLegacy = true, true, true, true
	o.AddressReadsApart, o.NewVolumesHoldNoise, o.NoIOReady = true, true, true
}

// kept is what outlives instances: volumes, reserved addresses and DNS records.
type kept struct {
	volumes  []*volume
	reserved []*ReservedIP
	domains  map[int]string
	records  []Record
}

// The operations on what outlives instances.
const (
	OpListVolumes  Op = "list-volumes"
	OpGetVolume    Op = "get-volume"
	OpCreateVolume Op = "create-volume"
	OpAttachVolume Op = "attach-volume"
	OpDetachVolume Op = "detach-volume"
	OpResizeVolume Op = "resize-volume"
	OpDeleteVolume Op = "delete-volume"
	OpListIPs      Op = "list-ips"
	OpGetIP        Op = "get-ip"
	OpReserveIP    Op = "reserve-ip"
	OpDeleteIP     Op = "delete-ip"
	OpListRecords  Op = "list-records"
	OpCreateRecord Op = "create-record"
	OpUpdateRecord Op = "update-record"
	OpDeleteRecord Op = "delete-record"
	OpPrices       Op = "prices" // of volumes and reserved addresses
)

func keptEndpoints() []endpoint {
	const (
		readVolumes, writeVolumes = "volumes:read_only", "volumes:read_write"
		readIPs, writeIPs         = "ips:read_only", "ips:read_write"
		readDomains, writeDomains = "domains:read_only", "domains:read_write"
		volume, ips, records      = "/volumes/{volume}", "/networking/reserved/ips", "/domains/{domain}/records"
	)
	return []endpoint{
		{"GET", "/volumes", OpListVolumes, classList, readVolumes, (*Sim).listVolumes},
		{"POST", "/volumes", OpCreateVolume, classCreateVolume, writeVolumes, (*Sim).createVolume},
		{"GET", volume, OpGetVolume, classOther, readVolumes, onVolume((*Sim).getVolume)},
		{"POST", volume + "/attach", OpAttachVolume, classOther, writeVolumes, onVolume((*Sim).attachVolume)},
		{"POST", volume + "/detach", OpDetachVolume, classOther, writeVolumes, onVolume((*Sim).detachVolume)},
		{"POST", volume + "/resize", OpResizeVolume, classOther, writeVolumes, onVolume((*Sim).resizeVolume)},
		{"DELETE", volume, OpDeleteVolume, classOther, writeVolumes, onVolume((*Sim).deleteVolume)},
		{"GET", ips, OpListIPs, classAddresses, readIPs, mayReserve((*Sim).listReserved)},
		{"POST", ips, OpReserveIP, classOther, writeIPs, mayReserve((*Sim).reserve)},
		{"GET", ips + "/{address}", OpGetIP, classAddresses, readIPs, onReserved((*Sim).getReserved)},
		{"DELETE", ips + "/{address}", OpDeleteIP, classDeleteAddress, writeIPs, onReserved((*Sim).deleteReserved)},
		{"GET", records, OpListRecords, classList, readDomains, onDomain((*Sim).listRecords)},
		{"POST", records, OpCreateRecord, classOther, writeDomains, onDomain((*Sim).createRecord)},
		{"PUT", records + "/{record}", OpUpdateRecord, classOther, writeDomains, onRecord((*Sim).updateRecord)},
		{"DELETE", records + "/{record}", OpDeleteRecord, classOther, writeDomains, onRecord((*Sim).deleteRecord)},
		{"GET", "/volumes/types", OpPrices, classList, "", (*Sim).listVolumeTypes},
		{"GET", ips + "/types", OpPrices, classList, "", mayReserve((*Sim).listReservedTypes)},
	}
}

func (s *Sim) listVolumeTypes(r *request) reply {
	return priceList(r, object{
		"id": "volume", "label": "Storage Volume", "transfer": 0, "price": object{"hourly": 0.00015, "monthly": 0.1},
		"region_prices": []object{{"id": "id-cgk", "hourly": 0.00018, "monthly": 0.12}, {"id": "br-gru", "hourly": 0.00021, "monthly": 0.14}},
	})
}

func (s *Sim) listReservedTypes(r *request) reply {
	return priceList(r, object{
		"id": "reserved-ipv4", "label": "Reserved IPv4", "transfer": 0, "price": object{"hourly": 0.0068, "monthly": nil}, "region_prices": []object{},
	})
}

func priceList(r *request, only object) reply {
	return page(r, []object{only}, nil, func(o object) object { return o })
}

// leaveKept frees the volumes of an instance that is about to be forgotten.
func (s *Sim) leaveKept(in *instance) {
	for _, v := range s.volumesOf(in) {
		s.detach(v, s.lagIf(s.opts.Kept.VolumesLinger))
	}
}
