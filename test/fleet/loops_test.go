package fleet

import (
	"bufio"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

func TestAFleetGrowsWhileOverloadFailsItsChecks(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	web := owner{Replicas: 3, Spec: `autoscale: {min: 3, max: 9, warmup: 1s, metrics: [{exec: {command: [sh, -c, "test -e sick && echo 100 || echo 0"], target: 60}}]}`}
	c.put("sick", c.settle(web)...)
	c.shows("status", "2/5", "counting 3 unready")
	c.rests(5, 0, time.Second)
}

func TestARequestThatReturnsAfterEachBootGetsTwoReboots(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	m := c.settle(owner{Replicas: 1, Spec: budget(0, 1, "") + ", upkeep: {reboot: WhenRequired}"})[0]
	for reboots := 1; reboots <= 2; reboots++ {
		withdraw := c.put("reboot-required", m)
		c.eventually(func() error { return equal("reboots", len(c.Linode.Ledger().Reboots), reboots) })
		withdraw()
		c.eventually(func() error {
			u := c.machine(m.Name).Status.Upkeep
			return equal("at rest", u.Turn == nil && !u.RebootRequired, true)
		})
	}
	c.put("reboot-required", m)
	c.shows("status", "RebootFutile", "each of their last two reboots", m.Name)
	c.reboots(2)
}

func TestMachinesThatKeepFailingSoonAfterTheirStartAreReplacedEverMoreSlowly(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 300 * time.Millisecond})
	web := owner{Replicas: 1, Spec: "health: {replaceAfter: 2s}"}
	for range 3 {
		m := c.settle(web)[0]
		c.put("sick", m)
		c.awaitGone(m)
	}
	c.put("sick", c.settle(web)...)
	c.shows("status", "3 rounds of machines before it also failed")
}

func TestARegionWhoseInstancesNeverStartSpillsOver(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	c.BootOnly(func(in linodesim.Instance) bool { return in.Region != "us-iad" })
	c.apply(owner{Kind: pool, Replicas: 6, Spec: "failureDomains: [us-ord, us-iad, us-sea], health: {startupTimeout: 8s}"})
	c.shows("status", "6/6", "SpilledOver", "new machines do not start in us-iad")
	c.BootOnly(func(linodesim.Instance) bool { return true })
	c.skein("rollout resume pool/web")
	c.awaitEvent("SpillEnded", "us-iad")
	c.eventually(c.holds(region, counts{"us-ord": 2, "us-iad": 2, "us-sea": 2}))
}

func TestAnUnreadyMachineHoldsUpNoDrainAndKeepsItsDeadline(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	c.Apply(c.site("one"))
	machines := c.settle(configured(3, budget(1, 1, "autoRollback: true, soak: 1s")+", health: {replaceAfter: 1h}", "drainFirst: true"))
	ill := machines[0]
	c.put("sick", ill)
	deadline := func() (until string) {
		c.eventually(func() error {
			for _, w := range c.machine(ill.Name).Status.Waiting {
				if until = w.Until; strings.Contains(until, "replaceAfter ends") {
					return nil
				}
			}
			return errors.New("it does not wait for replaceAfter")
		})
		return until
	}
	before := deadline()
	c.Apply(c.site("two"))
	c.eventually(c.pages(machines, counts{"two": 3}))
	c.awaitEvent("RolloutComplete", "revision 2")
	c.eventually(c.LedgerIs(4, 1)) // One stood in.
	c.awaitEvent("Updated", "while it was out of service")
	c.Must(equal("its deadline", deadline(), before))
}

func TestAMessageThatIsAlwaysRefusedIsSetAside(t *testing.T) {
	c := start(t, harness.Options{})
	picky, wrong := c.receiver(), c.receiver()
	picky.refuses.Store(new(func(body string) bool { return strings.Contains(body, "RolloutStarted") }))
	wrong.status.Store(http.StatusBadRequest)
	c.Apply(picky.manifest("picky") + wrong.manifest("wrong"))
	c.settle(owner{Replicas: 1})
	picky.await(v1.NotifyRollout, "RolloutComplete")
	picky.await(v1.NotifyTrouble, "NotificationRefused")
	c.awaitEvent("NotificationRefused", "with the reason RolloutStarted")
	c.says("notifier/picky", "Refused: 1", "Backlog: 0")
	c.Must(equal("copies of the later message", len(picky.all(v1.NotifyRollout, "RolloutComplete")), 1))

	// One that refuses everything loses nothing.
	c.eventually(func() error {
		return equal("the later message was tried", len(wrong.all(v1.NotifyRollout, "RolloutComplete")) > 0, true)
	})
	wrong.status.Store(http.StatusOK)
	wrong.await(v1.NotifyRollout, "RolloutStarted")
	c.says("notifier/wrong", "Refused: 0", "Backlog: 0")
}

func TestTheCAsRotationWaitsForACommandAndNotForLogs(t *testing.T) {
	c := start(t, harness.Options{})
	machines := c.settle(owner{Replicas: 2})
	logs := c.Command(c.Context(), "skein", "logs", "-f", ref(machines[0]))
	var said strings.Builder
	logs.Stderr = &said
	lines, err := logs.StdoutPipe()
	c.Must(errors.Join(err, logs.Start()))
	_, err = bufio.NewReader(lines).ReadString('\n')
	c.Must(err)
	finish := c.put("hold", machines[1])
	hold := c.path(machines[1], "hold")
	command := c.Background(harness.Invocation{Args: execArgs(ref(machines[1]), "touch "+hold+".seen; while test -e "+hold+"; do sleep 0.1; done")})
	c.eventually(func() error { return equal("the command runs", c.has(machines[1], "hold.seen"), true) })

	rotation := c.Background(harness.Invocation{Args: strings.Fields("cluster rotate-ca")})
	c.shows("cluster status", "`skein exec` to end on 1 machine ("+machines[1].Name+")")
	if err := logs.Wait(); err == nil || !strings.Contains(said.String(), "the CA is being rotated") {
		t.Errorf("the logs ended with %v: %s", err, &said)
	}
	finish()
	c.expect(command(), 0)
	c.expect(rotation(), 0)
}
