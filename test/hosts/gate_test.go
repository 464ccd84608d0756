//go:build hosts

package hosts

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// blockAgentPort applies cleanly, and two seconds later does what a wrong firewall rule would.
const blockAgentPort = `
exec { 'block': command => '/usr/bin/systemd-run sh -c "sleep 2; ip rule add dport 7441 prohibit"' }
`

func TestHostAFleetChangesBalancersAndABlockedPortReachesOneMachine(t *testing.T) {
	t.Parallel()
	former, next := newBalancer(t), newBalancer(t)
	linode := newCloud(t, cloudOptions{balancers: map[int]*balancer{1234: former, 4321: next}})
	for id := range linode.balancers {
		linode.AddPort(linodesim.BalancerPort{ID: id, ConfigID: 5678}, linodesim.PortSpec{Region: "us-ord", Check: "http", CheckPath: "/"})
	}
	server := linode.firstServer()
	server.write("web.yaml", strings.Replace(fromManual(t, "yaml"), "replicas: 2", "replicas: 2\n  minReadySeconds: 10", 1))
	server.write("puppet/manifests/site.pp", fromManual(t, "puppet"))
	server.run("skein apply -f web.yaml --wait")
	hosts := linode.awaitHosts(2)

	// Visitors move to the new balancer as soon as it has answered once.
	moved := false
	stopRequests := steadyRequests(t, func() (string, error) {
		page, err := next.fetchPage()
		if moved = moved || err == nil; moved {
			return "new: " + page, err
		}
		return former.fetchPage()
	})
	server.run("sed -i s/1234/4321/ web.yaml; skein apply -f web.yaml --wait")
	must(t, eventually(func() error {
		if _, err := former.fetchPage(); err == nil {
			return errors.New("the former balancer still has a node")
		}
		return nil
	}))

	server.write("puppet/manifests/site.pp", fromManual(t, "puppet")+blockAgentPort)
	wantText(t, server.run("skein apply -f web.yaml --wait 2>&1 || echo exit $?"), "MachineFailed", "exit 1")
	if blocked := slices.DeleteFunc(hosts, func(h *host) bool { return !strings.Contains(h.run("ip rule"), "prohibit") }); len(blocked) != 1 {
		t.Errorf("the change reached %d machines, want 1", len(blocked))
	}
	pages := stopRequests()
	for _, name := range machineNames(server) {
		if pages["new: Hello from "+name] == 0 {
			t.Errorf("%s served no request through the new balancer: %v", name, pages)
		}
	}
}
