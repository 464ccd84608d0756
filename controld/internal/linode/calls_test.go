package linode_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// Each exercise runs under both answers, and again against Linode's schema.
var exercises = map[string]func(*fixture){
	"create carries every field":            createCarriesEveryField,
	"listing is paged and exact":            listingIsPagedAndExact,
	"retag keeps other tags":                retagKeepsOtherTags,
	"only maintenance under way counts":     onlyMaintenanceUnderWayCounts,
	"catalog has regional prices":           catalogHasRegionalPrices,
	"nodes are added once, drained, gone":   nodesAreAddedOnce,
	"groups are made once, filled, removed": groupsAreFoundByTheirLabel,
	"networks work under every setting":     networksWorkUnderEverySetting,
	"creates follow a changed account":      createsFollowAChangedAccount,
	"nodes show their health and check":     nodesShowTheirHealthAndCheck,
	"survey tells missing from unknown":     surveyTellsMissingFromUnknown,
	"volumes go from create to delete":      volumesGoFromCreateToDelete,
	"addresses outlive instances":           addressesOutliveInstances,
	"a reboot reaches its instance":         aRebootReachesItsInstance,
	"a shutdown reaches its instance":       aShutdownReachesItsInstance,
	"records are found by name":             recordsAreFoundByName,
}

func TestCalls(t *testing.T) {
	for name, exercise := range exercises {
		t.Run(name, func(t *testing.T) { underBothAnswers(t, exercise) })
	}
}

func createCarriesEveryField(f *fixture) {
	got := f.succeeds(create("web-1", func(s *cloud.CreateSpec) {
		s.AuthorizedKeys, s.AuthorizedUsers = []string{"ssh-ed25519 AAAA ops\r\n"}, []string{"ops"}
		s.PrivateIP, s.BackupsEnabled, s.DiskEncryption, s.UserData = true, true, "disabled", "#!/bin/sh\necho é\n"
	})).Instance
	in, _ := f.sim.Instance(got.ID)
	if in.RootPassword != "" || len(in.AuthorizedKeys) != 1 || len(in.AuthorizedUsers) != 1 || !in.BackupsEnabled ||
		in.DiskEncryption != "disabled" || in.UserData != "#!/bin/sh\necho é\n" {
		f.Errorf("Linode holds %+v", in)
	}
	if got.PublicIPv4 != in.PublicIPv4 || got.PrivateIP != in.PrivateIP || got.PrivateIP == "" || got.IPv6 != in.IPv6 {
		f.Errorf("got %+v for %+v", got, in)
	}
	a, _ := f.sim.Instance(f.succeeds(create("web-2")).Instance.ID)
	b, _ := f.sim.Instance(f.succeeds(create("web-3")).Instance.ID)
	if a.RootPassword == b.RootPassword {
		f.Error("two instances share a root password")
	}
	f.succeeds(cloud.Call{Op: cloud.OpDelete, InstanceID: got.ID})
}

func listingIsPagedAndExact(f *fixture) {
	f.sim.AddInstance(linodesim.Instance{Tags: []string{clusterTag + "d"}})
	f.sim.AddInstance(linodesim.Instance{Tags: []string{clusterTag}, Account: "other"})
	var want, got []int
	for range cloud.PageSize + 1 {
		want = append(want, f.sim.AddInstance(linodesim.Instance{Tags: []string{"SKEIN-ABC"}}).ID)
	}
	for page := 1; page <= 2; page++ {
		result := f.succeeds(cloud.Call{Op: cloud.OpList, Tag: clusterTag, Page: page})
		if result.Pages != 2 {
			f.Fatalf("%d pages", result.Pages)
		}
		for _, in := range result.Instances {
			got = append(got, in.ID)
		}
	}
	if !slices.Equal(got, want) || f.sim.Ledger().Count(linodesim.OpList) != 2 {
		f.Errorf("listed %d of %d", len(got), len(want))
	}
}

func retagKeepsOtherTags(f *fixture) {
	id := f.sim.AddInstance(linodesim.Instance{Tags: []string{"theirs", "OLD"}}).ID
	got := f.succeeds(cloud.Call{Op: cloud.OpRetag, InstanceID: id, AddTags: []string{"new"}, RemoveTags: []string{"old"}})
	if !slices.Equal(got.Instance.Tags, []string{"theirs", "new"}) {
		f.Errorf("tags %v", got.Instance.Tags)
	}
	f.succeeds(cloud.Call{Op: cloud.OpRetag, InstanceID: id, RemoveTags: got.Instance.Tags})
	if in, _ := f.sim.Instance(id); len(in.Tags) != 0 {
		f.Errorf("the last tags stayed: %v", in.Tags)
	}
}

func onlyMaintenanceUnderWayCounts(f *fixture) {
	var last int
	for _, status := range []string{linodesim.MaintenancePending, linodesim.MaintenanceCompleted, linodesim.MaintenanceStarted} {
		last = f.sim.AddInstance(linodesim.Instance{}).ID
		if err := f.sim.SetMaintenance(last, status); err != nil {
			f.Fatal(err)
		}
	}
	if got := f.succeeds(cloud.Call{Op: cloud.OpMaintenance}).Maintenance; !slices.Equal(got, []int{last}) {
		f.Errorf("got %v, want %d", got, last)
	}
}

func catalogHasRegionalPrices(f *fixture) {
	c := f.succeeds(cloud.Call{Op: cloud.OpCatalog}).Catalog
	if plan := c.Types["g6-standard-1"]; plan.Instance.In("us-ord") != 12 || plan.Instance.In("id-cgk") != 14.4 || plan.Backups.In("br-gru") != 3.5 {
		f.Errorf("prices %+v", plan)
	}
	if got := c.Types["g8-dedicated-4-2"].Instance.In("us-ord"); got != 43.8 { // It has only an hourly price.
		f.Errorf("730 hours at $0.06 cost %v", got)
	}
	if !c.Regions["us-ord"].Can(cloud.CanMetadata) || c.Regions[linodesim.RegionWithoutMetadata].Can(cloud.CanMetadata) ||
		!c.Images["linode/debian12"].CloudInit || c.Images[linodesim.ImageWithoutCloudInit].CloudInit {
		f.Errorf("capabilities %+v", c)
	}
}

func nodesAreAddedOnce(f *fixture) {
	made := f.succeeds(create("web-1", func(s *cloud.CreateSpec) { s.PrivateIP, s.SubnetID = true, subnetID })).Instance
	in, _ := f.sim.Instance(made.ID)
	hosts := map[string]string{"legacy": in.PrivateIP, "ipv6": in.IPv6, "vpc": in.VPCAddress, "undefined": in.PrivateIP}
	for connectivity, host := range hosts {
		balancer := f.addPort(linodesim.PortSpec{Connectivity: connectivity, SubnetID: subnetID}, linodesim.Node{Label: "theirs", Address: "[2001:db8::1]:80"})
		add := addNode(balancer, in)
		f.sim.Inject(linodesim.Fault{Kind: linodesim.Drop, Op: linodesim.OpAddNode, Lie: true, Count: 1})
		f.fails(add, cloud.Outage)
		node := f.succeeds(add).Node
		node.Mode = cloud.ModeDrain
		f.succeeds(cloud.Call{Op: cloud.OpSetNodeMode, Balancer: balancer, Node: node})
		if got := f.succeeds(cloud.Call{Op: cloud.OpListNodes, Balancer: balancer}).Nodes; len(got) != 2 || got[1] != node || node.Host != host {
			f.Fatalf("%s: nodes %+v, want theirs and %+v at %s", connectivity, got, node, host)
		}
		remove := cloud.Call{Op: cloud.OpRemoveNode, Balancer: balancer, Node: node}
		f.succeeds(remove)
		f.fails(remove, cloud.NotFound)
	}
}

func nodesShowTheirHealthAndCheck(f *fixture) {
	in, _ := f.sim.Instance(f.succeeds(create("web-1")).Instance.ID)
	balancer := f.addPort(linodesim.PortSpec{UDP: true, Check: "http", CheckPath: "/up"})
	add := addNode(balancer, in)
	if first, again := f.succeeds(add).Node, f.succeeds(add).Node; first.ID != again.ID || first.Mode != "none" {
		f.Errorf("added %+v, then %+v", first, again)
	}
	reads := f.sim.Ledger().Count(linodesim.OpBalancer)
	for _, status := range []string{cloud.NodeUnknown, cloud.NodeDown, cloud.NodeUp} {
		if err := f.sim.SetNodeStatus(in.ID, status); err != nil {
			f.Fatal(err)
		}
		got := f.succeeds(cloud.Call{Op: cloud.OpListNodes, Balancer: balancer})
		if got.Nodes[0].Status != status || got.Port != (cloud.Port{UDP: true, Check: cloud.CheckHTTP, CheckPath: "/up", CheckInterval: 5 * time.Second}) {
			f.Errorf("want %s, got %+v on %+v", status, got.Nodes, got.Port)
		}
	}
	if n := f.sim.Ledger().Count(linodesim.OpBalancer) - reads; n > 1 {
		f.Errorf("three polls read the config %d times", n)
	}
	for connectivity, setting := range map[string]string{"legacy": "set privateIP: true", "vpc": "set vpc.subnetID"} {
		if reason := f.fails(addNode(f.addPort(linodesim.PortSpec{Connectivity: connectivity}), in), cloud.Invalid).Err.Reason; !strings.Contains(reason, setting) {
			f.Errorf("%s: got %q", connectivity, reason)
		}
	}
}

func surveyTellsMissingFromUnknown(f *fixture) {
	expiry := time.Now().Add(time.Hour).Truncate(time.Second)
	f.sim.AddToken(linodesim.Credential{Token: linodesim.DefaultToken, Expiry: expiry})
	f.sim.AddToken(linodesim.Credential{Token: "another"})
	f.sim.AddUser("ops")
	f.sim.Configure(func(o *linodesim.Options) { o.DefaultFirewalls.PublicInterface, o.ForcedBackups = firewallID, true })
	there := f.addPort(linodesim.PortSpec{Connectivity: "vpc", SubnetID: subnetID})
	noConfig := cloud.Balancer{ID: there.ID, ConfigID: 1}
	ask := cloud.Call{Op: cloud.OpSurvey, Question: &cloud.Question{
		Balancers: []cloud.Balancer{there, noConfig, {ID: 1, ConfigID: 1}}, Firewalls: []int{firewallID, 1}, Subnets: []int{subnetID, 1}, Users: []string{"ops", "nobody"},
	}}
	s := f.succeeds(ask).Survey
	found := fmt.Sprint(s.Settings.Value, s.Firewalls.Value, s.NodeBalancers[there.ID].Value, s.FirewallsOn[firewallID].Value, s.Subnets[subnetID].Value, s.UserKeys["ops"].Value)
	if want := "{" + cloud.LinodeByDefault + " true true} {0 11 0} {us-ord vpc false [22]} true {22 us-ord} 1"; found != want || !s.Token.Expiry.Value.Equal(expiry) {
		f.Errorf("found %s and %v, want %s and %v", found, s.Token.Expiry, want, expiry)
	}
	if !s.NodeBalancers[1].Missing() || !s.Ports[noConfig].Missing() || !s.FirewallsOn[1].Missing() || !s.Subnets[1].Missing() || !s.UserKeys["nobody"].Missing() {
		f.Errorf("something is not missing in %+v", s)
	}

	f.sim.AddToken(linodesim.Credential{Token: linodesim.DefaultToken, Scopes: []string{"linodes:read_write"}})
	s = f.succeeds(ask).Survey
	for _, err := range []*cloud.Error{s.Settings.Err, s.Firewalls.Err, s.Token.Expiry.Err, s.NodeBalancers[1].Err, s.FirewallsOn[1].Err, s.UserKeys["nobody"].Err} {
		if err == nil || err.Fault != cloud.MissingScope {
			f.Errorf("a narrow token gave %#v", err)
		}
	}
}

func groupsAreFoundByTheirLabel(f *fixture) {
	named := cloud.Group{Label: "skein-web-1", Region: "us-ord"}
	group := f.succeeds(cloud.Call{Op: cloud.OpCreateGroup, Group: named}).Groups[0]
	if again := f.succeeds(cloud.Call{Op: cloud.OpFindGroup, Group: named}).Groups[0]; again != group || group.Limit != 5 {
		f.Fatalf("got %+v, then %+v", group, again)
	}
	inGroup := func(s *cloud.CreateSpec) { s.GroupID = group.ID }
	for i := range group.Limit {
		f.succeeds(create(fmt.Sprintf("web-%d", i), inGroup))
	}
	f.fails(create("one-too-many", inGroup), cloud.Invalid)
	f.fails(cloud.Call{Op: cloud.OpDeleteGroup, Group: group}, cloud.Invalid)
	for _, in := range f.sim.Instances() {
		if err := f.sim.DeleteInstance(in.ID); err != nil {
			f.Fatal(err)
		}
	}
	f.succeeds(cloud.Call{Op: cloud.OpDeleteGroup, Group: group})
	f.fails(cloud.Call{Op: cloud.OpDeleteGroup, Group: group}, cloud.NotFound)
}

func networksWorkUnderEverySetting(f *fixture) {
	var networks []cloud.CreateSpec
	for _, n := range []cloud.CreateSpec{{}, {SubnetID: subnetID}, {SubnetID: subnetID, NAT1To1: true}} {
		for i := range 4 {
			n.PrivateIP, n.FirewallID = i&1 != 0, i/2*firewallID
			networks = append(networks, n)
		}
	}
	narrow := []string{"linodes:read_write", "firewall:read_write", "vpc:read_write"}
	made := 0
	for setting := range linodesim.InterfaceSetting(4) {
		for _, defaults := range []linodesim.DefaultFirewalls{{}, {Linode: 7, PublicInterface: 7, VPCInterface: 7}, {Linode: 7, PublicInterface: 7}} {
			for _, scopes := range [][]string{nil, narrow, narrow[:1]} {
				f.sim.Configure(func(o *linodesim.Options) {
					o.Interfaces, o.DefaultFirewalls, o.Switches.AttachNeedsScopes = setting, defaults, o.Switches.AttachNeedsScopes && len(scopes) != 1
				})
				f.sim.AddToken(linodesim.Credential{Token: linodesim.DefaultToken, Scopes: scopes})
				f.connect(linode.Options{URL: f.url})
				for _, want := range networks {
					about := fmt.Sprintf("%v, defaults %v, scopes %v, %+v", setting, defaults, scopes, want.Network())
					next := func() cloud.Call {
						made++
						return create(fmt.Sprint("web-", made), func(s *cloud.CreateSpec) {
							s.SubnetID, s.NAT1To1, s.FirewallID, s.PrivateIP = want.SubnetID, want.NAT1To1, want.FirewallID, want.PrivateIP
						})
					}
					if want.PrivateIP && setting == linodesim.LinodeOnly {
						if reason := f.fails(next(), cloud.Invalid).Err.Reason; !strings.Contains(reason, "interfaces_for_new_linodes") {
							f.Errorf("%s: got %q", about, reason)
						}
						continue
					}
					if scopes != nil && (setting == linodesim.LinodeOnly) { // It has to learn from refusals.
						f.succeeds(next())
					}
					before := f.sim.Ledger().Count(linodesim.OpCreate)
					in, _ := f.sim.Instance(f.succeeds(next()).Instance.ID)
					firewall := cmp.Or(want.FirewallID, defaults.Linode)
					if in.InterfaceGeneration == "linode" && want.NAT1To1 {
						firewall = cmp.Or(want.FirewallID, defaults.VPCInterface)
					}
					if in.SubnetID != want.SubnetID || in.NAT1To1 != want.NAT1To1 || in.FirewallID != firewall || (in.PrivateIP != "") != want.PrivateIP {
						f.Errorf("%s: got %+v", about, in)
					}
					if n := f.sim.Ledger().Count(linodesim.OpCreate) - before; n != 1 {
						f.Errorf("%s: %d requests", about, n)
					}
				}
			}
		}
		f.fails(create("bad-subnet", func(s *cloud.CreateSpec) { s.SubnetID = 1 }), cloud.Invalid)
		f.fails(create("bad-firewall", func(s *cloud.CreateSpec) { s.FirewallID = 1 }), cloud.Invalid)
	}
}

func createsFollowAChangedAccount(f *fixture) {
	for i, change := range []func(*linodesim.Options){
		func(o *linodesim.Options) { o.DefaultFirewall = true },
		func(o *linodesim.Options) { o.DefaultFirewall = false },
		func(o *linodesim.Options) { o.Interfaces = linodesim.LegacyOnly },
		func(o *linodesim.Options) { o.Interfaces = linodesim.LinodeOnly },
	} {
		f.sim.Configure(change)
		f.succeeds(create(fmt.Sprint("web-", i)))
	}
}

func aShutdownReachesItsInstance(f *fixture) {
	id := f.sim.AddInstance(linodesim.Instance{Label: "web", Region: "us-ord"}).ID
	f.succeeds(cloud.Call{Op: cloud.OpShutdown, InstanceID: id})
	if shutdowns := f.sim.Ledger().Shutdowns; len(shutdowns) != 1 || shutdowns[0].InstanceID != id {
		f.Errorf("the shutdowns are %+v", shutdowns)
	}
	f.fails(cloud.Call{Op: cloud.OpShutdown, InstanceID: id}, cloud.Outage) // Linode is busy with the first.
	f.fails(cloud.Call{Op: cloud.OpShutdown, InstanceID: id + 1}, cloud.NotFound)
}

func aRebootReachesItsInstance(f *fixture) {
	id := f.sim.AddInstance(linodesim.Instance{Label: "web", Region: "us-ord"}).ID
	f.succeeds(cloud.Call{Op: cloud.OpReboot, InstanceID: id})
	if reboots := f.sim.Ledger().Reboots; len(reboots) != 1 || reboots[0].InstanceID != id {
		f.Errorf("the reboots are %+v", reboots)
	}
	f.fails(cloud.Call{Op: cloud.OpReboot, InstanceID: id + 1}, cloud.NotFound)
}
