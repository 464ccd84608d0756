package fleet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

// Most switches make no difference to a user, and the other tests show that.
// These are the ones that no ordinary fleet meets.

func TestWhatLinodeMayRefuseComesUpOrSaysWhy(t *testing.T) {
	t.Parallel()
	for name, switches := range linodesim.BothAnswers() {
		t.Run(name, func(t *testing.T) {
			c := start(t, harness.Options{Linode: linodesim.Options{Switches: switches, Interfaces: linodesim.LinodeOnly, TokenScopes: "linodes:read_write"}})
			c.Linode.AddSubnet(9, "us-ord")
			var tags []string
			for i := range 17 {
				tags = append(tags, fmt.Sprint("tag", i))
			}
			tagged := owner{Name: "tagged", Replicas: 1, Value: "tags: [" + strings.Join(tags, ", ") + "]"}
			inVPC := owner{Name: "vpc", Replicas: 1, Value: "vpc: {subnetID: 9}"}
			c.apply(tagged)
			c.apply(inVPC)
			if switches.TagLimit {
				c.says(tagged.ref(), "InvalidField", "Too many tags")
			} else {
				c.settle(tagged)
			}
			if switches.AttachNeedsScopes {
				c.says(inVPC.ref(), "MissingScope")
				c.skein("doctor", "vpc:read_write")
				c.useToken(linodesim.Credential{Token: "a-wider-token", Scopes: []string{"linodes:read_write", "vpc:read_write"}})
			}
			in := c.instance(c.settle(inVPC)[0])
			c.Must(equal("subnet and firewall", fmt.Sprint(in.SubnetID, in.FirewallID), "9 0"))
		})
	}
}

// Admission could not ask, so this reaches the planner. Such a node would get no traffic.
func TestAMachineNeverJoinsANodeBalancerOfAnotherRegion(t *testing.T) {
	underBothAnswers(t, harness.Options{}, func(c cluster) {
		c.Linode.AddBalancer(port, "us-iad")
		end := c.Linode.Inject(linodesim.Fault{Kind: linodesim.Outage, Op: linodesim.OpBalancer})
		web := owner{Replicas: 1, Value: "privateIP: true, " + balanced(port.ID)}
		c.expect(c.TryApply(web.String()), 0, "could not be checked")
		end()
		c.says(web.ref(), "InvalidField", "is in us-iad")
		c.Must(equal("nodes", len(c.Linode.Nodes(port)), 0))
	})
}

func TestAnExpiredTokenLosesNoMachine(t *testing.T) {
	underBothAnswers(t, harness.Options{}, func(c cluster) {
		c.settle(owner{Replicas: 1})
		c.useToken(linodesim.Credential{Token: "an-expired-token", Expiry: time.Now()})
		c.apply(owner{Replicas: 2})
		c.shows("status", "BadToken")
		c.refused("doctor", "may have expired")
		c.useToken(linodesim.Credential{Token: "the-next-token"})
		c.settle(owner{Replicas: 2})
		c.ledger(2, 0)
	})
}
