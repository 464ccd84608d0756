package fleet

import (
	"os"
	"slices"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

func TestABundleThatCutsAgentsOffReachesOneMachineAndIsRolledBack(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.site("one"))
	machines := c.settle(configured(4, "minReadySeconds: 2, strategy: {autoRollback: true}, health: {replaceAfter: 5s}", ""))

	wait := c.Background(harness.Invocation{Args: []string{"apply", "-f", "-", "--wait"}, Stdin: c.site("two")})
	c.eventually(c.pages(machines, counts{"one": 3, "two": 1}))
	changed := slices.IndexFunc(machines, func(m *v1.Machine) bool { return c.read(m, "page") == "two" })
	c.AgentOf(machines[changed]).Kill()
	c.expect(wait(), 1, "rolled back", machines[changed].Name+" failed after the change reached it")

	c.awaitGone(machines[changed])
	c.shows("get deployment/web -o yaml", "availableReplicas: 4")
	c.Must(c.pages(c.machines(owner{}), counts{"one": 4})())
	c.ledger(5, 1)
	c.skein("rollout history deployment/web", "failed ("+machines[changed].Name)
	c.refused("rollout undo deployment/web", "no earlier revision that completed", "--to-revision")
}

func rolledSecret(value string) string {
	return "---\napiVersion: skein.dev/v1\nkind: Secret\nmetadata: {name: app}\nstringData: {key: " + value + "}\n"
}

func TestARolledSecretStopsAtItsFirstFailureThroughRestarts(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.site("one") + rolledSecret("first"))
	machines := c.settle(configured(3, "", "secrets: [{name: app, key: key, path: key, onChange: Roll}]"))
	holders := func(value string) []*v1.Machine {
		return slices.DeleteFunc(slices.Clone(machines), func(m *v1.Machine) bool { return c.read(m, "key") != value })
	}
	c.expect(c.Run(harness.Invocation{Args: []string{"plan", "-f", "-"}, Stdin: rolledSecret("second")}), 0, "1 at a time")

	cure := c.put("cursed", machines...)
	c.expect(c.TryApply(rolledSecret("second"), "--wait"), 1, "UpdateFailed", "disk is full")
	c.Must(equal("machines with the old value", len(holders("first")), 2))

	spared := holders("first")[0]
	c.StartServers(c.KillLeader())
	c.AgentOf(spared).Kill()
	c.Must(os.Remove(c.path(spared, "key")))
	c.Must(c.AgentOf(spared).Start())
	c.eventually(func() error { return equal("machines with the old value", len(holders("first")), 2) })

	cure()
	c.skein("rollout resume deployment/web --wait")
	c.Must(equal("machines with the new value", len(holders("second")), 3))
	c.ledger(3, 0)
}

func TestWaitSucceedsOnlyIfWhatWasAppliedRunsEverywhere(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.site("one"))
	web := configured(3, budget(1, 1, ""), "")
	machines := c.settle(web)

	broken := web
	broken.Image = brokenImage
	c.skein("rollout pause deployment/web")
	wait := c.Background(harness.Invocation{Args: []string{"apply", "-f", "-", "--wait"}, Stdin: broken.String()})
	c.shows("rollout history deployment/web", brokenImage)
	c.apply(web)
	c.expect(wait(), 1, "revision 2 was superseded by revision 3")
	c.skein("rollout resume deployment/web --wait")

	c.skein("standby " + ref(machines[0]))
	c.expect(c.TryApply(c.site("two"), "--wait"), 1, "may not update some of its machines", machines[0].Name+" (in standby)")
	c.Must(c.pages(machines, counts{"one": 1, "two": 2})())
	c.skein("activate " + ref(machines[0]))
	c.eventually(c.pages(machines, counts{"two": 3}))

	c.expect(c.Skein("scale", "deployment/web", "--replicas", "+2"), 1, "--replicas")
	c.ledger(3, 0)
}

func TestMachinesStayInTheOldNodeBalancerUntilTheNewSendsTraffic(t *testing.T) {
	c := start(t, harness.Options{})
	next := linodesim.BalancerPort{ID: 7, ConfigID: port.ConfigID}
	for _, p := range []linodesim.BalancerPort{port, next} {
		c.Linode.AddPort(p, linodesim.PortSpec{Region: "us-ord", Check: "connection"})
	}
	web := owner{Replicas: 2, Value: "privateIP: true, " + balanced(port.ID)}
	c.settle(web)

	c.Linode.SetNewNodeStatus(linodesim.NodeDown)
	web.Value = "privateIP: true, " + balanced(next.ID)
	c.expect(c.Run(harness.Invocation{Args: []string{"plan", "-f", "-"}, Stdin: web.String()}), 0, "1 at a time")
	c.apply(web)
	c.shows("status", "JoiningBalancer", "DOWN")
	harness.Consistently(t, time.Second, func() error {
		return equal("nodes that accept", len(slices.DeleteFunc(c.Linode.Nodes(port), func(n linodesim.Node) bool { return n.Mode != "accept" })), 2)
	})

	c.Linode.SetNewNodeStatus("")
	c.skein("rollout status deployment/web")
	c.eventually(func() error { return equal("nodes left", len(c.Linode.Nodes(port)), 0) })
	c.Must(equal("new nodes", len(c.Linode.Nodes(next)), 2))
	c.ledger(2, 0)
}
