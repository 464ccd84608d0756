package fleet

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/test/harness"
)

// site writes an exec bundle that keeps the file "page", and returns its
// manifest. In a machine's folder, "slow" holds a run up and "cursed" fails it.
func (c cluster) site(page string) string {
	const prelude = `#!/bin/sh
wanted=$PWD/page
cd "$SKEIN_STATE_DIR"
: >running
while test -e slow; do sleep 0.1; done
rm running
if test -e cursed; then echo "disk is full" >&2; exit 1; fi
`
	c.WriteFile("site/page", page+"\n")
	c.WriteFile("site/check", prelude+`cmp -s "$wanted" page && exit 0
echo "page content"
echo "  now $(cat "$wanted")"
exit 2
`)
	c.WriteFile("site/apply", prelude+`cp "$wanted" page
echo "$SKEIN_FACT_ROLE $SKEIN_MACHINE $SKEIN_REGION" >identity
if test -e drained; then : >applied-drained; fi
echo "wrote the page"
`)
	return document("ConfigBundle", "site", "{engine: exec, path: ./site}")
}

func configured(replicas int, spec, config string) owner {
	return owner{Replicas: replicas, Spec: spec, Template: "config: " + flow("bundle: site, facts: {role: edge}", config)}
}

// pages returns a check of how many machines have each page.
func (c cluster) pages(machines []*v1.Machine, want counts) func() error {
	return c.holding(machines, "page", want)
}

func (c cluster) awaitRunning(machines []*v1.Machine, want int) {
	c.t.Helper()
	c.eventually(func() error {
		running := slices.DeleteFunc(slices.Clone(machines), func(m *v1.Machine) bool { return !c.has(m, "running") })
		return equal("machines in a run", len(running), want)
	})
}

// expectNotOnServers looks for text in the servers' logs and data, less bundles.
func (c cluster) expectNotOnServers(text string) {
	c.t.Helper()
	c.Must(filepath.WalkDir(filepath.Join(c.Dir, "servers"), func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), text) && !strings.Contains(path, "bundles") {
			return fmt.Errorf("%s holds %q", path, text)
		}
		return err
	}))
}

func TestADryRunGroupsMachinesAndChangesNothing(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.site("one"))
	machines := c.settle(configured(4, "", ""))
	c.Must(equal("identity", c.read(machines[0], "identity"), "edge "+machines[0].Name+" us-ord"))
	dryRun := func(flags string, code int, want ...string) string {
		t.Helper()
		return c.expect(c.Skein(strings.Fields("dry-run deployment/web "+flags)...), code, want...)
	}
	dryRun("", 0, "4 machines: Clean")

	c.site("hunter2")
	c.Must(equal("shows a value unasked", strings.Contains(dryRun("--path site", 2, "4 machines: Pending, 1 change", "page content"), "hunter2"), false))
	dryRun("--path site --sample 2 --diff", 2, "2 machines: Pending", "now hunter2")
	c.expectNotOnServers("now hunter2")

	c.put("cursed", machines[1])
	c.AgentOf(machines[2]).Kill()
	out := dryRun("--path site", 1, "1 machine: Failed", "disk is full", "1 machine: Unreachable", "2 machines: Pending")
	c.Must(equal("odd ones first", strings.Index(out, "Unreachable") < strings.Index(out, "Pending"), true))
	var run v1.ConfigRun
	c.Must(json.Unmarshal([]byte(c.Skein("dry-run", "deployment/web", "-o", "json").Stdout), &run))
	c.Must(equal("groups", len(run.Status.Groups), 3))
	c.Must(c.pages(machines, counts{"one": 4})())

	c.WriteFile("site/check", "#!/bin/sh\nif then\n")
	c.refused("dry-run "+ref(machines[0])+" --path site", "Failed", "check", "2")
	c.Must(os.Remove(filepath.Join(c.WorkDir, "site", "check")))
	c.refused("dry-run "+ref(machines[0])+" --path site", "Failed", "check")
	c.refused("delete configbundle/site", "in use")
}

func TestADryRunAndItsBundleSurviveAFailover(t *testing.T) {
	c := start(t, harness.Options{Servers: 3, Heartbeat: 2 * time.Second})
	c.Apply(c.site("one"))
	machines := c.settle(configured(2, "", ""))
	finish := c.put("slow", machines...)
	c.site("two")
	wait := c.Background(harness.Invocation{Args: []string{"dry-run", "deployment/web", "--path", "site"}})
	c.awaitRunning(machines, 2)
	c.Must(c.Leader().Wipe())
	finish()
	c.expect(wait(), 2, "2 machines: Pending")
	c.Must(c.pages(c.settle(configured(3, "", "")), counts{"one": 3})())
}

func TestAHungRunIsKilledWithItsChildren(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.site("one"))
	m := c.settle(configured(1, "", "timeout: 3s"))[0]
	c.WriteFile("site/check", "#!/bin/sh\nsleep 600 &\necho $! >\"$SKEIN_STATE_DIR/child\"\nwait\n")
	c.refused("dry-run deployment/web --path site", "Failed", "3s")
	c.eventually(func() error {
		command, _ := os.ReadFile(filepath.Join("/proc", c.read(m, "child"), "cmdline"))
		return equal("the child's command", string(command), "")
	})
}

func TestAMachineThatCannotConvergeIsNeverReady(t *testing.T) {
	c := start(t, harness.Options{})
	site := c.site("one")
	c.WriteFile("site/apply", "#!/bin/sh\necho no such package >&2\nexit 1\n")
	web := configured(1, "", "")
	c.Apply(site + web.String())
	c.says(web.ref(), "ConfigFailed", "no such package", "0/1 ready")
	c.skein("logs "+ref(c.machines(web)[0]), "no such package")
	c.Apply(c.site("one"), "--wait")
	c.ledger(1, 0)
}

func TestABundleMovesInPlaceAFewAtATimeAndUndoRestoresIt(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.site("one"))
	machines := c.settle(configured(4, "strategy: {soak: 0s}", "maxParallel: 2"))
	finish := c.put("slow", machines...)
	c.Apply(c.site("two"))
	c.awaitRunning(machines, 2)
	c.says("deployment/web", "2 machines still to update in place")
	c.awaitRunning(machines, 2)
	finish()
	c.skein("rollout status deployment/web")
	c.Must(c.pages(machines, counts{"two": 4})())
	c.skein("logs "+ref(machines[0]), "wrote the page")

	c.skein("rollout undo deployment/web --wait")
	c.Must(c.pages(machines, counts{"one": 4})())
	c.Apply(c.site("two")+configured(4, "strategy: {canary: 1}", "maxParallel: 2").String(), "--wait")

	c.Apply(c.site("three"))
	c.says("deployment/web", "CanaryPaused")
	c.Must(c.pages(machines, counts{"two": 3, "three": 1})())
	c.skein("rollout resume deployment/web --wait")
	c.Must(c.pages(machines, counts{"three": 4})())
	c.ledger(4, 0)
}

func TestAMoveInPlaceStopsAtTheFirstFailure(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.site("one"))
	web := configured(3, "", "")
	web.Kind = set
	machines := c.settle(web)
	mend := c.put("cursed", machines...)
	c.expect(c.TryApply(c.site("two"), "--wait"), 1, "UpdateFailed", "disk is full")
	mend()
	harness.Consistently(t, time.Second, c.pages(machines, counts{"one": 3}))
	c.skein("rollout resume machineset/web --wait")
	c.Must(c.pages(machines, counts{"two": 3})())
	c.ledger(3, 0)
}

func TestDrainFirstIsBoundByMaxUnavailable(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.site("one"))
	machines := c.settle(configured(3, budget(1, 1, "soak: 0s"), "drainFirst: true, maxParallel: 3"))
	finish := c.put("slow", machines...)
	c.Apply(c.site("two"))
	c.says("deployment/web", "AvailabilityBudget")
	c.awaitRunning(machines, 1)
	finish()
	c.skein("rollout status deployment/web")
	for _, m := range machines {
		c.Must(equal("applied while drained, and resumed", c.has(m, "applied-drained") && c.has(m, "resumed"), true))
	}
	c.ledger(3, 0)
}

func TestDriftIsReportedAndOnlyConvergeRepairsIt(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.site("one"))
	machines := c.settle(configured(2, "", "driftCheck: 1s"))
	for _, target := range []string{"deployment/web", ref(machines[0])} {
		c.put("page", machines[0])
		c.says(ref(machines[0]), "ConfigInSync False", "Drifted: 1 change pending: page content")
		c.Must(c.pages(machines, counts{"one": 1, "": 1})())
		c.skein("converge " + target + " --wait")
		c.Must(c.pages(machines, counts{"one": 2})())
		c.says(ref(machines[0]), "ConfigInSync True")
	}
}

func TestASecretReachesOnlyItsMachinesAndIsNeverReadBack(t *testing.T) {
	c := start(t, harness.Options{})
	secret := func(value string) string {
		return "---\napiVersion: skein.dev/v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: " + value + "}\n"
	}
	c.Apply(c.site("one") + secret("open-sesame"))
	m := c.settle(configured(1, "", "secrets: [{name: db, key: password, path: db-password}]"))[0]
	bystander := c.settle(owner{Name: "other", Replicas: 1, Template: "config: {bundle: site}"})[0]
	info, err := os.Stat(c.path(m, "db-password"))
	c.Must(err)
	c.Must(equal("mode", info.Mode(), 0o600))
	c.Must(equal("secret", c.read(m, "db-password"), "open-sesame"))
	c.Must(equal("another machine has it", c.has(bystander, "db-password"), false))

	for _, form := range []string{"open-sesame", "b3Blbi1zZXNhbWU"} {
		c.expectNotOnServers(form)
		out := c.skein("get secret/db -o yaml", "password") + c.skein("describe secret/db") + c.skein("events")
		c.Must(equal("read back", strings.Contains(out, form), false))
	}
	c.refused("delete secret/db", "in use")
	c.Apply(secret("close-sesame"))
	c.eventually(func() error { return equal("secret", c.read(m, "db-password"), "close-sesame") })
}

func TestAMoveInPlaceObeysPauseWaitsForReadinessAndRollsBack(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.site("one"))
	machines := c.settle(configured(3, "", ""))
	c.skein("rollout pause deployment/web")
	site := c.site("two")
	c.WriteFile("site/apply", "#!/bin/sh\ncp page \"$SKEIN_STATE_DIR\"\n: >\"$SKEIN_STATE_DIR/sick\"\n")
	c.Apply(site)
	harness.Consistently(t, 500*time.Millisecond, c.pages(machines, counts{"one": 3}))

	c.skein("rollout resume deployment/web")
	c.says("deployment/web", "CheckFailing", "check well")
	harness.Consistently(t, time.Second, c.pages(machines, counts{"one": 2, "two": 1}))
	c.expect(c.TryApply(configured(3, "progressDeadline: 2s, strategy: {autoRollback: true}", "").String(), "--wait"), 1, "rolled back")
	c.eventually(c.pages(machines, counts{"one": 3}))
	c.ledger(3, 0)
}
