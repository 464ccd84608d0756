//go:build hosts

package hosts

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// host is one booted Debian. It sees the built packages in /packages/VERSION.
type host struct {
	t         *testing.T
	name      string
	ip        string
	privateIP string // may be empty
	userData  string // may be empty
	image     string // what capture returned, or empty for Debian as it comes

	// crashed is set by a test that destroys it on purpose.
	crashed atomic.Bool

	init     int // process id of its systemd
	powerOff func()
}

var blankHosts atomic.Int32

// blankHost boots a host that Skein did not create.
func blankHost(t *testing.T, name string) *host {
	t.Helper()
	h := &host{t: t, name: name, ip: fmt.Sprintf("192.0.2.%d", blankHosts.Add(1))}
	must(t, h.boot())
	t.Cleanup(h.powerOff)
	h.await("systemctl is-system-running --wait")
	return h
}

// boot makes the host and powers it on.
func (h *host) boot() error {
	_, err := output(exec.Command("./testdata/prepare-host.sh", filepath.Join(workDir, h.ip), cmp.Or(h.image, baseRoot), h.name, h.ip, h.privateIP, h.userData))
	if err != nil {
		return err
	}
	return h.powerOn()
}

// capture copies the disk of a host that is off, for other hosts to boot from.
func (h *host) capture() (image string) {
	h.t.Helper()
	dir := filepath.Join(workDir, h.ip)
	local(h.t, "cp", "-a", dir+"/upper", dir+"/image")
	return dir + "/image:" + baseRoot
}

// powerOn returns once the host's systemd exists.
func (h *host) powerOn() error {
	dir := filepath.Join(workDir, h.ip)
	removeCgroups(filepath.Base(workDir) + "/" + h.ip) // those of an earlier boot

	// systemd-nspawn takes over the cgroups that it is started in.
	const enter = `for tree in $TREES; do mkdir -p $tree/$GROUP; echo $$ >$tree/$GROUP/cgroup.procs; done; exec "$@"`
	nspawn := exec.Command("sh", "-ec", enter, "-", "systemd-nspawn", "--quiet", "--boot", "--directory", dir+"/root",
		"--machine", "host-"+h.ip, "--register=no", "--keep-unit", "--network-namespace-path=/run/netns/"+h.ip,
		"--capability=CAP_NET_ADMIN", "--resolv-conf=off", "--link-journal=no", "--console=pipe", "--bind-ro="+packagesDir()+":/packages", "--bind="+disksOf(h.ip)+":/dev/disk/by-id",
		"--bind="+dir+"/containers:/var/lib/containers") // podman's overlays cannot lie on the root's.
	if err := cmp.Or(os.MkdirAll(disksOf(h.ip), 0o755), os.MkdirAll(dir+"/containers", 0o755)); err != nil {
		return err
	}
	nspawn.Env = append(os.Environ(), "TREES="+strings.Join(cgroupTrees(), " "), "GROUP="+filepath.Base(workDir)+"/"+h.ip)
	console, err := os.Create(dir + "/console")
	if err != nil {
		return err
	}
	defer console.Close()
	nspawn.Stdout, nspawn.Stderr = console, console
	if err := nspawn.Start(); err != nil {
		return err
	}
	err = eventually(func() error {
		pid, err := output(exec.Command("pgrep", "-x", "-P", strconv.Itoa(nspawn.Process.Pid), "systemd"))
		if err == nil {
			h.init, err = strconv.Atoi(pid)
		}
		return err
	})
	if err != nil {
		printed, _ := os.ReadFile(console.Name())
		return fmt.Errorf("%s did not boot: %w\n%s", h.name, err, printed)
	}
	h.powerOff = sync.OnceFunc(func() {
		if h.t.Failed() {
			h.showLogs()
		}
		_ = syscall.Kill(h.init, syscall.SIGKILL)
		_ = nspawn.Wait() // It reports the kill.
	})
	return nil
}

func (h *host) showLogs() {
	logs, _ := h.try("journalctl -q -n 50 -u 'skein-*'; tail -n 15 /var/log/cloud-init-output.log")
	h.t.Logf("==== %s (%s)\n%s", h.name, h.ip, logs)
}

// try runs a shell script as root on the host, and returns its stdout.
func (h *host) try(script string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	enter := []string{"--all", "--target", strconv.Itoa(h.init), "bash", "-e", "-o", "pipefail", "-c", "cd; " + script, "-"}
	cmd := exec.CommandContext(ctx, "nsenter", append(enter, args...)...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "LANG=C.UTF-8", "DEBIAN_FRONTEND=noninteractive"}
	cmd.WaitDelay = patience / 100
	return output(cmd)
}

// run expects the script to succeed.
func (h *host) run(script string, args ...string) string {
	h.t.Helper()
	out, err := h.try(script, args...)
	must(h.t, err)
	return out
}

// await repeats the script until it succeeds.
func (h *host) await(script string) (out string) {
	h.t.Helper()
	must(h.t, eventually(func() (err error) {
		out, err = h.try(script)
		return err
	}))
	return out
}

func (h *host) write(path, content string) {
	h.t.Helper()
	h.run(`umask 077; mkdir -p "$(dirname "$1")"; printf %s "$2" >"$1"`, path, content)
}

func (h *host) property(unit, name string) string {
	h.t.Helper()
	return h.run(`systemctl show --value -p "$2" "$1"`, unit, name)
}

func (h *host) wantProperty(unit, name, want string) {
	h.t.Helper()
	if got := h.property(unit, name); got != want {
		h.t.Errorf("%s of %s on %s is %q, want %q", name, unit, h.name, got, want)
	}
}
