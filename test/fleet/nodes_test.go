package fleet

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

var port = linodesim.BalancerPort{ID: 5, ConfigID: 6}

func balanced(id int) string {
	return fmt.Sprintf("nodeBalancers: [{id: %d, configID: 6, port: 80, drainDelay: 100ms}]", id)
}

func TestARolloutKeepsTheOldMachinesWhileNewNodesAreDown(t *testing.T) {
	underBothAnswers(t, harness.Options{Inventory: 5 * time.Second, Linode: linodesim.Options{Limits: linodesim.LinodeLimits()}}, func(c cluster) {
		c.Linode.AddPort(port, linodesim.PortSpec{Region: "us-ord", Check: "http", CheckPath: "/healthz"})
		web := owner{Replicas: 2, Spec: budget(1, 0, ""), Value: "privateIP: true, " + balanced(port.ID)}
		c.settle(web)

		c.Linode.SetNewNodeStatus(linodesim.NodeDown)
		web.Image = newImage
		c.apply(web)
		c.shows("status", "JoiningBalancer", "DOWN", "check: http /healthz")
		c.rests(3, 0, 2*time.Second)

		c.Linode.SetNewNodeStatus("")
		c.skein("rollout status deployment/web")
		c.eventually(c.holds(image, counts{newImage: 2}))
		c.Must(equal("calls over the rate limit", c.Linode.Ledger().RateLimited, 0))
	})
}

func TestAUDPConfigsMachinesComeAndGo(t *testing.T) {
	underBothAnswers(t, harness.Options{}, func(c cluster) {
		c.Linode.AddPort(port, linodesim.PortSpec{Region: "us-ord", UDP: true})
		web := owner{Replicas: 1, Value: balanced(port.ID)}
		c.settle(web)
		web.Image = newImage
		m := c.settle(web)[0]
		c.Must(equal("nodes", len(c.Linode.Nodes(port)), 1))
		c.Must(equal("the node's instance", c.Linode.Nodes(port)[0].InstanceID, m.Status.Instance.ID))
		c.skein("delete deployment/web --wait")
		c.Must(equal("nodes", len(c.Linode.Nodes(port)), 0))
		c.expectEveryDeleteDrained()
	})
}

func TestANodesAddressFitsEachNodeBalancer(t *testing.T) {
	underBothAnswers(t, harness.Options{}, func(c cluster) {
		c.Linode.AddSubnet(9, "us-ord")
		for id, kind := range []string{linodesim.ConnectivityLegacy, linodesim.ConnectivityIPv6, linodesim.ConnectivityVPC} {
			c.Linode.AddPort(linodesim.BalancerPort{ID: id + 1, ConfigID: 6}, linodesim.PortSpec{Region: "us-ord", Connectivity: kind, SubnetID: 9})
		}
		in := c.instance(c.settle(owner{Replicas: 1, Value: `privateIP: true, vpc: {subnetID: 9},
  nodeBalancers: [{id: 1, configID: 6, port: 80}, {id: 2, configID: 6, port: 80}, {id: 3, configID: 6, port: 80}]`})[0])
		for id, host := range []string{in.PrivateIP, in.IPv6, in.VPCAddress} {
			c.Must(equal("address", c.Linode.Nodes(linodesim.BalancerPort{ID: id + 1, ConfigID: 6})[0].Address, net.JoinHostPort(host, "80")))
		}
	})
}
