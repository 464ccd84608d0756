package control

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/test/harness"
)

func TestRevokingAUserEndsTheirWatchesOnEveryServer(t *testing.T) {
	c := start(t, harness.Options{Servers: 2})
	config := c.addUser("ci", v1.RoleViewer)
	c.skein("user list", "ci viewer", "admin admin")
	c.refused("user add ci --role admin", "user ci exists")
	c.refused("user add ci~1 --role admin", "must be up to 63 letters")
	c.expect(c.as(config, "user list"), 1, "user ci has the role viewer, and this needs admin")

	var watches []connection
	for _, s := range c.Servers() {
		watch := c.user(config, c.address(200)).begin(s.APIAddress(), "GET "+objects+"/secrets?watch=true", "Connection: close")
		c.Must(equal("status", watch.status(), http.StatusOK))
		watches = append(watches, watch)
	}
	command := c.Background(harness.Invocation{Args: []string{"events", "-w"}, Env: []string{"SKEIN_CONFIG=" + config}})
	c.skein("user revoke ci")
	c.write("later", 1)
	for _, watch := range watches {
		rest, err := watch.awaitHangUp()
		c.Must(err)
		c.Must(mentions(rest, `"ERROR"`, "revoked"))
		c.Must(equal("the watch saw a later write", strings.Contains(rest, "later"), false))
	}
	c.expect(command(), 1, "revoked")

	// The name can be used again, and the old credential stays void.
	c.MustSkein("user", "add", "ci", "--role", "viewer")
	c.expect(c.as(config, "status"), 1, "revoked")
}

func TestACredentialEndsWithItsTTL(t *testing.T) {
	c := start(t, harness.Options{})
	c.addUser("contractor", v1.RoleOperator, "--ttl", "24h")
	c.skein("cluster status", "the credential of user contractor expires in")
	brief := c.addUser("brief", v1.RoleViewer, "--ttl", "2s")
	c.expect(c.as(brief, "events -w"), 1, "expired")
	c.addUser("brief", v1.RoleViewer)
}

func TestTheLastAdminStaysAndRootCanLetOneBackIn(t *testing.T) {
	c := start(t, harness.Options{Servers: 2})
	c.addUser("ops", v1.RoleOperator)
	c.refused("user revoke admin", "admin is the last admin")
	second := c.addUser("second", v1.RoleAdmin)
	c.expect(c.as(second, "user revoke admin"), 0)
	c.expect(c.as(second, "user revoke second"), 1, "second is the last admin")
	c.refused("status", "revoked")

	follower := c.Servers()[1]
	c.expect(c.controld(follower, "admin-config"), 0, c.AdminConfig)
	c.skein("events", "root@ctl-2 issued a new admin config for admin")
	c.expect(c.controld(follower, "admin-config", "--user", "second", "--admin-config", "new.config"), 0)
	c.expect(c.as(second, "status"), 1, "revoked")
	c.expect(c.as("new.config", "user list"), 0, "second admin")

	other := c.WriteFile("other.config", "another cluster's only config")
	c.expect(c.controld(follower, "admin-config", "--admin-config", other), 1, "may be the only way into another cluster")
	c.Must(equal("the other config", string(c.read(other)), "another cluster's only config"))
	c.skein("user list")
}

func TestEveryWriteLeavesAnEventAndALogLine(t *testing.T) {
	c := start(t, harness.Options{Servers: 2})
	began := time.Now().Truncate(time.Second)
	alice := c.addUser("alice", v1.RoleAdmin)
	c.WriteFile("web.yaml", c.web(1))
	audited := func(line string, wants ...string) {
		t.Helper()
		c.expect(c.as(alice, line), 0)
		for _, want := range wants {
			if !slices.ContainsFunc(c.Events(), func(e *v1.Event) bool {
				return e.Reason == "Audit" && e.User == "alice" && strings.HasPrefix(e.Message, "alice "+want) && !e.CreationTimestamp.Time.Before(began)
			}) {
				t.Errorf("skein %s left no Event %q:\n%s", line, want, c.skein("events"))
			}
			c.eventually(func() error { return mentions(c.logs(), "alice "+want, "user=alice") })
		}
	}
	audited("apply -f web.yaml --wait", "uploaded bundle sha256:", "created secret/database", "created configbundle/site", "created machinedeployment/web")
	machine := "machine/" + c.Machines("")[0].Name
	for _, step := range [][2]string{
		{"dry-run deployment/web", "started dry run"},
		{"annotate secret/database note=1", "ran annotate on secret/database"},
		{"protect " + machine, "ran protect on " + machine},
		{"unprotect " + machine, "ran unprotect on " + machine},
		{"converge deployment/web", "ran converge on machinedeployment/web"},
		{"rollout pause deployment/web", "ran pause on machinedeployment/web"},
		{"cluster freeze", "froze the cluster"},
		{"scale deployment/web --replicas 2", "ran scale on machinedeployment/web: spec.replicas 1 → 2"},
		{"delete deployment/web --force", "forced the delete of machinedeployment/web"},
		{"cluster resume", "resumed the cluster"},
		{"cluster token", "made a server join token"},
		{"cluster rotate-gossip-key", "started a rotation"},
		{"user add bob --role viewer", "added user bob as viewer"},
		{"user revoke bob", "revoked user bob"},
		{"cluster remove ctl-2", "removed server ctl-2"},
	} {
		audited(step[0], step[1])
	}
	c.expect(c.as(alice, "cluster snapshot backup.snap"), 0)
	c.Must(mentions(c.logs(), fmt.Sprintf("%q user=alice", "took a snapshot")))
}
