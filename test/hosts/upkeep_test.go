//go:build hosts

package hosts

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

const shelf = "/usr/share/skein/agent"

// quickServer has a short heartbeat, which is what an upgrade's trial is counted in.
func (c *cloud) quickServer() *host {
	server := c.firstServer()
	server.run("echo 'timing: {heartbeat: 1s}' >>/etc/skein/controld.yaml; systemctl restart skein-controld")
	return server
}

// offerAgent has the server hold the new deb, after a script has changed its contents.
func offerAgent(server *host, change string) {
	server.run(fmt.Sprintf(`rm -rf tree %[1]s/*; dpkg-deb -R /packages/%[2]s/skein-agent_*.deb tree; (cd tree; %[3]s)
		dpkg-deb -Znone -b tree %[1]s; systemctl restart skein-controld`, shelf, newVersion, change))
}

func TestHostUpkeepFailsNoRequest(t *testing.T) {
	t.Parallel()
	front := newBalancer(t)
	linode := newCloud(t, cloudOptions{balancers: map[int]*balancer{1234: front}})
	linode.AddPort(linodesim.BalancerPort{ID: 1234, ConfigID: 5678}, linodesim.PortSpec{Region: "us-ord", Check: "http", CheckPath: "/"})
	server := linode.quickServer()
	needPackages(t, newVersion)
	declare := func(upkeep string) {
		server.write("web.yaml", strings.Replace(fromManual(t, "yaml"), "replicas: 2", "replicas: 2\n  strategy: {rollingUpdate: {maxUnavailable: 1}}\n  upkeep: "+upkeep, 1))
		server.run("skein apply -f web.yaml --wait")
	}
	server.write("puppet/manifests/site.pp", fromManual(t, "puppet"))
	declare("{reboot: WhenRequired}")
	hosts := linode.awaitHosts(2)
	stopRequests := steadyRequests(t, front.fetchPage)

	name := machineOf(server, hosts[0]).Name
	wantText(t, server.run("skein logs --unit nginx "+name), "Started nginx.service")
	hosts[0].run("systemd-run --unit clock sh -c 'while sleep 0.3; do date +%s%3N; done'")
	// The first lines may be older than the command, so only later ones are timed.
	delays := server.run(`{ timeout 8 skein logs -f --unit clock "$1" || test $? = 124; } | while read -r line; do
		case ${line##* } in [0-9]*) echo $(($(date +%s%3N) - ${line##* }));; esac; done | tail -n 10 | sort -n | xargs`, name)
	if t.Logf("lines took these ms to reach the terminal: %s", delays); len(strings.Fields(delays)) != 10 {
		t.Error("want ten lines")
	}
	hosts[0].await("! grep -sx journalctl /proc/[0-9]*/comm | grep .")

	// Nothing on these hosts would write the flag after a new kernel. It is still heeded.
	server.await("skein status | grep RebootUnknown")
	server.run("skein reboot deployment/web --wait")
	server.run("skein exec machine/" + name + " -- touch /run/reboot-required")
	server.await(`test $(skein events | grep -c 'is back from its reboot') = 3`)
	if ledger := linode.Ledger(); len(ledger.Reboots) != 3 || len(ledger.Creates) != 2 {
		t.Errorf("%d reboots and %d creates, want 3 and 2", len(ledger.Reboots), len(ledger.Creates))
	}

	nginx := hosts[0].property("nginx", "MainPID")
	fails := func(why string) {
		t.Helper()
		said := server.run("skein agents upgrade machine/" + name + " --wait 2>&1 | tail -n 2 || echo exit $?")
		t.Log(said)
		wantText(t, said, "stopped at "+name, why, "exit 1")
		server.await("skein exec deployment/web -- skein-agent --version | grep '^2 machines'")
		wantAgents(server, oldVersion, oldVersion)
	}
	offerAgent(server, `printf '#!/bin/sh\necho panic; exit 2\n' >usr/bin/skein-agent`)
	fails("put the former one back")
	offerAgent(server, `sed -i '/^User=/a PrivateNetwork=yes' lib/systemd/system/skein-agent.service`)
	fails("put the former one back")

	offerAgent(server, "true")
	hosts[0].run(`systemd-run --unit lock python3 -c 'import fcntl, time; f = open("/var/lib/dpkg/lock-frontend", "w"); fcntl.lockf(f, fcntl.LOCK_EX); time.sleep(999)'`)
	hosts[0].await("! dpkg --configure -a")
	fails("lock")
	const state = "/var/lib/skein-agent"
	hosts[0].run("systemctl stop lock skein-agent; cp -a " + state + " state; mount -t tmpfs -o size=1m tmpfs " + state + "; cp -a state/. " + state + "; systemctl start skein-agent")
	fails("no space left")
	hosts[0].run("mount -o remount,size=64m " + state)

	// The script is killed once it has installed the package, and carries on.
	server.run("skein agents upgrade machine/" + name)
	hosts[0].await("test -e " + state + "/upgrade/installed")
	hosts[0].run("systemctl kill -s KILL skein-agent-upgrade || true")
	declare("{agent: Auto}")
	wantAgents(server, newVersion, newVersion)
	hosts[0].wantProperty("nginx", "MainPID", nginx)
	for _, h := range hosts {
		h.await("test ! -e /etc/systemd/system/skein-agent-upgrade.service -a ! -e /usr/bin/.skein-agent.former")
		h.run("dpkg --verify skein-agent")
		kiB, _ := strconv.Atoi(h.run("awk '/VmRSS/ {print $2}' /proc/" + h.property("skein-agent", "MainPID") + "/status"))
		t.Logf("the agent of %s holds %.1f MiB", h.name, float64(kiB)/1024)
	}
	t.Logf("pages served: %v; the agent's deb has %s bytes", stopRequests(), server.run("stat -c %s /packages/"+newVersion+"/skein-agent_*.deb"))
}

// likeRedHat leaves a host with rpm as its only package manager, and with a
// database that knows of the shell, which is all that the agent's rpm requires.
const likeRedHat = `#cloud-config
bootcmd:
  - |
    test -e /etc/rpm/macros && exit
    mkdir -p /etc/rpm; echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
    printf 'Name: base\nVersion: 1\nRelease: 1\nSummary: -\nLicense: -\nProvides: /bin/sh\n%%description\n%%files\n' >/tmp/base.spec
    rpmbuild -bb --define '_topdir /tmp/build' /tmp/base.spec && rpm -i /tmp/build/RPMS/*/*.rpm
    rm /usr/bin/dpkg
`

func TestHostFirstBootAndUpgradeWithRPM(t *testing.T) {
	t.Parallel()
	linode := newCloud(t, cloudOptions{})
	server := linode.quickServer()
	needPackages(t, newVersion)
	server.write("web.yaml", deployment("web", likeRedHat))
	server.run("skein apply -f web.yaml --wait")
	h := linode.awaitHosts(1)[0]
	wantText(t, h.run("rpm -q skein-agent"), oldVersion)
	wantText(t, server.run("skein get machines -o yaml"), "package: rpm-"+runtime.GOARCH)

	server.run("rm " + shelf + "/*; cp /packages/" + newVersion + "/skein-agent-*.rpm " + shelf + "; systemctl restart skein-controld")
	server.run("skein agents upgrade --wait")
	wantAgents(server, newVersion)
	wantText(t, h.run("rpm -q skein-agent"), newVersion)
}
