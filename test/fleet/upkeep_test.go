package fleet

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

func (c cluster) reboots(want int) {
	c.t.Helper()
	c.Must(equal("reboots", len(c.Linode.Ledger().Reboots), want))
}

func TestAFleetIsRebootedOnceAcrossAFailover(t *testing.T) {
	opts := harness.Options{Servers: 3}
	opts.Linode.BootTime = time.Second
	c := start(t, opts)
	web := owner{Replicas: 2}
	machines := c.settle(web)

	c.skein("cluster freeze")
	c.skein("reboot deployment/web", "2 machines will be drained and rebooted", "frozen")
	c.skein("reboot deployment/web --cancel", "cancelled for 2 machines")
	c.skein("cluster resume")

	wait := c.Background(harness.Invocation{Args: strings.Fields("reboot deployment/web --wait")})
	c.awaitCalls(linodesim.OpReboot, 1)
	c.failOver()
	c.expect(wait(), 0, "machinedeployment/web is done")
	c.reboots(2)
	c.ledger(3, 1) // One stood in.
	for i, m := range c.machines(web) {
		c.Must(equal("the same machine", m.UID, machines[i].UID))
	}
	for _, reboot := range c.Linode.Ledger().Reboots {
		// Its resume step has renamed the file that its drain wrote.
		drained := c.written(reboot.InstanceID, "resumed")
		c.Must(equal("drained first, and resumed", !drained.IsZero() && !drained.After(reboot.Time), true))
	}
	c.skein("agents upgrade --wait", "every agent is at")
	c.refused("reboot deployment/web --force", "only to the reboot of one machine")
}

func TestUpkeepRebootsOnRequestAndHoldsForAMachineThatStaysAway(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	manifest := func(upkeep string) string {
		return document("MachineDeployment", "web", `{replicas: 2, health: {replaceAfter: 3s}, strategy: {rollingUpdate: {maxUnavailable: 1}}, upkeep: `+upkeep+`,
  template: {spec: {providerSpec: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}}}}}`)
	}
	c.expect(c.TryApply(manifest(`{reboot: Always, windows: [{cron: "0 2 * *", for: 1h}]}`)), 1, "spec.upkeep.reboot", "spec.upkeep.windows[0].cron")
	c.Apply(manifest(`{reboot: WhenRequired, windows: [{cron: "0 0 29 2 *", for: 1s}]}`), "--wait")
	machines := c.Machines("")
	c.put("reboot-required", machines[0])
	c.shows("status", "WindowShut", "1 machine due a reboot: "+machines[0].Name, "the next window opens at")
	c.expect(c.Run(harness.Invocation{Args: strings.Fields("plan -f -"), Stdin: manifest("{maxLifetime: 1ms}")}), 0, "can cost up to", "2 machines would be past maxLifetime", "2 to replace")
	c.expect(c.TryApply(manifest("{maxLifetime: 1ms}"), "--max-deletes", "1"), 1, "delete or replace 2 machines")

	// The sandbox's flag outlasts the reboot.
	c.Apply(manifest("{reboot: WhenRequired}"))
	c.shows("status", "RebootFutile", machines[0].Name)
	c.reboots(1)
	c.Must(os.Remove(c.path(machines[0], "reboot-required")))

	c.BootOnly(func(in linodesim.Instance) bool { return in.ID != machines[0].Status.Instance.ID })
	c.refused("reboot deployment/web --wait", "RebootOverdue", machines[0].Name, "has not come back")
	c.shows("status", "RebootOverdue", "due a reboot")
	c.reboots(2)
	c.ledger(2, 0)
	metrics, err := c.Client.Metrics(c.Context())
	c.Must(err)
	c.Must(mentions(string(metrics), `skein_upkeep_due_machines{chore="Reboot",fleet="machinedeployment/web"} 2`))
	c.skein("delete --force " + ref(machines[0]))
	c.eventually(func() error {
		return equal("rebooted", c.machine(machines[1].Name).Status.Upkeep.RebootedAt != nil, true)
	})
	c.reboots(3)
}
