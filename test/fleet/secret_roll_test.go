package fleet

import (
	"slices"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/test/harness"
)

const (
	keyFile    = "secrets: [{name: app, key: key, path: key}]"
	checksKey  = "if grep -q typo key; then : >sick; else rm -f sick; fi"
	failsLater = "rm -f sick; if grep -q typo key; then (sleep 1; : >sick) >/dev/null 2>&1 & fi"
)

func TestASecretDoesNotSpreadACanary(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.release("one", "") + rolledSecret("first"))
	web := configured(3, "strategy: {soak: 1s, canary: 1}", keyFile)
	c.settle(web)
	web.Image = newImage
	c.apply(web)
	c.says("deployment/web", "CanaryPaused")
	c.eventually(c.LedgerIs(4, 1))

	for _, value := range []string{"second", "third"} {
		c.Apply(rolledSecret(value))
		c.eventually(c.holding(c.machines(web), "key", counts{"first": 2, value: 1}))
		c.says("deployment/web", "only it has the new value of secret/app")
	}
	c.ledger(4, 1)
	c.skein("rollout resume deployment/web --wait")
	c.Must(c.holding(c.machines(web), "key", counts{"third": 3})())
}

func TestASecretSoaksOnMachinesThatKeepAnEarlierTemplate(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.release("one", failsLater) + rolledSecret("first"))
	web := configured(3, "strategy: {type: OnDelete, soak: 3s}", keyFile)
	machines := c.settle(web)
	web.Image = newImage
	c.apply(web)

	c.Apply(rolledSecret("second"))
	c.eventually(c.holding(machines, "key", counts{"second": 3}))
	c.awaitEvent("SecretsRolledOut", "secret/app")
	c.Apply(rolledSecret("typo"))
	c.says("deployment/web", "MachineFailed")
	c.Must(c.holding(machines, "key", counts{"second": 2, "typo": 1})())

	c.skein("rollout undo secret/app")
	c.eventually(c.holding(machines, "key", counts{"second": 3}))
	c.ledger(3, 0)
}

func TestASecretCannotReturnToAValueThatNeverWorked(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.release("one", checksKey) + rolledSecret("typo"))
	web := configured(2, "", keyFile)
	c.apply(web)
	c.shows("get machines", "Joining")
	c.eventually(c.LedgerIs(2, 0))
	c.Apply(rolledSecret("right"), "--wait")
	c.refused("rollout undo secret/app", "no earlier value")
}

func TestAFleetSaysThatItKeepsARolledBackSecret(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.release("one", "") + rolledSecret("first"))
	machines := c.settle(configured(2, "strategy: {soak: 1s, autoRollback: true}", keyFile))
	c.expect(c.TryApply(c.release("two", "exit 1")+rolledSecret("second"), "--wait"), 1, "secret/app was rolled back")

	c.Apply(c.release("three", ""), "--wait")
	c.Must(c.holding(machines, "key", counts{"first": 2})())
	c.shows("status", "SecretRolledBack", "secret/app")
	c.Apply(rolledSecret("second"), "--wait")
	c.Must(c.holding(machines, "key", counts{"second": 2})())
	c.skein("status")
}

func TestAFailedRunThatBreaksItsMachineIsMendedAndHoldsUpNoOther(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.release("good", "rm -f sick") + rolledSecret("first"))
	machines := c.settle(configured(3, "health: {replaceAfter: 6s}", keyFile))
	c.expect(c.TryApply(c.release("bad", ": >sick; exit 1"), "--wait"), 1, "UpdateFailed")

	spared := machines[slices.IndexFunc(machines, func(m *v1.Machine) bool { return c.read(m, "page") == "good" })]
	c.skein("converge " + ref(spared))
	c.eventually(func() error { return equal("runs", c.read(spared, "runs"), "run\nrun") })

	c.awaitEvent("Mending", "returns in place")
	c.eventually(c.pages(machines, counts{"good": 3}))
	c.says("deployment/web", "MachineFailed")
	c.expect(c.plan(rolledSecret("second")), 0, "tries revision 2 again")
	c.ledger(3, 0)
}
