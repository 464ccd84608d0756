package fleet

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

const impatient = "health: {replaceAfter: 5s, maxUnhealthy: 100%}"

func (c cluster) expectShutDownAndDeleted(m *v1.Machine) {
	c.t.Helper()
	c.awaitGone(m)
	l := c.Linode.Ledger()
	if len(l.Shutdowns) != 1 || l.Shutdowns[0].InstanceID != m.Status.Instance.ID || l.Shutdowns[0].Time.After(l.Deletes[0].Time) {
		c.t.Errorf("the shutdowns are %+v, and the deletes %+v", l.Shutdowns, l.Deletes)
	}
}

func TestASilentMachineIsKeptWhileItsNodePassesACheck(t *testing.T) {
	c := start(t, harness.Options{})
	c.Linode.AddPort(port, linodesim.PortSpec{Region: "us-ord", Check: "connection"})
	machines := c.settle(owner{Replicas: 2, Spec: impatient, Value: "privateIP: true, " + balanced(port.ID)})
	c.AgentOf(machines[0]).Kill()
	c.shows("status", "Silent", "passes the check of NodeBalancer 5", "--force")
	c.rests(2, 0, 6*time.Second)

	c.Must(c.Linode.SetNodeStatus(machines[0].Status.Instance.ID, linodesim.NodeDown))
	c.expectShutDownAndDeleted(machines[0])

	c.skein("delete " + ref(machines[1]) + " --force --wait")
	c.Must(equal("shutdowns after a forced delete", len(c.Linode.Ledger().Shutdowns), 1))
}

func TestASilentMachineIsKeptWhileItsReadinessPortAnswers(t *testing.T) {
	c := start(t, harness.Options{})
	web := owner{Replicas: 1, Spec: impatient + ", strategy: {soak: 0s}"}
	m := c.settle(web)[0]
	service, err := net.Listen("tcp", c.instance(m).PublicIPv4+":0")
	c.Must(err)
	defer service.Close()
	c.Apply(edit(web, "readiness: [", fmt.Sprintf("readiness: [{name: port, tcp: {port: %d}}, ", service.Addr().(*net.TCPAddr).Port)), "--wait")
	c.AgentOf(m).Kill()
	c.shows("status", "Silent")
	c.rests(1, 0, 6*time.Second)
	c.skein("status", "other machines can still reach it")

	c.Must(service.Close())
	c.expectShutDownAndDeleted(m)
}

func TestASecretThatCannotBeWrittenFailsTheWait(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.site("one") + rolledSecret("first"))
	machines := c.settle(configured(2, "", "secrets: [{name: app, key: key, path: key, onChange: Rewrite}]"))
	c.Apply(rolledSecret("second"), "--wait")
	c.Must(c.holding(machines, "key", counts{"second": 2})())

	obstacle := c.path(machines[0], "key")
	c.Must(os.Remove(obstacle))
	c.Must(os.MkdirAll(obstacle+"/inside", 0o700))
	c.expect(c.TryApply(rolledSecret("third"), "--wait"), 1, "SecretUnwritten", machines[0].Name)
	c.shows("status", "SecretUnwritten")

	c.Must(os.RemoveAll(obstacle))
	c.skein("wait deployment/web --for condition=Ready")
	c.Must(c.holding(machines, "key", counts{"third": 2})())
}

func TestStatusNamesTheMachinesThatStillAdmitAFormerUser(t *testing.T) {
	c := start(t, harness.Options{})
	c.Linode.AddUser("ada")
	c.Linode.AddUser("bob")
	m := c.settle(owner{Replicas: 1, Value: "authorizedUsers: [ada, bob]"})[0]
	c.settle(owner{Replicas: 1, Spec: "strategy: {soak: 0s}", Value: "authorizedUsers: [ada]"})
	c.skein("status", "no longer has bob", m.Name, "skein rollout restart machinedeployment/web")
	c.skein("rollout restart deployment/web --wait")
	c.Must(equal("it still names bob", strings.Contains(c.skein("status"), "bob"), false))
}
