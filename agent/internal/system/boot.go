package system

import (
	"crypto/rand"
	"os"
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
