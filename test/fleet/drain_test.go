package fleet

import (
	"testing"
	"time"

	"github.com/skein-fleet/skein/test/harness"
)

func TestHooksHoldADeleteBeforeAndAfterItsDrain(t *testing.T) {
	c := start(t, harness.Options{})
	machines := c.settle(owner{Replicas: 2})
	const before, after = "pre-drain.hook.skein.dev/dns", "pre-terminate.hook.skein.dev/backup"
	for _, m := range machines {
		c.skein("annotate " + ref(m) + " " + before + "=ops " + after + "=ops")
	}
	m, forced := machines[0], machines[1]
	c.skein("delete deployment/web")
	c.says(ref(m), "PreDrainHook", before+"-")
	c.Must(equal("drained", c.has(m, "drained"), false))
	c.skein("annotate " + ref(m) + " " + before + "-")
	c.says(ref(m), "PreTerminateHook", after+"-")
	c.Must(equal("drained", c.has(m, "drained"), true))
	c.ledger(2, 0)
	c.skein("annotate " + ref(m) + " " + after + "-")
	c.awaitGone(m)

	c.skein("delete " + ref(forced) + " --force --wait")
	c.awaitEvent("DrainWaived", "forced")
	c.Must(equal("drained", c.has(forced, "drained"), false))
}

func TestOnlyTheDeletePolicyGivesUpOnALiveAgentsDrain(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: quickBeat})
	for _, policy := range []struct{ name, onTimeout string }{{"hold", "Hold"}, {"lost", "DeleteIfLost"}, {"delete", "Delete"}} {
		o := owner{Name: policy.name, Replicas: 1, Spec: "health: {replaceAfter: 3s, maxUnhealthy: 100%}", Drain: "timeout: 1s, onTimeout: " + policy.onTimeout}
		c.put("busy", c.settle(o)...)
		c.skein("delete " + o.ref())
	}
	c.awaitEvent("DrainWaived", "onTimeout: Delete")
	c.says("deployment/hold", "DrainTimedOut", "--force")
	c.says("deployment/lost", "DrainTimedOut")
	c.rests(3, 1, time.Second)

	held, lost := c.machines(owner{Name: "hold"})[0], c.machines(owner{Name: "lost"})[0]
	c.AgentOf(held).Kill()
	c.AgentOf(lost).Kill()
	c.awaitGone(lost)
	c.awaitEvent("DrainWaived", "silent for replaceAfter")
	c.rests(3, 2, 2*time.Second)
	c.Must(c.AgentOf(held).Start())
	c.put("busy", held)()
	c.awaitGone(held)
}

func TestADeadAgentsDrainDeadlineSurvivesAFailover(t *testing.T) {
	c := start(t, harness.Options{Servers: 3, Heartbeat: quickBeat})
	web := owner{Replicas: 1, Drain: "onTimeout: Delete"}
	m := c.settle(web)[0]
	c.AgentOf(m).Kill()
	c.skein("scale deployment/web --replicas 0")
	c.says(ref(m), "DrainUnreachable", "drain.timeout ends at")
	ordered := c.machine(m.Name).Status.Drain.OrderedAt
	c.KillLeader()
	c.Leader()
	c.says(ref(m), "drain.timeout ends at "+ordered.Add(time.Hour).UTC().Format(time.DateTime))
	c.ledger(1, 0)
	c.apply(owner{Drain: "onTimeout: Delete, timeout: 1s"})
	c.awaitGone(m)
	c.awaitEvent("DrainWaived", "drain.timeout")
}
