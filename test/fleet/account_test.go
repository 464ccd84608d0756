package fleet

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

func TestTheExampleFleetComesUpOnANewAccount(t *testing.T) {
	underBothAnswers(t, harness.Options{}, func(c cluster) {
		c.MustSkein("apply", "--wait", "-f", filepath.Join(harness.Root(c.t), "examples/machinedeployment.yaml"))
		c.ledger(3, 0)
		for _, m := range c.Machines("") {
			c.Must(mentions(c.instance(m).UserData, "n="+m.Name+"; hostname"))
			c.Must(equal("firewall", c.instance(m).FirewallID, 0))
		}
	})
}

// The adapter's tests try each combination. Here the token cannot read the account, and must learn from refusals.
func TestAFleetComesUpUnderEachSettingWithTheLeastScopes(t *testing.T) {
	least := linodesim.Options{TokenScopes: "linodes:read_write"}
	underBothAnswers(t, harness.Options{Linode: least}, func(c cluster) {
		for i, setting := range []linodesim.InterfaceSetting{linodesim.LegacyByDefault, linodesim.LinodeByDefault, linodesim.LegacyOnly, linodesim.LinodeOnly} {
			c.Linode.Configure(func(o *linodesim.Options) { o.Interfaces, o.DefaultFirewall = setting, i%2 == 0 })
			in := c.instance(c.settle(owner{Name: fmt.Sprint("web", i), Replicas: 1})[0])
			c.Must(equal("has the default firewall", in.FirewallID == linodesim.DefaultFirewallID, i%2 == 0))
		}
		c.Must(mentions(c.Apply(owner{Replicas: 1, Value: "privateIP: true"}.String()).Stderr, "could not be checked", "account:read_only"))
		c.says("deployment/web", "InvalidField", "interfaces_for_new_linodes")
		c.ledger(4, 0)
	})
}

func TestWhatTheAccountCannotHaveIsRefusedBeforeItCosts(t *testing.T) {
	underBothAnswers(t, harness.Options{}, func(c cluster) {
		c.Linode.AddUser("alice")
		c.Linode.AddImage("private/1", false)
		c.Linode.AddSubnet(8, "us-ord")
		c.Linode.AddSubnet(9, "us-ord")
		c.Linode.AddSubnet(10, "us-iad")
		for id, spec := range map[int]linodesim.PortSpec{
			1: {Region: "us-ord"}, 2: {Region: "us-iad"}, 3: {Region: "us-ord", Connectivity: linodesim.ConnectivityLegacy},
			4: {Region: "us-ord", Connectivity: linodesim.ConnectivityVPC, SubnetID: 9},
		} {
			c.Linode.AddPort(linodesim.BalancerPort{ID: id, ConfigID: 6}, spec)
		}
		c.Linode.Configure(func(o *linodesim.Options) { o.Interfaces = linodesim.LinodeOnly })
		with := func(value string) string { return owner{Replicas: 1, Value: value}.String() }
		for _, bad := range []struct{ manifest, place, cause string }{
			{with(balanced(99)), "nodeBalancers[0].id", "NodeBalancer 99 does not exist"},
			{with("nodeBalancers: [{id: 1, configID: 7, port: 80}]"), "nodeBalancers[0].configID", "config 7 of NodeBalancer 1 does not exist"},
			{with(balanced(2)), "nodeBalancers[0].id", "is in us-iad"},
			{owner{Kind: pool, Spec: "failureDomains: [us-ord, us-iad]", Value: balanced(1)}.String(), "nodeBalancers[0].id", "would be in us-iad"},
			{with(balanced(3)), "nodeBalancers[0].id", "set privateIP: true"},
			{with(balanced(4) + ", vpc: {subnetID: 8}"), "nodeBalancers[0].id", "made with VPC 9"},
			{with("firewallID: 7"), "firewallID", "firewall 7 does not exist"},
			{with("vpc: {subnetID: 7}"), "vpc.subnetID", "subnet 7 does not exist"},
			{with("vpc: {subnetID: 10}"), "vpc.subnetID", "is in us-iad"},
			{strings.Replace(with("vpc: {subnetID: 9}"), "us-ord", "us-east", 1), "value.vpc", "us-east has no VPCs"},
			{strings.NewReplacer("us-ord", "us-east", "g6-nanode-1", "g7-premium-2").Replace(with("")), "value.type", "Premium Plans"},
			{with("authorizedUsers: [alice, bob]"), "authorizedUsers[1]", "bob does not exist"},
			{with("privateIP: true"), "value.privateIP", "interfaces_for_new_linodes"},
			{owner{Image: "linode/alpine3.23"}.String(), "value.image", "cannot install the agent"},
			{owner{Image: "linode/arch"}.String(), "value.image", "cannot install the agent"},
			{owner{Image: "linode/gentoo"}.String(), "value.image", "cannot install the agent"},
			{owner{Image: "private/1"}.String(), "value.image", "cloud_init: true"},
			{with("userData: apt-get install jq"), "value.userData", "cloud-init would ignore it"},
		} {
			c.WriteFile("bad.yaml", bad.manifest)
			c.refused("apply -f bad.yaml", "bad.yaml:", bad.place, bad.cause)
		}
		c.WriteFile("bad.yaml", with(balanced(99)))
		c.refused("plan -f bad.yaml", "NodeBalancer 99")
		c.refused("get deployment/web")
		c.ledger(0, 0)

		// A running fleet is judged by what it adds, and a reference that has since gone blocks nothing.
		c.apply(owner{Value: balanced(1)})
		c.refused("apply -f bad.yaml", "NodeBalancer 99")
		c.Linode.DeleteBalancer(linodesim.BalancerPort{ID: 1, ConfigID: 6})
		c.expect(c.TryApply(owner{Value: balanced(1) + ", authorizedUsers: [alice]"}.String()), 0, "warning: NodeBalancer 1 does not exist")

		c.Linode.Inject(linodesim.Fault{Kind: linodesim.Outage, Op: linodesim.OpBalancer})
		c.expect(c.TryApply(owner{Value: balanced(99)}.String()), 0, "warning: NodeBalancer 99 could not be checked")
	})
}

func TestPlanTellsWhatTheAccountAdds(t *testing.T) {
	c := start(t, harness.Options{})
	c.WriteFile("web.yaml", owner{Replicas: 2}.String())
	c.Must(equal("has a note", strings.Contains(c.skein("plan -f web.yaml", "$10 a month"), "note"), false))

	c.Linode.Configure(func(o *linodesim.Options) { o.DefaultFirewall, o.ForcedBackups = true, true })
	c.skein("plan -f web.yaml", "$14 a month", "includes backups", "default firewall 9000")

	c.WriteFile("web.yaml", edit(owner{Replicas: 2, Value: "firewallID: 9000"}, "g6-nanode-1", "g8-dedicated-4-2")) // It has only an hourly price.
	out := c.skein("plan -f web.yaml", "$98.55 a month", "only an hourly price", "730 hours at $0.06")
	c.Must(equal("names the default firewall", mentions(out, "default firewall") == nil, false))
}

func TestPastedValuesReachTheInstanceMended(t *testing.T) {
	c := start(t, harness.Options{})
	encoded := base64.StdEncoding.EncodeToString([]byte("#!/bin/sh\r\necho pasted\r\n"))
	in := c.instance(c.settle(owner{Replicas: 1, Value: fmt.Sprintf("authorizedKeys: [%q], userData: %s", sshKey+"\n", encoded)})[0])
	c.Must(equal("key", in.AuthorizedKeys[0], sshKey))
	c.Must(equal("has the script", strings.Contains(in.UserData, "text/x-shellscript\n\n#!/bin/sh\necho pasted\n"), true))
}

func TestWritesThatHadNoEffectAreRepeated(t *testing.T) {
	underBothAnswers(t, harness.Options{}, func(c cluster) {
		c.Linode.AddBalancer(port, "us-ord")
		ignored := []linodesim.Op{linodesim.OpAddNode, linodesim.OpUpdate, linodesim.OpSetNode, linodesim.OpRemoveNode, linodesim.OpDelete, linodesim.OpDeleteGroup}
		for _, op := range ignored {
			c.Linode.Inject(linodesim.Fault{Kind: linodesim.NoEffect, Op: op, Count: 1})
		}
		web := owner{Replicas: 1, Value: "antiAffinity: true, " + balanced(port.ID)}
		m := c.settle(web)[0]
		c.Must(equal("nodes", len(c.Linode.Nodes(port)), 1))
		web.Value += ", tags: [blue]"
		c.apply(web)
		c.eventually(func() error { return mentions(fmt.Sprint(c.instance(m).Tags), "blue") })

		c.skein("delete deployment/web --wait")
		c.Must(equal("instances, nodes and groups left", len(c.Linode.Instances())+len(c.Linode.Nodes(port))+len(c.Linode.Groups()), 0))
		for _, op := range ignored {
			if n := c.Linode.Ledger().Count(op); n < 2 || n > 4 {
				c.t.Errorf("%s was sent %d times", op, n)
			}
		}
	})
}

func TestALongRateLimitShowsWithItsEnd(t *testing.T) {
	c := start(t, harness.Options{})
	c.Linode.Inject(linodesim.Fault{Kind: linodesim.Throttled, Op: linodesim.OpCreate, Delay: 8 * time.Second, Count: 1})
	c.apply(owner{Replicas: 1})
	c.shows("status", "RateLimited", "the limit resets at 20")
	c.skein("rollout status deployment/web")
	c.Must(equal("still shown", strings.Contains(c.skein("status"), "RateLimited"), false))
	c.Must(equal("creates sent", c.Linode.Ledger().Count(linodesim.OpCreate), 2))
}
