//go:build hosts

package hosts

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const dbSecret = "---\n{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: db}, stringData: {password: open-sesame}}\n"

func TestHostIsReadyOnlyOnceItsUserDataHasRun(t *testing.T) {
	t.Parallel()
	linode := newCloud(t, cloudOptions{})
	server := linode.quickServer()

	// An empty bootcmd is against cloud-init's schema, which is only a warning.
	server.write("web.yaml", deployment("web", "#cloud-config\nbootcmd: []\n"))
	server.run("skein apply -f web.yaml --wait")
	old := linode.awaitHosts(1)[0]
	old.run("grep WARNING /var/log/cloud-init-output.log")

	server.write("web.yaml", deployment("web", "#!/bin/sh\nuntil [ -e /root/go ]; do sleep 0.1; done\n"))
	server.run("skein apply -f web.yaml")
	slow := linode.awaitHosts(2)[1]
	slow.await("systemctl show -p StatusText skein-agent | grep 'Connected.*waiting for cloud-init to end'")
	server.await("skein describe machine/" + machineOf(server, slow).Name + " | grep 'waiting for cloud-init to end'")
	if deleted := linode.Ledger().Deletes; len(deleted) > 0 {
		t.Errorf("the old machine went before the script ended: %v", deleted)
	}
	slow.run("touch go")
	server.run("skein rollout status machinedeployment/web")
	linode.awaitHosts(1)

	// A machine that has served is not judged again.
	slow.write("/var/lib/cloud/scripts/per-boot/broken", "#!/bin/sh\nexit 1\n")
	slow.run("chmod +x /var/lib/cloud/scripts/per-boot/broken; sync")
	slow.powerOff()
	must(t, slow.powerOn())
	slow.await("grep scripts-per-boot /run/cloud-init/result.json && systemctl show -p StatusText skein-agent | grep 'Connected.*; ready'")

	// A reboot in the middle of a script, or by power_state, is neither a failure nor the end.
	for name, userData := range map[string]string{
		"script": "#!/bin/sh\n" + connected + "systemctl reboot; sleep 100\n",
		"config": "#cloud-config\nruncmd: [" + fmt.Sprintf("%q", connected) + "]\npower_state: {mode: reboot, condition: sleep 2}\n",
	} {
		server.write(name+".yaml", deployment(name, userData))
	}
	server.run("skein apply -f script.yaml -f config.yaml")
	for _, h := range linode.awaitHosts(3)[1:] {
		must(t, eventually(func() error { // A test host stays off.
			if _, err := os.Stat(fmt.Sprint("/proc/", h.init)); err == nil {
				return fmt.Errorf("%s is still up", h.name)
			}
			return nil
		}))
		state, err := os.ReadFile(filepath.Join(workDir, h.ip, "root/var/lib/skein-agent/state.json"))
		if must(t, err); strings.Contains(string(state), "wasReady") {
			t.Errorf("%s was Ready before its reboot", h.name)
		}
		h.powerOff()
		must(t, h.powerOn())
	}
	server.run("skein apply -f script.yaml -f config.yaml --wait")
	if made := linode.Ledger().Creates; len(made) != 4 {
		t.Errorf("a machine was replaced: %v", made)
	}
}

// connected is a script that waits until the agent has had orders.
const connected = "until grep -q '\"orders\"' /var/lib/skein-agent/state.json; do sleep 0.1; done 2>/dev/null\n"

func TestHostFailsItsStartWithTheLastLinesOfAFailedScript(t *testing.T) {
	t.Parallel()
	linode := newCloud(t, cloudOptions{beforeDelete: func(h *host) {
		if _, err := h.try("test -e /root/applied"); err == nil {
			t.Errorf("%s ran its bundle", h.name)
		}
	}})
	server := linode.quickServer()
	server.write("site/apply", "#!/bin/sh\ntouch /root/applied\n")
	server.write("site/check", "#!/bin/sh\n")
	const script = "#!/bin/sh\n" + connected + "seq 1000; cat /etc/skein/agent-join /etc/db; echo; echo no such package >&2; exit 1\n"
	server.write("web.yaml", deployment("web", script)+"      config: {bundle: site, secrets: [{name: db, key: password, path: /etc/db}]}\n"+bundle("site", "exec")+dbSecret)
	server.run("chmod +x site/*; skein apply -f web.yaml")
	said := server.await("skein events -o json | grep 'scripts_user failed'")
	wantText(t, said, "1000 | SKEIN_JOIN=[secret] | [secret] | no such package")
	server.run("skein delete machinedeployment/web --wait")
}
