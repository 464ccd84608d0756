package system

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// RebootFlag is the file with which Debian and Ubuntu ask for a reboot.
const RebootFlag = "/run/reboot-required"

// flagWriters come with unattended-upgrades and update-notifier-common. Without one, a new kernel leaves no RebootFlag.
var flagWriters = []string{"/etc/kernel/postinst.d/unattended-upgrades", "/usr/share/update-notifier/notify-reboot-required"}

// NeedsReboot asks the host's own tools, where RebootFlag does not say it all. An error means that the host cannot tell.
func NeedsReboot(ctx context.Context) (bool, error) {
	installed := func(path string) bool {
		_, err := exec.LookPath(path)
		return err == nil
	}
	switch {
	case slices.ContainsFunc(flagWriters, installed):
		return false, nil
	case installed("needs-restarting"):
		return askRedHat(ctx, "needs-restarting", "-r")
	case installed("needrestart"):
		return askNeedrestart(ctx)
	case installed("dnf"):
		return askRedHat(ctx, "dnf", "needs-restarting", "-r")
	}
	return false, errors.New("it has none of unattended-upgrades, needrestart and dnf; install one")
}

func ask(ctx context.Context, argv ...string) (said string, status int) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.WaitDelay = append(cmd.Environ(), "LC_ALL=C"), time.Second
	out, _ := cmd.Output() // The status tells.
	return string(out), cmd.ProcessState.ExitCode()
}

func askRedHat(ctx context.Context, argv ...string) (bool, error) {
	// Status 1 is also what dnf gives for any failure of its own.
	said, status := ask(ctx, argv...)
	if required := status == 1 && strings.Contains(said, "Reboot is required"); required || status == 0 {
		return required, nil
	}
	return false, fmt.Errorf("`%s` fails; run it there, and see that dnf-plugins-core is installed", strings.Join(argv, " "))
}

func askNeedrestart(ctx context.Context) (bool, error) {
	said, _ := ask(ctx, "needrestart", "-b", "-k")
	for line := range strings.Lines(said) {
		switch strings.TrimSpace(line) {
		case "NEEDRESTART-KSTA: 1":
			return false, nil
		case "NEEDRESTART-KSTA: 2", "NEEDRESTART-KSTA: 3":
			return true, nil
		}
	}
	return false, errors.New("`needrestart -b -k` does not know the kernel's state")
}
