//go:build hosts

package hosts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/skein-fleet/skein/sandbox/rig"
)

const (
	repository = "../.."

	// patience bounds every wait. It matters only on a very busy computer.
	patience = 3 * time.Minute
)

// The outer process sets these for the isolated one.
var (
	workDir  = os.Getenv("SKEIN_HOSTS_WORK")
	baseRoot = os.Getenv("SKEIN_HOSTS_ROOT")
)

func TestMain(m *testing.M) {
	if workDir != "" {
		os.Exit(m.Run())
	}
	if err := runIsolated(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runIsolated fetches what the tests need while there is a network, runs them
// in new namespaces, and removes the two things that outlive those: files and cgroups.
func runIsolated() error {
	if os.Geteuid() != 0 {
		return errors.New("host tests need root, and the programs that .ci/install installs")
	}
	root, err := output(exec.Command("./mkroot.sh"))
	if err != nil {
		return err
	}
	if _, err := output(exec.Command(repository + "/packaging/nfpm.sh")); err != nil {
		return err
	}
	if _, err := output(exec.Command("go", "mod", "download")); err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "skein-hosts-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := os.Mkdir(filepath.Join(work, "packages"), 0o755); err != nil {
		return err
	}
	defer removeCgroups(filepath.Base(work))

	const enter = `mount -t tmpfs tmpfs /run
		ip link set lo up
		` + makeSwitch + `
		"$@"; exit`
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	args := []string{"--net", "--mount", "--pid", "--kill-child", "--mount-proc", "bash", "-ec", enter, "-"}
	tests := exec.CommandContext(ctx, "unshare", append(args, os.Args...)...)
	tests.Env = append(os.Environ(), "SKEIN_HOSTS_WORK="+work, "SKEIN_HOSTS_ROOT="+root, "GOPROXY=off")
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return tests.Run()
}

// cgroupTrees returns the hierarchies that systemd manages.
func cgroupTrees() []string {
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		return []string{"/sys/fs/cgroup"}
	}
	return []string{"/sys/fs/cgroup/systemd", "/sys/fs/cgroup/unified"}
}

func removeCgroups(name string) {
	var groups []string
	for _, tree := range cgroupTrees() {
		_ = filepath.WalkDir(filepath.Join(tree, name), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				groups = append(groups, path)
			}
			return err
		})
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	for _, group := range slices.Backward(groups) {
		// After an interrupt, the kernel is still ending the group's processes.
		if err := rig.Poll(ctx, func() error { return os.Remove(group) }); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

// output runs a command and returns its trimmed stdout. An error holds all it printed.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout)), err
}

// local runs a program outside the hosts and expects it to succeed.
func local(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := output(exec.CommandContext(t.Context(), program, args...))
	must(t, err)
	return out
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

// eventually waits until check returns nil. Checks here start processes, so it
// asks only a few times a second.
func eventually(check func() error) error {
	for end := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(end) {
			return err
		}
	}
}
