//go:build hosts

package hosts

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// fromManual returns the first code block of a language in docs/install.md.
func fromManual(t *testing.T, language string) string {
	t.Helper()
	manual, err := os.ReadFile(repository + "/docs/install.md")
	must(t, err)
	_, rest, found := strings.Cut(string(manual), "```"+language+"\n")
	if !found {
		t.Fatalf("docs/install.md has no %s block", language)
	}
	block, _, _ := strings.Cut(rest, "```")
	return block
}

func TestHostFleetFollowsTheManualWithoutAFailedRequest(t *testing.T) {
	t.Parallel()
	var deletes atomic.Int32
	port := linodesim.BalancerPort{ID: 1234, ConfigID: 5678}
	var linode *cloud
	front := newBalancer(t)
	linode = newCloud(t, cloudOptions{balancers: map[int]*balancer{port.ID: front}, beforeDelete: func(h *host) {
		deletes.Add(1)
		if state, _ := h.try("systemctl is-active nginx"); state != "inactive" {
			t.Errorf("%s was deleted with nginx %s", h.name, state)
		}
		if slices.ContainsFunc(linode.Nodes(port), func(n linodesim.Node) bool { return n.Address == h.privateIP+":80" }) {
			t.Errorf("%s was deleted while it was a node of the balancer", h.name)
		}
	}})
	linode.AddPort(port, linodesim.PortSpec{Region: "us-ord", Check: "http", CheckPath: "/"})

	first := linode.firstServer()
	servers := []*host{first, linode.furtherServer(first, "ctl-2"), linode.furtherServer(first, "ctl-3")}
	awaitVoters(first, 3)

	first.write("web.yaml", fromManual(t, "yaml"))
	first.write("puppet/manifests/site.pp", fromManual(t, "puppet"))
	wantText(t, first.run("skein doctor -f web.yaml"), "0 failed, 0 warnings, 0 unknown")
	first.run("skein plan -f web.yaml")
	first.run("skein apply -f web.yaml --wait")
	old := linode.awaitHosts(2)
	wantAgents(first, oldVersion, oldVersion)
	names := machineNames(first)
	stopRequests := steadyRequests(t, front.fetchPage)

	first.run("sed -i s/Hello/Welcome/ puppet/manifests/site.pp")
	pending := first.run("skein dry-run machinedeployment/web --path puppet --diff || echo exit $?")
	wantText(t, pending, "File[/var/www/html/index.html]", "+Welcome from", "exit 2")

	needPackages(t, newVersion)
	for _, server := range servers {
		server.run(upgradeDeb("skein-controld"))
		awaitVoters(first, 3)
	}
	wantAgents(first, oldVersion, oldVersion)

	nginx := old[0].property("nginx", "MainPID")
	old[0].run(upgradeDeb("skein-agent"))
	wantAgents(first, oldVersion, newVersion)
	old[0].wantProperty("nginx", "MainPID", nginx)

	first.run("skein rollout restart machinedeployment/web")
	first.run("skein rollout status machinedeployment/web")
	linode.awaitHosts(2)
	wantAgents(first, newVersion, newVersion)

	pages := stopRequests()
	t.Logf("pages served: %v", pages)
	for _, name := range slices.Concat(names, machineNames(first)) {
		if pages["Hello from "+name] == 0 {
			t.Errorf("%s served no request", name)
		}
	}
	if len(pages) != 4 {
		t.Errorf("want the first page from each of four machines, got %v", pages)
	}

	first.run("skein delete machinedeployment/web --wait")
	linode.Close()
	if ledger := linode.Ledger(); len(ledger.Creates) != 4 || deletes.Load() != 4 || ledger.Peak != 3 {
		t.Errorf("%d creates, %d deletes and a peak of %d; want 4, 4 and 3", len(ledger.Creates), deletes.Load(), ledger.Peak)
	}
	for _, server := range servers {
		server.wantProperty("skein-controld", "NRestarts", "0")
	}
}

// ask runs a skein command on the host and decodes its answer.
func ask[T any](h *host, command string) (answer T, err error) {
	out, err := h.try("skein " + command + " -o json")
	if err == nil {
		err = json.Unmarshal([]byte(out), &answer)
	}
	return answer, err
}

func awaitVoters(operator *host, want int) {
	operator.t.Helper()
	type server struct{ Voter, Healthy bool }
	must(operator.t, eventually(func() error {
		status, err := ask[struct{ Servers []server }](operator, "cluster status")
		if err == nil && !slices.Equal(status.Servers, slices.Repeat([]server{{true, true}}, want)) {
			err = fmt.Errorf("servers are %+v, want %d healthy voters", status.Servers, want)
		}
		return err
	}))
}

// wantAgents waits until the machines' agents have these versions, in rising order.
func wantAgents(operator *host, versions ...string) {
	operator.t.Helper()
	must(operator.t, eventually(func() error {
		machines, err := ask[struct{ Items []v1.Machine }](operator, "get machines")
		var got []string
		for _, m := range machines.Items {
			if m.Status.Agent != nil {
				got = append(got, m.Status.Agent.Version)
			}
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, versions) {
			err = fmt.Errorf("the agents' versions are %q, want %q", got, versions)
		}
		return err
	}))
}
