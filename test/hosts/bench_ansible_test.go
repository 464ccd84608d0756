//go:build hosts && bench

package hosts

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

const ansibleConfig = `[defaults]
inventory = inventory
gathering = explicit
host_key_checking = false
interpreter_python = /usr/bin/python3
[ssh_connection]
pipelining = true
ssh_args = -o ControlMaster=auto -o ControlPersist=30m
`

// The playbook does what Skein does, with as few tasks as that takes. Its unit needs no reload either.
const playbook = `
- hosts: all
  tasks:
    - {when: not image, copy: {src: shop/, dest: "/srv/shop-{{ version }}/", mode: "0755"}}
    - {when: image, command: "podman pull --quiet {{ image }}"}
- hosts: all
  serial: 1
  tasks:
    - {delegate_to: localhost, uri: {url: "{{ balancer }}/{{ node }}/drain"}}
    - copy: {dest: /etc/plain.env, content: "VERSION={{ version }}\nIMAGE={{ image }}\n"}
    - systemd: {name: "plain-{{ 'container' if image else 'program' }}", state: restarted}
    - {uri: {url: "http://127.0.0.1:8081/healthz"}, register: health, until: health.status == 200, retries: 100, delay: 0}
    - {delegate_to: localhost, uri: {url: "{{ balancer }}/{{ node }}/ready"}}
`

var plainUnits = map[string]string{
	"program": `ExecStart=sh -c 'cd /srv/shop-$VERSION; exec ./shop'`,
	"container": `Type=notify
NotifyAccess=all
KillMode=mixed
ExecStart=podman run --name plain --replace --rm -d --sdnotify=conmon --network=host --pull=never --log-driver=journald --cgroups=disabled -e PORT ${IMAGE}`,
}

// ansible ships the same application to the same hosts, on another port and behind a balancer of its own.
type ansible struct {
	ctl     *host
	hosts   []*host
	front   *balancer
	control string
}

func newAnsible(ctl *host, hosts []*host) *ansible {
	t := ctl.t
	a := &ansible{ctl: ctl, hosts: hosts, front: newBalancer(t)}
	control := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		node, state, _ := strings.Cut(r.URL.Path[1:], "/")
		if err := a.front.send("set server web/n" + node + " state " + state); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	}))
	must(t, control.Listener.Close())
	var err error
	control.Listener, err = net.Listen("tcp", switchIP+":0")
	must(t, err)
	control.Start()
	t.Cleanup(control.Close)
	a.control = control.URL

	const install = "apt-get -qq update; apt-get -qq install --no-install-recommends "
	key := ctl.run(install + "openssh-client >&2; ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519; cat .ssh/id_ed25519.pub")
	var inventory strings.Builder
	var nodes []linodesim.Node
	for i, h := range hosts {
		h.run(install + "openssh-server; systemctl start ssh")
		h.write(".ssh/authorized_keys", key)
		for kind, start := range plainUnits {
			h.write("/etc/systemd/system/plain-"+kind+".service", "[Unit]\nStartLimitIntervalSec=0\n[Service]\nEnvironment=PORT=8081\nEnvironmentFile=/etc/plain.env\n"+start+"\n")
		}
		fmt.Fprintf(&inventory, "%s node=%d\n", h.ip, i)
		nodes = append(nodes, linodesim.Node{ID: i, Address: h.ip + ":8081", Mode: "accept"})
	}
	must(t, a.front.setNodes(nodes))
	ctl.write("ansible.cfg", ansibleConfig)
	ctl.write("inventory", inventory.String())
	ctl.write("release.yaml", playbook)
	return a
}

// release ships an image or, if there is none, the folder of the program.
func (a *ansible) release(image, version string) time.Duration {
	return a.ctl.timed(`ansible-playbook release.yaml -e "{image: '$1', version: '$2', balancer: '$3'}" </dev/null`, image, version, a.control)
}

// startAndStop is how long the application takes to answer, and to end, when nothing but systemd is involved.
func (a *ansible) startAndStop() (start, stop float64) {
	const script = `unit=$(systemctl list-units --plain --no-legend --state=running 'plain-*' | cut -d' ' -f1)
		systemctl stop $unit
		began=${EPOCHREALTIME/./}; systemctl start $unit
		until : 2>/dev/null </dev/tcp/127.0.0.1/8081; do :; done
		up=${EPOCHREALTIME/./}; systemctl stop $unit
		echo $((up - began)) $((${EPOCHREALTIME/./} - up)); systemctl start $unit`
	var stops []time.Duration
	start = median(benchReleases, func(int) time.Duration {
		var up, down time.Duration
		_, err := fmt.Sscan(a.hosts[0].run(script), &up, &down)
		must(a.ctl.t, err)
		stops = append(stops, down*time.Microsecond)
		return up * time.Microsecond
	})
	a.hosts[0].await("curl -sf http://127.0.0.1:8081")
	return start, median(len(stops), func(n int) time.Duration { return stops[n] })
}

func (a *ansible) stop() {
	for _, h := range a.hosts {
		h.run("systemctl stop 'plain-*'")
	}
}
