package system

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"strings"
)

// HasSystemd reports whether the host was booted with systemd.
func HasSystemd() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}

// IsService reports whether the host's systemd runs this process.
func IsService() bool {
	return os.Getppid() == 1 && os.Getenv("INVOCATION_ID") != "" && os.Getenv("NOTIFY_SOCKET") != ""
}

// Boot names this boot of the host. An agent that is no service, as in the
// sandbox, may share its kernel with other machines, and takes each of its own starts for a boot.
func Boot() string {
	if id, err := os.ReadFile("/proc/sys/kernel/random/boot_id"); err == nil && IsService() {
		return strings.TrimSpace(string(id))
	}
	return rand.Text()
}

// RebootFlag is the file with which Debian and Ubuntu ask for a reboot.
const RebootFlag = "/run/reboot-required"

// NeedsRestarting asks in Red Hat's way. It is false on a host that has no such tool.
func NeedsRestarting(ctx context.Context) bool {
	for _, argv := range [][]string{{"needs-restarting", "-r"}, {"dnf", "needs-restarting", "-r"}} {
		if _, err := exec.LookPath(argv[0]); err != nil {
			continue
		}
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Env = append(cmd.Environ(), "LC_ALL=C")
		// Status 1 is also what dnf gives for any failure of its own.
		said, _ := cmd.Output()
		return cmd.ProcessState.ExitCode() == 1 && strings.Contains(string(said), "Reboot is required")
	}
	return false
}
