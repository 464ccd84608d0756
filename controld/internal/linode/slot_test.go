package linode_test

import (
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/sandbox/linodesim"
)

func volumesGoFromCreateToDelete(f *fixture) {
	f.sim.AddVolume(linodesim.Volume{Label: "theirs", Tags: []string{clusterTag + "d"}})
	v := f.succeeds(cloud.Call{Op: cloud.OpCreateVolume, Volume: cloud.Volume{Label: "db-0-data", Region: "us-ord", SizeGB: 10, Tags: []string{clusterTag}}}).Volumes[0]
	v.InstanceID, v.SizeGB = f.sim.AddInstance(linodesim.Instance{}).ID, 30
	on := func(op cloud.Op) cloud.Call { return cloud.Call{Op: op, Volume: v} }
	f.succeeds(on(cloud.OpResizeVolume))
	f.succeeds(on(cloud.OpAttachVolume))
	f.fails(on(cloud.OpAttachVolume), cloud.Invalid)
	f.fails(on(cloud.OpDeleteVolume), cloud.Invalid)
	got := f.succeeds(on(cloud.OpGetVolume)).Volumes[0]
	if got.InstanceID != v.InstanceID || !got.IOReady || got.SizeGB != 30 || got.Device != "/dev/disk/by-id/scsi-0Linode_Volume_db-0-data" {
		f.Errorf("got %+v", got)
	}
	if byLabel := f.succeeds(cloud.Call{Op: cloud.OpListVolumes, Label: "theirs"}).Volumes; len(byLabel) != 1 {
		f.Errorf("by label: %+v", byLabel)
	}
	f.succeeds(on(cloud.OpDetachVolume))
	f.succeeds(on(cloud.OpDeleteVolume))
	f.fails(on(cloud.OpGetVolume), cloud.NotFound)
	if left := f.succeeds(cloud.Call{Op: cloud.OpListVolumes, Tag: clusterTag}).Volumes; len(left) != 0 {
		f.Errorf("by tag: %+v", left)
	}
	prices := f.succeeds(cloud.Call{Op: cloud.OpPrices}).Prices
	if usual, dearer := prices.Monthly("us-ord", 50, 1), prices.Monthly("br-gru", 50, 0); *usual != 9.96 || *dearer != 7 {
		f.Errorf("the prices are %v and %v", *usual, *dearer)
	}
}

func addressesOutliveInstances(f *fixture) {
	a := f.succeeds(cloud.Call{Op: cloud.OpReserveAddress, Address: cloud.Address{Region: "us-ord", Tags: []string{clusterTag}}}).Addresses[0]
	reserved := func(s *cloud.CreateSpec) { s.ReservedIP = a.IPv4 }
	for _, setting := range []linodesim.InterfaceSetting{linodesim.LinodeByDefault, linodesim.LinodeOnly} {
		f.sim.Configure(func(o *linodesim.Options) { o.Interfaces = setting })
		in := f.succeeds(create("db-"+setting.String(), reserved)).Instance
		got := f.succeeds(cloud.Call{Op: cloud.OpListAddresses, Tag: clusterTag}).Addresses
		if in.PublicIPv4 != a.IPv4 || len(got) != 1 || got[0].InstanceID != in.ID || !got[0].Assigned {
			f.Errorf("%s: %+v has %+v", setting, in, got)
		}
		f.fails(create("second", reserved), cloud.Invalid)
		_ = f.sim.DeleteInstance(in.ID)
	}
	f.sim.Configure(func(o *linodesim.Options) { o.Kept.MaxReservedIPs = 1 })
	f.fails(cloud.Call{Op: cloud.OpReserveAddress, Address: a}, cloud.AccountLimit)
	f.succeeds(cloud.Call{Op: cloud.OpReleaseAddress, Address: a})
	f.fails(cloud.Call{Op: cloud.OpGetAddress, Address: a}, cloud.NotFound)
}

func recordsAreFoundByName(f *fixture) {
	f.sim.AddDomain(7, "example.test")
	f.sim.AddRecord(linodesim.Record{DomainID: 7, Type: "A", Name: "db-00", Target: "192.0.2.9"})
	r := f.succeeds(cloud.Call{Op: cloud.OpCreateRecord, Record: cloud.Record{DomainID: 7, Type: "A", Name: "db-0", Target: "192.0.2.1", TTL: 30}}).Records[0]
	r.Target, r.TTL = "192.0.2.2", 60
	f.succeeds(cloud.Call{Op: cloud.OpUpdateRecord, Record: r})
	r.TTL = 120
	if got := f.succeeds(cloud.Call{Op: cloud.OpListRecords, Record: r}).Records; len(got) != 1 || got[0] != r {
		f.Errorf("got %+v, want %+v", got, r)
	}
	f.succeeds(cloud.Call{Op: cloud.OpDeleteRecord, Record: r})
	f.fails(cloud.Call{Op: cloud.OpListRecords, Record: cloud.Record{DomainID: 8}}, cloud.NotFound)
}
