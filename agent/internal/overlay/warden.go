package overlay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/skein-fleet/skein/agent/internal/command"
)

// keptCapabilities let root read all that it could, act as another user, test a port
// and list the firewall's rules, which takes the same right as changing them.
// Mounts, the clock, modules and reboots need others.
var keptCapabilities = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL, unix.CAP_SETGID,
	unix.CAP_SETUID, unix.CAP_NET_BIND_SERVICE, unix.CAP_NET_RAW, unix.CAP_NET_ADMIN, unix.CAP_SYS_PTRACE, unix.CAP_AUDIT_WRITE, unix.CAP_SYSLOG,
}

// Serve is the warden. It runs argv in an overlay until that or ctx ends, leaves
// its account in scratch, and returns the program's exit status.
func Serve(ctx context.Context, scratch string, argv []string) (status int, err error) {
	// A namespace and a limit on capabilities belong to a thread.
	runtime.LockOSThread()
	var told account
	if status, err = serve(ctx, scratch, argv, &told); err != nil {
		told.Problem = err.Error()
	}
	data, _ := json.Marshal(told) // Strings and numbers always marshal.
	return status, os.WriteFile(filepath.Join(scratch, accountFile), data, 0o600)
}

func serve(ctx context.Context, scratch string, argv []string, told *account) (status int, err error) {
	dir, err := os.Getwd()
	if err != nil {
		return 1, err
	}
	copied, err := build(scratch)
	if err != nil {
		return 1, cannotMake(err)
	}
	bus, err := copied.relayBus()
	if err == nil {
		err = errors.Join(dropCapabilities(), unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	}
	if err != nil {
		return 1, cannotMake(err)
	}

	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stdout, os.Stderr
	// In a group of its own, a script's `kill 0` spares the warden.
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: copied.root, Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return 1, command.CannotStart(argv[0], err)
	}
	ended := cmd.Wait()
	endOrphans()
	told.Writes, told.Omitted, err = copied.writes(dir)
	if status = cmd.ProcessState.ExitCode(); status < 0 {
		return 1, ended
	}
	return status, errors.Join(err, copied.overflow(), bus.failure())
}

// dropCapabilities limits the programs that this thread starts, and not the thread itself.
func dropCapabilities() error {
	for capability := uintptr(0); ; capability++ {
		if slices.Contains(keptCapabilities, capability) {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			return nil // The kernel knows no more.
		} else if err != nil {
			return fmt.Errorf("drop capabilities: %w", err)
		}
	}
}

// endOrphans kills what the program left running, which would keep the overlay
// alive. Each becomes the warden's child once its own parent has gone.
func endOrphans() {
	for {
		reaped, err := unix.Wait4(-1, nil, unix.WNOHANG, nil)
		if errors.Is(err, unix.ECHILD) {
			return
		}
		if reaped > 0 {
			continue
		}
		all, _ := procfs.AllProcs() // The overlay was built from /proc.
		for _, process := range all {
			if stat, err := process.Stat(); err == nil && stat.PPID == os.Getpid() {
				_ = unix.Kill(stat.PID, unix.SIGKILL) // It may have ended already.
			}
		}
		time.Sleep(5 * time.Millisecond)
	}
}
