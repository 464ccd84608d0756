//go:build hosts

package hosts

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func deployment(name, userData string) string {
	return fmt.Sprintf(`---
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: %s}
spec:
  replicas: 1
  template:
    spec:
      providerSpec:
        value: {region: us-ord, type: g6-nanode-1, image: linode/debian12, userData: %q}
`, name, userData)
}

// Each writes "grüß" to /root/mine, in a way that could get in Skein's.
var userParts = map[string]string{
	"config": `#cloud-config
hostname: chosen
write_files:
  - {path: /etc/skein/agent.env, content: "# in the package's way"}
runcmd:
  - echo grüß >/root/mine
  - exit 0
`,
	"script": "#!/bin/sh\necho grüß >/root/mine\nsleep infinity &\n",
	"multipart": `Content-Type: multipart/mixed; boundary="mine"
MIME-Version: 1.0

--mine
Content-Type: text/cloud-config

write_files: [{path: /root/first, content: "gr\u00fc\u00df"}]
--mine
Content-Type: text/x-shellscript

#!/bin/sh
cp /root/first /root/mine
--mine--
`,
}

func TestHostBootsBesideAnyKindOfUserData(t *testing.T) {
	t.Parallel()
	linode := newCloud(t, cloudOptions{})
	server := linode.firstServer()
	for name, userData := range userParts {
		server.write("fleet/"+name+".yaml", deployment(name, userData))
	}
	server.run("skein apply -f fleet --wait")

	for _, h := range linode.awaitHosts(len(userParts)) {
		h.await("grep grüß /root/mine")
		if strings.HasPrefix(h.name, "config-") {
			h.wantHostname("chosen")
		} else {
			h.wantHostname(machineOf(server, h).Name)
		}
		h.wantProperty("skein-agent", "UnitFileState", "enabled")
		// The boot script's first and last acts leave these two files.
		t.Logf("Skein's part of the boot of %s took %s s", h.name, h.run(
			`stat -c %.3Y /etc/skein/agent-join /etc/systemd/system/*/skein-agent.service | xargs | awk '{print $2 - $1}'`))
		if mode := h.run("stat -c %a /etc/skein/agent-join"); mode != "600" {
			t.Errorf("the join file of %s has mode %s", h.name, mode)
		}
	}
}

func TestHostWithTheAgentInItsImageNeedsNoPackages(t *testing.T) {
	t.Parallel()
	linode := newCloud(t, cloudOptions{})
	server := linode.firstServer()
	server.run("rm /usr/share/skein/agent/*; systemctl restart skein-controld")
	server.await("journalctl -u skein-controld | grep 'WARN.*/usr/share/skein/agent'")

	// bootcmd runs before any script, so to Skein's the agent is part of the image.
	install := "dpkg -i /packages/" + oldVersion + "/skein-agent_*_" + runtime.GOARCH + ".deb"
	server.write("web.yaml", deployment("web", "#cloud-config\nbootcmd: ["+install+"]\n"))
	wantText(t, server.run("skein apply -f web.yaml --wait 2>&1"), "/usr/share/skein/agent")
	wantAgents(server, oldVersion)
}

func TestHostInstallsNothingUntilTheDigestMatches(t *testing.T) {
	t.Parallel()
	agentOf := func(version string) *string {
		return &glob(t, needPackages(t, version)+"/skein-agent_*_"+runtime.GOARCH+".deb")[0]
	}
	// This stands in for a server, and at first has a sound package that is not the one asked for.
	var served atomic.Pointer[string]
	served.Store(agentOf(newVersion))
	listener, err := net.Listen("tcp", switchIP+":0")
	must(t, err)
	mirror := &httptest.Server{Listener: listener, Config: &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, *served.Load()) }),
	}}
	mirror.StartTLS()
	defer mirror.Close()

	linode := newCloud(t, cloudOptions{editUserData: func(userData string) string {
		// Nothing listens on the first of the two.
		return regexp.MustCompile(`'[0-9.]+:7441'`).ReplaceAllString(userData, "'"+switchIP+":1' '"+listener.Addr().String()+"'")
	}})
	server := linode.firstServer()
	server.write("web.yaml", deployment("web", "")+deployment("db", ""))
	server.run("skein apply -f web.yaml")

	hosts := linode.awaitHosts(2)
	for _, h := range hosts {
		h.await("test -e /run/cloud-init/result.json")
		wantText(t, h.run("cat /var/log/cloud-init-output.log"), "skein: wrong SHA-256 digest")
		if installed := h.run("dpkg --get-selections"); strings.Contains(installed, "skein") {
			t.Error("the wrong package was installed")
		}
	}
	wantText(t, server.run("skein describe machine/"+machineNames(server)[0]), "has not enrolled")

	// One machine retries in the background, and the other after a reboot.
	hosts[1].powerOff()
	served.Store(agentOf(oldVersion))
	must(t, hosts[1].powerOn())
	server.run("skein apply -f web.yaml --wait")
	wantAgents(server, oldVersion, oldVersion)
}

// leaveTraces adds what a volume leaves, things of the operator's own, and a workload that starts at boot.
const leaveTraces = `echo 'ssh-rsa AAAAB3 by hand' >>.ssh/authorized_keys; echo mine >/etc/app/mine
cd /etc/systemd/system; mkdir -p local-fs.target.wants
printf '# Written by skein-agent.\n[Mount]\nWhat=tmpfs\nWhere=/srv/a-b\nType=tmpfs\n' >'srv-a\x2db.mount'
printf '[Mount]\nWhat=tmpfs\nWhere=/mine\nType=tmpfs\n' >mine.mount
ln -s $PWD/*.mount local-fs.target.wants
printf '[Service]\nType=oneshot\nExecStart=/bin/sh -c "cat /etc/app/* >/root/workload-saw"\n' >workload.service
systemctl add-wants multi-user.target workload.service`

func TestHostMadeFromACapturedMachineNeverActsAsIt(t *testing.T) {
	t.Parallel()
	linode := newCloud(t, cloudOptions{})
	server := linode.quickServer()
	const drain = "      drain: {steps: [{exec: [touch, /root/drained]}]}\n"
	const config = "      config: {bundle: site, secrets: [{name: db, key: password, path: /etc/app/db}]}\n"
	const declared = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKlRWLtmEGC0bxsTk2bSDKJ7pHQcLCwm3rMoC0QxXk1V ann"
	withKey := strings.Replace(deployment("source", "#!/bin/sh\necho its-own-words\n"), "userData:", "authorizedKeys: ["+declared+"], userData:", 1)
	server.write("site/apply", "#!/bin/sh\n")
	server.write("site/check", "#!/bin/sh\n")
	server.write("source.yaml", withKey+drain+config+bundle("site", "exec")+dbSecret)
	server.run("chmod +x site/*; skein apply -f source.yaml --wait")
	source := linode.awaitHosts(1)[0]
	source.await("test -e /run/cloud-init/result.json && grep -x '" + declared + "' .ssh/authorized_keys")
	source.run(leaveTraces)
	sourceID, sourceToken := source.run("cat /etc/machine-id"), source.run("cat /etc/skein/agent-join")
	source.powerOff()
	image := source.capture()

	// While the source is off, a copy that spoke for it would meet no rival.
	stray := &host{t: t, name: "stray", ip: fmt.Sprintf("192.0.2.%d", blankHosts.Add(1)), userData: "#cloud-config\n{}\n", image: image}
	must(t, stray.boot())
	t.Cleanup(stray.powerOff)
	stray.await("journalctl -u skein-agent | grep 'its disk is a copy'")
	stray.await("systemctl is-failed skein-agent")
	must(t, source.powerOn())

	linode.addImage("private/1", image)
	server.write("copy.yaml", strings.Replace(deployment("copy", ""), "linode/debian12", "private/1", 1))
	server.await("skein plan -f copy.yaml") // The servers keep the list of images for a few seconds.
	server.run("skein apply -f copy.yaml -f source.yaml --wait")
	copied := linode.awaitHosts(2)[1]
	for _, h := range []*host{source, copied} {
		h.wantHostname(machineOf(server, h).Name)
	}

	copied.run(`! grep -rlF -e open-sesame -e its-own-words -e "$1" -e "$2" /etc /root /var/lib/cloud /var/lib/skein-agent /var/log/cloud-init* >&2`, sourceToken, declared)
	wantText(t, copied.run("cat .ssh/authorized_keys; echo $(cat workload-saw) .; ls /etc/systemd/system/{,local-fs.target.wants}/*.mount | xargs -n1 basename | xargs; echo ."),
		"ssh-rsa AAAAB3 by hand\nmine .\nmine.mount mine.mount\n.")
	copiedID := copied.run("cat /etc/machine-id")
	if copiedID == sourceID || len(copiedID) != len(sourceID) || copied.run("busctl call org.freedesktop.systemd1 / org.freedesktop.DBus.Peer GetMachineId | cut -d'\"' -f2") != copiedID {
		t.Errorf("the machine id is %s, and the source's is %s", copiedID, sourceID)
	}
	copied.await("journalctl -u skein-agent | grep 'every readiness check passes'")

	// A reboot is no first boot: the machine keeps its key and its name.
	copied.await("test -e /run/cloud-init/result.json")
	copied.powerOff()
	must(t, copied.powerOn())
	copied.await("systemctl is-active skein-agent && test -e /run/cloud-init/result.json")
	copied.wantHostname(machineOf(server, copied).Name)
	copied.run("grep -x " + copiedID + " /etc/machine-id")

	server.run("skein delete machinedeployment/source --wait")
	if _, err := os.Stat(filepath.Join(workDir, source.ip, "root/root/drained")); err != nil {
		t.Errorf("the source did not run its own drain: %v", err)
	}
	for _, h := range []*host{stray, copied} {
		h.run("test ! -e /root/drained")
	}
	server.run("skein delete machinedeployment/copy --wait") // Only an agent that is still known can acknowledge.
	if made := linode.Ledger().Creates; len(made) != 2 {
		t.Errorf("a machine was replaced: %v", made)
	}
}

func (h *host) wantHostname(want string) {
	h.t.Helper()
	if got := h.run("hostname; cat /etc/hostname"); got != want+"\n"+want {
		h.t.Errorf("the hostname of %s, now and for the next boot, is %q; want %s", h.name, got, want)
	}
}

func machines(operator *host) []v1.Machine {
	operator.t.Helper()
	list, err := ask[struct{ Items []v1.Machine }](operator, "get machines")
	must(operator.t, err)
	return list.Items
}

func machineNames(operator *host) (names []string) {
	operator.t.Helper()
	for _, m := range machines(operator) {
		names = append(names, m.Name)
	}
	return names
}

func machineOf(operator, h *host) v1.Machine {
	operator.t.Helper()
	all := machines(operator)
	i := slices.IndexFunc(all, func(m v1.Machine) bool { return m.Status.Instance.Label == h.name })
	if i < 0 {
		operator.t.Fatalf("%s is no machine's instance", h.name)
	}
	return all[i]
}
