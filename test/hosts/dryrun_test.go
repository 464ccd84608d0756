//go:build hosts

package hosts

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func bundle(name, engine string) string {
	return fmt.Sprintf("---\n{apiVersion: skein.dev/v1, kind: ConfigBundle, metadata: {name: %s}, spec: {engine: %s, path: ./%[1]s}}\n", name, engine)
}

// volumes are a disk with a mount inside it, a mount under another, and a file that is mounted by itself.
const volumes = `mkdir -p '/srv/my data' /srv/hidden/under
mount -t tmpfs -o mode=750,uid=33 volume '/srv/my data'; cd '/srv/my data'; echo rows >table; echo old >gone
mkdir inner; mount -t tmpfs inner inner; echo deep >inner/file
mount -t tmpfs under /srv/hidden/under; mount -t tmpfs over /srv/hidden
echo single >/srv/source; touch /srv/single; mount --bind /srv/source /srv/single
systemctl start nginx
systemd-run -u answer --socket-property=ListenStream=/run/answer.sock /lib/systemd/systemd-socket-proxyd 127.0.0.1:80`

// honestCheck fails unless the machine looks as it is.
const honestCheck = `#!/bin/sh -ex
cd '/srv/my data'
test "$(cat table inner/file /srv/single | xargs) $(stat -c '%u %a' .)" = 'rows deep single 33 750'
mountpoint -q .
grep -q '^volume .* tmpfs ' /proc/mounts /etc/mtab
test "$(systemctl is-active nginx) $(systemctl show --value -p LoadState nginx)" = 'active loaded'
env -i systemctl is-active nginx | grep -qx active
dbus-send --system --print-reply --dest=org.freedesktop.systemd1 / org.freedesktop.DBus.Peer.Ping >/dev/null
if systemd-detect-virt --chroot; then exit 1; fi
kill -0 $(cat /run/nginx.pid)
curl -sf --unix-socket /run/answer.sock -o /tmp/page http://localhost/
test "$(runuser -u nobody -- id -un)" = nobody
# Listing the firewall's rules takes the same right as this, which changes nothing.
ip link set lo up
: <>table
date >in-passing; rm in-passing
`

const carelessCheck = `#!/bin/sh
echo oops >/etc/oops; chmod 600 /etc/passwd; echo oops >/run/oops
cd '/srv/my data'; echo oops >>table; rm gone; echo oops >inner/file; echo oops >/srv/single
systemctl restart nginx; service nginx restart; systemctl mask nginx; systemd-run touch /etc/escaped
umount -l inner; echo oops >/proc/sys/kernel/hostname; echo oops >/dev/oops
setsid sh -c 'env -i sleep 987 &' >/dev/null 2>&1
exit 0
`

func TestHostADryRunChangesNothingAndSaysWhatItTried(t *testing.T) {
	t.Parallel()
	linode := newCloud(t, cloudOptions{})
	server := linode.quickServer()
	const nothing = "- {hosts: all, gather_facts: false, tasks: [{debug: {}}]}\n"
	server.write("exec/apply", "#!/bin/sh\n")
	server.write("exec/check", "#!/bin/sh\ntest ! -e /etc/drift || date >/etc/drift\n")
	server.write("puppet/manifests/site.pp", "")
	server.write("ansible/site.yml", nothing)
	manifest := func(engine, more string) string {
		return deployment("web", "") + "      config: {bundle: " + engine + more + "}\n" + bundle(engine, engine)
	}
	server.write("web.yaml", manifest("exec", ""))
	server.run("chmod +x exec/*; skein apply -f web.yaml --wait")
	h := linode.awaitHosts(1)[0]
	h.run(volumes)
	const state = `systemctl show -p MainPID -p UnitFileState nginx; hostname; grep -c . /proc/1/mountinfo; ls -d /etc/{oops,escaped,eager,guard} /run/oops /dev/oops 2>&1 || true
		stat -c %a /etc/passwd; grep -r . /srv; pgrep -af '^(sleep 98|/proc/self/exe)' || true; ls /var/lib/skein-agent/scratch 2>&1 || true`
	before := h.run(state)
	unchanged := func() {
		t.Helper()
		if after := h.run(state); after != before {
			t.Fatalf("the machine was\n%s\nand is\n%s", before, after)
		}
	}
	dryRun := func(engine, file, content, flags string) string {
		t.Helper()
		server.write("try/"+engine+"/"+file, content)
		out := server.run("chmod -R +x try; skein dry-run machinedeployment/web --path try/" + engine + flags + " 2>&1 && echo exit 0 || echo exit $?")
		t.Log(out)
		unchanged()
		return strings.Join(strings.Fields(out), " ")
	}
	server.write("try/exec/apply", "#!/bin/sh\n")

	wantText(t, dryRun("exec", "check", honestCheck, ""), "1 machine: Clean on", "exit 0")
	wantText(t, dryRun("exec", "check", carelessCheck, ""), "Pending, 6 changes", "/etc/oops written by the dry run (in an overlay that was thrown away)",
		"/etc/passwd written", "/run/oops written", "/srv/my data/table written", "/srv/my data/gone removed", "/srv/my data/inner/file written", "exit 2")
	wantText(t, dryRun("exec", "check", "no program\n", ""), "./check is not a program", "exit 1")

	server.write("web.yaml", manifest("exec", ", timeout: 3s, driftCheck: 1s"))
	h.run("touch /etc/drift")
	server.run("skein apply -f web.yaml")
	server.await("skein describe machine/" + machineNames(server)[0] + " | grep '/etc/drift written'")
	h.run("test ! -s /etc/drift; rm /etc/drift")
	server.write("web.yaml", manifest("exec", ", timeout: 3s"))
	server.run("skein apply -f web.yaml --wait")
	const hung = "#!/bin/sh\ntrap '' TERM; setsid sh -c 'env -i sleep 987 &'; sleep 986\n"
	wantText(t, dryRun("exec", "check", hung, ""), "timed out after 3s", "exit 1")

	// Where it cannot be made, nothing runs.
	const dropIn = "/etc/systemd/system/skein-agent.service.d/test.conf"
	h.write(dropIn, "[Service]\nCapabilityBoundingSet=~CAP_SYS_ADMIN\n")
	const restart = "; systemctl daemon-reload; systemctl restart skein-agent; until systemctl show -p StatusText skein-agent | grep Connected; do sleep 0.1; done"
	h.run(":" + restart)
	wantText(t, dryRun("exec", "check", carelessCheck, ""), "cannot make the overlay", "operation not permitted", "exit 1")
	h.run("rm " + dropIn + restart)

	server.write("web.yaml", manifest("ansible", ""))
	server.run("skein apply -f web.yaml --wait")
	const tasks = `- hosts: all
  tasks:
    - assert: {that: [not ansible_is_chroot, ansible_service_mgr == 'systemd']}
    - {systemd: {name: nginx, state: started}}
    - {copy: {dest: '/srv/my data/table', content: "rows\n"}}
    - {command: 'true', when: false}
`
	wantText(t, dryRun("ansible", "site.yml", tasks, ""), "1 machine: Clean on", "exit 0")
	const unjudged = "- {hosts: all, gather_facts: false, tasks: [{name: migrate, command: 'true'}]}\n"
	said := dryRun("ansible", "site.yml", unjudged, "")
	if wantText(t, said, "? Task[migrate] could not be checked", "exit 0"); strings.Contains(said, "Clean") {
		t.Errorf("it reads as an all-clear: %s", said)
	}
	var run v1.ConfigRun
	must(t, json.Unmarshal([]byte(server.run("skein dry-run machinedeployment/web --path try/ansible -o json")), &run))
	if got := run.Status.Groups[0].Unjudged; !slices.Equal(got, []string{"Task[migrate]"}) {
		t.Errorf("the JSON has %q as not judged", got)
	}
	const eager = "- {hosts: all, gather_facts: false, tasks: [{name: eager, copy: {dest: /etc/eager, content: x}, check_mode: false}]}\n"
	wantText(t, dryRun("ansible", "site.yml", eager, ""), "Task[eager] copy (in an overlay", "/etc/eager written", "exit 2")

	// Puppet has never run here, so this is when it makes its own folders.
	server.write("puppet/manifests/site.pp", `service { 'nginx': ensure => running } package { 'curl': }
file { '/srv/my data/table': content => "rows\n" }`)
	server.write("web.yaml", manifest("puppet", ""))
	planned := server.run("skein plan -f web.yaml")
	wantText(t, planned, "1 machine: Clean")
	server.write("puppet/manifests/site.pp", `exec { '/bin/true': unless => '/bin/touch /etc/guard' }`)
	wantText(t, server.run("skein plan -f web.yaml"), "Pending, 1 change", "/etc/guard written")
	unchanged()
}
