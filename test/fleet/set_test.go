package fleet

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

func TestScalingAcrossALeadersDeathMakesExactlyTheCallsNeeded(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	web := owner{Kind: set, Replicas: 5}
	c.settle(web)
	c.skein("scale machineset/web --replicas 12")
	dead := c.KillLeader()
	c.skein("rollout status machineset/web")
	c.Must(equal("warnings about the dead server", strings.Count(strings.ToLower(c.skein("cluster status")), "server "+dead.Name), 1))
	c.skein("scale machineset/web --replicas 2 --wait")
	c.ledger(12, 10)
	c.expectEveryDeleteDrained()
}

func TestAFailingDrainStepHoldsTheDeleteAndSaysWhy(t *testing.T) {
	c := start(t, harness.Options{})
	m := c.settle(owner{Kind: set, Replicas: 1})[0]
	mend := c.put("stuck", m)
	c.skein("scale machineset/web --replicas 0")
	c.says(ref(m), "DrainFailing", "jobs are stuck", "--force")
	c.says("machineset/web", "DrainFailing", m.Name)
	c.Must(equal("mentions of the one wait", strings.Count(c.skein("describe machineset/web"), "jobs are stuck"), 1))
	c.skein("logs "+ref(m), "jobs are stuck")
	out := c.refused("rollout status machineset/web --timeout 1s", "timed out")
	_, pending, _ := strings.Cut(out, "timed out")
	c.Must(equal("mentions of the one wait", strings.Count(pending, "jobs are stuck"), 1))

	c.AgentOf(m).Kill()
	c.Must(c.AgentOf(m).Start())
	c.rests(1, 0, time.Second)
	mend()
	c.awaitGone(m)
	c.expectEveryDeleteDrained()
}

func TestRestartingEveryServerLosesNothing(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	web := owner{Kind: set, Replicas: 3}
	before := c.settle(web)
	c.StopServers(c.Servers()...)

	// A server without quorum cannot know the fleet, and must leave it alone.
	c.Must(c.Servers()[0].Start(c.Context()))
	calls := len(c.Linode.Ledger().Calls)
	c.refused("scale machineset/web --replicas 1", "quorum")
	c.Must(equal("calls to Linode without quorum", len(c.Linode.Ledger().Calls), calls))

	c.StartServers(c.Servers()[1:]...)
	for i, m := range c.settle(web) {
		c.Must(equal("uid", m.UID, before[i].UID))
	}
	c.skein("delete machineset/web --wait")
	c.ledger(3, 3)
	c.expectEveryDeleteDrained()
}

func TestAVictimIsChosenOnceHoweverSurvivorsFlap(t *testing.T) {
	c := start(t, harness.Options{})
	machines := c.settle(owner{Kind: set, Replicas: 3})
	finish := c.put("busy", machines...)
	c.skein("scale machineset/web --replicas 2")
	c.says("machineset/web", "Draining")
	for _, m := range machines {
		if c.machine(m.Name).Status.Removal == nil {
			recovers := c.put("sick", m)
			c.says(ref(m), "CheckFailing")
			recovers()
		}
	}
	finish()
	c.skein("rollout status machineset/web")
	c.ledger(3, 1)
}

func TestAScaleDownTakesTheUnreadyFirstAndThenFollowsDeletePolicy(t *testing.T) {
	c := start(t, harness.Options{})
	web := owner{Kind: set}
	for web.Replicas < 4 {
		web.Replicas++
		c.settle(web)
	}
	machines := c.machines(web)
	c.put("sick", machines[1])
	c.says(ref(machines[1]), "CheckFailing")
	for i, policy := range []string{"Oldest", "Oldest", "Newest"} {
		c.settle(owner{Kind: set, Replicas: 3 - i, Spec: "deletePolicy: " + policy})
		c.Must(equal("victim", c.Linode.Ledger().Deletes[i].InstanceID, machines[[]int{1, 0, 3}[i]].Status.Instance.ID))
	}
}

func TestPortChecksGateReadinessAndConnectionsHoldADrain(t *testing.T) {
	c := start(t, harness.Options{})
	const port = 18080
	c.Apply(document(set, "web", fmt.Sprintf(`{template: {spec: {
  providerSpec: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}},
  readiness: [{name: port, period: 200ms, tcp: {port: %d}}, {name: page, period: 200ms, http: {port: %[1]d, path: /healthz}}],
  drain: {steps: [{waitConnections: {port: %[1]d}}]}}}}`, port)))
	c.says("machineset/web", "refused")
	m := c.Machines("")[0]

	address := net.JoinHostPort(m.Status.Instance.PublicIPv4, fmt.Sprint(port))
	listener, err := net.Listen("tcp", address)
	c.Must(err)
	pages := http.NewServeMux()
	server := &http.Server{Handler: pages, ReadHeaderTimeout: time.Hour}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	c.says(ref(m), "404")
	pages.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	c.skein("rollout status machineset/web")

	visitor, err := net.Dial("tcp", address)
	c.Must(err)
	c.skein("delete machineset/web")
	c.shows("logs "+ref(m), "open connections to port 18080: 1")
	c.says(ref(m), "waitConnections")
	c.ledger(1, 0)
	c.Must(visitor.Close())
	c.awaitGone(m)
}

func TestAServerThatCannotStartSaysWhyInOneLine(t *testing.T) {
	c := start(t, harness.Options{})
	first := c.Servers()[0]
	fails := func(want string, args ...string) {
		t.Helper()
		out := c.expect(c.Run(harness.Invocation{Program: rig.Controld, Args: args}), 1, want)
		c.Must(equal("lines in "+out, strings.Count(out, "\n"), 1))
	}
	fails("locked", "run", "--config", first.ConfigFile)
	second, err := c.NewServer()
	c.Must(err)
	fails("init", "run", "--config", second.ConfigFile)

	c.Must(second.Join(c.Context()))
	third, err := c.NewServer()
	c.Must(err)
	fails("used", "join", "--config", third.ConfigFile, "--token-file", filepath.Join(filepath.Dir(second.ConfigFile), "join-token"))
	fails("no-such-file", "join", "--config", third.ConfigFile, "--token-file", "no-such-file")

	// Another cluster's token, once its address leads to a server of this one.
	other := cluster{harness.Start(t, harness.Options{}), t}
	token := c.WriteFile("token", other.MustSkein("cluster", "token"))
	impostor := other.Servers()[0]
	other.StopServers(impostor)
	c.StopServers(first)
	first.Host, first.Ports = impostor.Host, impostor.Ports
	c.Must(first.WriteConfig())
	c.Must(first.Start(c.Context()))
	fails("CA", "join", "--config", third.ConfigFile, "--token-file", token)

	c.StopServers(first)
	fails("already", "init", "--config", first.ConfigFile, "--admin-config", "again.yaml")
	squatter, err := net.Listen("tcp", first.APIAddress())
	c.Must(err)
	fails("in use", "run", "--config", first.ConfigFile)
	c.Must(squatter.Close())
	c.Must(os.Remove(c.TokenFile))
	fails("linode.tokenFile", "run", "--config", first.ConfigFile)
}

func TestEveryExampleApplies(t *testing.T) {
	c := start(t, harness.Options{})
	examples := filepath.Join(harness.Root(t), "examples")
	top, _ := filepath.Glob(filepath.Join(examples, "*.yaml"))
	nested, _ := filepath.Glob(filepath.Join(examples, "*", "*.yaml"))
	if len(top) == 0 || len(nested) == 0 {
		t.Fatal("found no examples")
	}
	for _, file := range append(top, nested...) {
		name := strings.TrimSuffix(filepath.Base(file), ".yaml")
		if filepath.Base(filepath.Dir(file)) == "environments" { // These hold variables, and that example has a test of its own.
			continue
		}
		if name == "postgresql" { // It needs real volumes, and a host test runs it.
			c.MustSkein("validate", "-f", file)
			continue
		}
		if strings.HasPrefix(name, "nginx-") {
			// These install packages, which the sandbox does not let them do.
			c.MustSkein("apply", "-f", file)
			c.says("deployment/"+name, "ConfigFailed", "--allow-host-changes")
			c.MustSkein("delete", "-f", file, "--wait", "--force")
			continue
		}
		c.MustSkein("apply", "-f", file, "--wait")
		if out := c.MustSkein("apply", "-f", file); strings.Contains(out, "configured") {
			t.Errorf("applying %s again changed something:\n%s", file, out)
		}
		c.MustSkein("delete", "-f", file, "--wait")
	}
	c.Must(c.holds(image, counts{})())
}
