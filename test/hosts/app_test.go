//go:build hosts

package hosts

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	// Each of these characters means something to systemd, podman or a shell.
	awkward = "100%n $HOME ${PORT} \"double\" 'single' back\\slash\nsecond line"
	// hiddenPassword is also printed by the application. hiddenBytes is not, and is not text.
	hiddenPassword, hiddenBytes = "hunter2-hunter2", "only-in-a-variable " + awkward + "\xff\xfe."
	// noneLeft fails if `sleep 777` is running.
	noneLeft = `test -z "$(grep -slzx "77[7]" /proc/[0-9]*/cmdline)"`
)

// slotWithApp is a fleet of one, with a volume for each kind of application. It is made without podman.
const slotWithApp = `
apiVersion: skein.dev/v1
kind: ConfigBundle
metadata: {name: shop}
spec: {engine: files, path: ./shop}
---
apiVersion: skein.dev/v1
kind: ConfigBundle
metadata: {name: base}
spec: {engine: exec, path: ./base}
---
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: web}
spec:
  replicas: 1
  strategy: {soak: 0s}
  slots:
    volumes: [{name: program, sizeGB: 10, mountPath: /srv/program}, {name: image, sizeGB: 10, mountPath: /srv/image}]
  template:
    spec:
      providerSpec:
        value: {region: us-ord, type: g6-nanode-1, image: linode/debian12, userData: "#!/bin/sh\ndpkg --remove podman crun\n"}
      config: {bundle: base, facts: {tier: front}}
      discovery: [{fleet: web, path: /etc/peers, template: "{{range .}}ready={{.ready}}{{end}}"}]
      app: %s
`

// appHost is the one machine of slotWithApp, with its server.
type appHost struct {
	*host
	ctl *host
}

func (h *appHost) declare(app v1.App) {
	h.ctl.t.Helper()
	app.Port, app.Health, app.EnvFrom, app.Env = 8080, "/healthz", []string{"shop"}, map[string]string{"PLAIN": awkward}
	encoded, err := json.Marshal(app)
	must(h.ctl.t, err)
	h.ctl.write("web.yaml", fmt.Sprintf(slotWithApp, encoded))
	h.ctl.run("skein apply -f web.yaml")
}

func (h *appHost) awaitReady() {
	h.ctl.t.Helper()
	h.ctl.await("skein rollout status deployment/web --timeout 100s")
	h.ctl.await(`skein get machines -o 'jsonpath={.items[0].status.conditions[?(@.type=="Ready")].status}' | grep True`)
}

func TestHostApplicationRunsAsAProgramAndAsAContainer(t *testing.T) {
	t.Parallel()
	linode := newCloud(t, cloudOptions{beforeDelete: func(h *host) {
		if _, err := h.try(`diff /dev/null <(ls /var/lib/skein-agent/app; find /run -maxdepth 1 -name 'skein-app*'; grep -s /srv/image /proc/[0-9]*/mounts)`); err != nil {
			t.Errorf("the machine was deleted with Secrets or a volume: %v", err)
		}
	}})
	ctl := linode.firstServer()
	images := newRegistry(t, false)
	images.announce("1s", ctl)
	image, _ := images.push("image")
	h := &appHost{ctl: ctl}
	ctl.write("bytes", hiddenBytes)
	// podman itself would stumble over the last three.
	ctl.run(`mkdir shop base; echo "#!/bin/sh" | tee base/apply base/check; chmod +x base/*; cp /packages/shop shop; printf program >shop/version
		skein create secret shop --from-file BYTES=bytes --from-literal PASSWORD="$1" \
			--from-literal HOME=/nowhere --from-literal CONTAINERS_CONF=/nowhere.conf --from-literal CONTAINER_HOST=unix:///nowhere.sock`, hiddenPassword)

	program := v1.App{Bundle: "shop", Command: []string{"./shop", awkward, ""}, Mounts: []string{"/srv/program", "/var/lib/program", "/etc/peers"}}
	h.declare(program)
	_, h.host = linode.hostOf("web")
	h.awaitReady()
	h.run("! command -v podman")
	h.run("systemd-analyze verify --recursive-errors=no skein-app.service; systemd-analyze security --threshold=25 skein-app.service")
	h.behaves("program", "642")

	ctl.run("chmod -x shop/shop")
	h.declare(program)
	ctl.await("skein status | grep './shop is not executable'")

	container := v1.App{Image: image, Command: []string{"/shop", awkward, ""}, Mounts: []string{"/srv/image", "/var/lib/image", "/etc/peers", "/srv/program"}}
	h.run(`systemd-run --unit lock python3 -c 'import fcntl, time; f = open("/var/lib/dpkg/lock-frontend", "w"); fcntl.lockf(f, fcntl.LOCK_EX); time.sleep(999)'`)
	h.await("! dpkg --configure -a")
	h.declare(container)
	ctl.await("skein logs --agent machine/" + machineNames(ctl)[0] + " | grep 'Waiting for cache lock'")
	h.run("systemctl stop lock")
	h.awaitApp("/", "image")
	h.awaitReady()
	if _, err := h.askApp("/write?/srv/program/other"); err == nil {
		t.Error("the container was given a folder that holds another user's data")
	}
	h.behaves("image", imageUser)

	// One that ignores SIGTERM is killed, with all its processes.
	container.Command, container.StopTimeout = []string{"sh", "-c", "trap '' TERM; /shop stubborn; sleep 777"}, v1.Duration(time.Second)
	h.declare(container)
	h.awaitApp("/args", "stubborn")
	h.awaitReady()

	// The image's own command serves if none is given. A missing one names itself.
	container.Command = []string{"/missing"}
	h.declare(container)
	ctl.await("skein status | grep '/missing does not exist'")
	h.run(noneLeft)
	container.Command = nil
	h.declare(container)
	h.awaitApp("/args", "default")
	h.awaitReady()

	ctl.run("sed -i '/^ *app:/d' web.yaml; skein apply -f web.yaml --wait")
	h.run(`diff /dev/null <(podman ps -qa; find /etc/systemd/system /run -maxdepth 2 -name 'skein-app*'; ls /var/lib/skein-agent/app)`)

	// With no application, a job runs as root in the bundle's folder.
	h.startJob("1m", "echo $(id -u) $(ls) $SKEIN_FACT_TIER $SKEIN_SLOT")
	h.awaitRun("Succeeded 0")
	wantText(t, ctl.run("skein logs job/work"), "0 apply check front web-0")

	h.declare(container)
	h.awaitApp("/", "image")
	ctl.run("skein delete deployment/web --wait")
}

// behaves checks all that a program and a container have in common.
func (h *appHost) behaves(kind, uid string) {
	h.t.Log("checking the", kind)
	for path, want := range map[string]string{
		"/": kind, "/uid": uid, "/args": awkward + "|", "/env?PLAIN": awkward, "/env?BYTES": hiddenBytes, "/env?HOME": "/nowhere", "/env?SKEIN_SLOT": "web-0",
		"/write?/srv/" + kind + "/data": "written", "/write?/var/lib/" + kind + "/data": "written",
	} {
		if got, err := h.askApp(path); got != want {
			h.t.Errorf("%s answers %q (%v), want %q", path, got, err, want)
		}
	}
	for _, path := range []string{"/write?/etc/peers", "/write?version", "/read?/var/lib/skein-agent/state.json"} {
		if _, err := h.askApp(path); err == nil {
			h.t.Errorf("%s is allowed", path)
		}
	}
	h.awaitApp("/read?/etc/peers", "ready=true")
	wantText(h.t, h.ctl.run("skein logs machine/"+machineNames(h.ctl)[0]), "shop "+kind+" starts with [secret]")
	h.run(`journalctl --all >journal; grep -rsl only-in-a-[v]ariable journal /etc/systemd /run/systemd /proc/[0-9]*/cmdline /var/lib/skein-agent /var/lib/containers >found || true; diff /dev/null found`)
	wantText(h.t, h.ctl.run("skein dry-run deployment/web"), "1 machine: Clean")
	h.runsJobs(kind, uid)

	// It never starts on the bare mount point.
	h.run(`systemctl stop skein-agent skein-app; umount /srv/$1; device=$(ls /dev/disk/by-id/*-$1-*); mv $device $device.away
		if systemctl start skein-app; then exit 1; fi; mv $device.away $device`, kind)

	// Another process on its port does not pass for it.
	h.run("systemd-run --unit other -E PORT=8080 /packages/shop; systemctl start skein-agent")
	wantText(h.t, h.run("journalctl -t skein-app"), "shop "+kind+" has ended its work")
	h.ctl.await("skein status | grep 'port 8080 is taken by shop'")
	h.run("systemctl stop other")
	h.awaitApp("/", kind)
	h.awaitReady()
}

// awaitRun waits for the outcome, exit code and message of the last run.
func (h *appHost) awaitRun(want string) {
	h.t.Helper()
	must(h.t, eventually(func() error {
		runs, err := ask[struct{ Items []v1.Run }](h.ctl, "job history work")
		if err != nil || len(runs.Items) == 0 {
			return cmp.Or(err, errors.New("there is no run"))
		}
		run := runs.Items[len(runs.Items)-1]
		if got := fmt.Sprint(run.Outcome, " ", *cmp.Or(run.ExitCode, new(-1)), " ", run.Message); !strings.HasPrefix(got, want) {
			return fmt.Errorf("the last run is %q, want %q", got, want)
		}
		return nil
	}))
}

func (h *appHost) startJob(timeout, script string) {
	h.t.Helper()
	h.ctl.write("job.yaml", fmt.Sprintf(`{apiVersion: skein.dev/v1, kind: Job, metadata: {name: work}, spec: {fleet: web, timeout: %s, command: [sh, -c, %q]}}`, timeout, script))
	h.ctl.run("skein apply -f job.yaml; skein job run work")
}

func (h *appHost) runsJobs(kind, uid string) {
	data := "/srv/" + kind
	h.startJob("2s", "sleep 777 & sleep 777")
	h.awaitRun("Failed -1 timed out after 2s")
	h.run(noneLeft)

	// The application and a run both outlive the agent, which is not needed to restart the first.
	h.startJob("5m", `echo "with $PASSWORD"; echo x >>`+data+`/ran; until [ -e `+data+`/go ]; do sleep 0.1; done; exit 7`)
	h.await("test -e " + data + "/ran")
	h.run("systemctl stop skein-agent")
	_, _ = h.askApp("/exit")
	h.awaitApp("/", kind)
	running := h.property("skein-app", "InvocationID")
	h.run("systemctl start skein-agent")
	h.await("systemctl status skein-agent | grep 'Connected.*; ready'")
	h.run("touch " + data + "/go")
	h.awaitRun("Failed 7")
	h.wantProperty("skein-app", "InvocationID", running)
	wantText(h.t, h.ctl.run("skein logs job/work"), "with [secret]")
	h.run(`test "$(stat -c %u:%s "$1"/ran)" = "$2":2; ! grep -r "$3" /var/lib/skein-agent/runs`, data, uid, hiddenPassword)

	// It starts at boot with no server and no agent, on its volume. The run that the boot cut short is not started again.
	h.startJob("5m", "echo x >>"+data+"/cut; sleep 777")
	h.await("test -e " + data + "/cut")
	h.ctl.run("systemctl stop skein-controld")
	h.run("systemctl disable skein-agent")
	h.powerOff()
	must(h.t, h.powerOn())
	h.awaitApp("/read?"+data+"/data", kind)
	h.awaitApp("/env?BYTES", hiddenBytes)
	h.run("systemctl enable --now skein-agent")
	h.ctl.run("systemctl start skein-controld")
	h.awaitRun("Unknown")
	h.run(noneLeft + "; test $(wc -l <" + data + "/cut) = 1")
	h.awaitReady()
}
