package fleet

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

// release returns a bundle that writes its name to "page", adds a line to "runs", and then runs a script.
func (c cluster) release(name, script string) string {
	c.WriteFile("release/check", "#!/bin/sh\n")
	c.WriteFile("release/apply", "#!/bin/sh\ncd \"$SKEIN_STATE_DIR\"\necho "+name+" >page\necho >>runs run\n"+script+"\n")
	return document("ConfigBundle", "site", "{engine: exec, path: ./release}")
}

// holding counts the machines by what a file of theirs holds.
func (c cluster) holding(machines []*v1.Machine, file string, want counts) func() error {
	return func() error {
		got := counts{}
		for _, m := range machines {
			got[c.read(m, file)]++
		}
		return equal(file, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (c cluster) plan(manifest string, flags ...string) harness.Result {
	return c.Run(harness.Invocation{Args: append([]string{"plan", "-f", "-"}, flags...), Stdin: manifest})
}

func TestHarmThatShowsFourHeartbeatsLateReachesOneMachine(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.release("good", "rm -f sick"))
	machines := c.settle(configured(4, "", "maxParallel: 4"))

	late := c.release("late", "(sleep 4; : >sick) >/dev/null 2>&1 &")
	c.expect(c.plan(late), 0, "must stay healthy for 6s")
	c.expect(c.TryApply(late, "--wait"), 1, "Soaking", "MachineFailed")
	c.Must(c.pages(machines, counts{"good": 3, "late": 1})())

	c.skein("rollout undo deployment/web --wait")
	c.Must(c.pages(machines, counts{"good": 4})())
	c.ledger(4, 0)
	c.expect(c.plan(late), 0, "has failed before, as revision 2")
	c.skein("rollout pause deployment/web")
	c.expect(c.TryApply(late), 0, "has failed before, as revision 2")
}

func TestASoakOutlastsACheckWhoseLatestTryFailed(t *testing.T) {
	c := start(t, harness.Options{})
	web := owner{Replicas: 2, Spec: "strategy: {soak: 2s}"}
	machines := c.settle(web)
	// Its first try passes, and those that follow fail, but not for long enough to make the machine unready.
	c.Apply(edit(web, "readiness: [", `readiness: [{name: once, period: 200ms, failureThreshold: 10000,
    exec: [sh, -c, "test -e cured || { test ! -e tried && echo yes >tried; }"]}, `))
	c.shows("status", "Soaking", "its check once passes again")
	c.Must(c.holding(machines, "tried", counts{"": 1, "yes": 1})())

	c.put("cured", machines...)
	c.skein("rollout status deployment/web")
}

func TestAMistypedSecretReachesOneMachineAndCanBeUndone(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.release("one", checksKey) + rolledSecret("first"))
	machines := c.settle(configured(3, "health: {replaceAfter: 3s}, strategy: {soak: 1s}", keyFile))
	c.refused("rollout undo secret/app", "no earlier value")

	c.Apply(rolledSecret("typo"))
	c.shows("status", "CheckFailing")
	c.Must(c.holding(machines, "key", counts{"first": 2, "typo": 1})())
	spared := machines[slices.IndexFunc(machines, func(m *v1.Machine) bool { return c.read(m, "key") == "first" })]
	c.skein("converge " + ref(spared))
	c.eventually(func() error { return equal("runs", c.read(spared, "runs"), "run\nrun") })
	c.Must(equal("the value after a converge", c.read(spared, "key"), "first"))

	c.skein("rollout undo secret/app --wait", "has its earlier value again")
	c.Must(c.holding(machines, "key", counts{"first": 3})())
	c.Must(c.holding(machines, "runs", counts{"run": 1, "run\nrun": 1, "run\nrun\nrun": 1})())

	c.Apply(rolledSecret("second"), "--wait")
	c.settle(configured(3, "health: {replaceAfter: 3s}, strategy: {soak: 1s, autoRollback: true}", keyFile))
	c.expect(c.TryApply(rolledSecret("typo"), "--wait"), 1, "secret/app was rolled back")
	c.eventually(c.holding(machines, "key", counts{"second": 3}))
	c.expect(c.plan(rolledSecret("typo")), 0, "has failed before")
	c.skein("scale deployment/web --replicas 4 --wait")
	c.Must(c.holding(c.machines(owner{}), "key", counts{"second": 4})())
	c.ledger(4, 0)
}

func TestConvergeOfSingleMachinesWaitsAtTheGate(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.site("one"))
	machines := c.settle(configured(3, "", "drainFirst: true"))
	finish := c.put("slow", machines...)
	for _, m := range machines {
		c.skein("converge " + ref(m))
	}
	c.awaitRunning(machines, 1)
	c.says("deployment/web", "2 machines still to converge")
	c.ledger(4, 0) // With the default maxUnavailable, one stands in.
	idle := machines[slices.IndexFunc(machines, func(m *v1.Machine) bool { return !c.has(m, "running") })]
	c.refused("standby "+ref(idle), "cannot spare", "--force")
	c.awaitRunning(machines, 1)

	finish()
	c.skein("rollout status deployment/web")
	for _, m := range machines {
		c.Must(equal("applied while drained", c.has(m, "applied-drained"), true))
	}
	c.ledger(4, 1)
}

// accepting returns a check of how many nodes of the port get traffic.
func (c cluster) accepting(want int) func() error {
	return func() error {
		return equal("nodes that accept", len(slices.DeleteFunc(c.Linode.Nodes(port), func(n linodesim.Node) bool { return n.Mode != "accept" })), want)
	}
}

func TestAReleaseThatCrashesGetsNoTrafficAndIsMendedInPlace(t *testing.T) {
	c := start(t, harness.Options{})
	c.Linode.AddPort(port, linodesim.PortSpec{Region: "us-ord", Check: "none"})
	c.Apply(c.release("good", "rm -f sick"))
	web := configured(3, "", "")
	web.Value = "privateIP: true, " + balanced(port.ID)
	machines := c.settle(web)

	c.Apply(c.release("crash", ": >sick"))
	c.eventually(c.accepting(2))
	c.shows("status", "CheckFailing", "it has taken a change, and fails its checks")

	// With no machine left to take the traffic, all are given it.
	cure := c.put("sick", slices.DeleteFunc(slices.Clone(machines), func(m *v1.Machine) bool { return c.has(m, "sick") })...)
	c.shows("get deployment/web -o yaml", "readyReplicas: 0")
	c.eventually(c.accepting(3))
	cure()
	c.eventually(c.accepting(2))

	web.Spec = "health: {replaceAfter: 1s}, strategy: {autoRollback: true}"
	c.apply(web)
	c.awaitEvent("RolledBack", "failed after the change reached it")
	c.eventually(c.pages(machines, counts{"good": 3}))
	c.eventually(c.accepting(3))
	c.rests(3, 0, time.Second)
}

func TestPruneWaitsUntilTheRenamedFleetServes(t *testing.T) {
	c := start(t, harness.Options{})
	labelled := func(o owner) string {
		return edit(o, "{name: "+o.name()+"}", "{name: "+o.name()+", labels: {app: shop}}")
	}
	c.Apply(labelled(owner{Replicas: 2}), "--wait")
	prune := []string{"--prune", "-l", "app=shop"}

	broken := labelled(owner{Name: "shop", Replicas: 2, Image: brokenImage})
	c.expect(c.plan(broken, prune...), 0, "will be pruned once the machines of machinedeployment/shop serve")
	c.Apply(broken, prune...)
	c.Apply(broken, prune...) // As a pipeline that is run again does.
	c.StartServers(c.KillLeader())
	c.shows("status", "PruneWaiting")
	c.rests(4, 0, time.Second)

	c.expect(c.TryApply(labelled(owner{Name: "shop", Replicas: 2}), append(prune, "--wait")...), 0, "machinedeployment/web pruned")
	for _, m := range c.machines(owner{Name: "shop"}) {
		for _, old := range c.Linode.Ledger().Creates[:2] {
			c.Must(equal("drained before its successors served", c.written(old.InstanceID, "drained").Before(m.Status.StartedAt.Time), false))
		}
	}
}
