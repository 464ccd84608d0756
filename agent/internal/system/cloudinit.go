package system

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	"github.com/prometheus/procfs"
)

// CloudInitBegun reports whether cloud-init has had any part in this boot.
func CloudInitBegun() bool {
	_, err := os.Stat("/run/cloud-init")
	return err == nil
}

// CloudInitHasResult reports whether cloud-init has come to the end of its last stage.
func CloudInitHasResult() bool {
	_, err := os.Stat("/run/cloud-init/result.json")
	return err == nil
}

// CloudInitRunning reports whether cloud-init has begun and not ended. Its
// files alone cannot tell: one that crashed leaves them as if it still ran.
func CloudInitRunning(ctx context.Context) bool {
	// The job covers the gaps between its stages.
	return CloudInitBegun() && !CloudInitHasResult() && (len(cloudInitProcesses()) > 0 || jobQueued(ctx, "cloud-final.service"))
}

// CloudInitLingers reports whether its last stage has a process left, as power_state does to reboot the machine.
func CloudInitLingers() bool {
	return slices.ContainsFunc(processesNamed("cloud-init", "shutdown"), func(process procfs.Proc) bool {
		groups, _ := process.Cgroups() // It may have ended.
		return slices.ContainsFunc(groups, func(group procfs.Cgroup) bool {
			return strings.HasSuffix(group.Path, "/cloud-final.service") || strings.HasSuffix(group.Path, "/cloud-init-main.service")
		})
	})
}

// cloudInitProcesses leaves out a `cloud-init status --wait`, which waits for ever on one that crashed.
func cloudInitProcesses() []procfs.Proc {
	return slices.DeleteFunc(processesNamed("cloud-init"), func(process procfs.Proc) bool {
		argv, _ := process.CmdLine() // It may have ended.
		return slices.Contains(argv, "status")
	})
}

func processesNamed(names ...string) []procfs.Proc {
	all, _ := procfs.AllProcs() // Without /proc, none is known.
	return slices.DeleteFunc(all, func(process procfs.Proc) bool {
		name, err := process.Comm()
		return err != nil || !slices.Contains(names, name)
	})
}

// GoingDown reports whether the host is shutting down or rebooting.
func GoingDown(ctx context.Context) bool { return jobQueued(ctx, "shutdown.target") }

// soon tells a reboot that ends a first boot from one that is planned for another day.
const soon = 5 * time.Minute

var scheduledAt = regexp.MustCompile(`(?m)^USEC=(\d+)$`)

// RebootScheduled reports whether `shutdown` was asked to take the host down soon.
func RebootScheduled() bool {
	plan, _ := os.ReadFile("/run/systemd/shutdown/scheduled") // Most of the time there is none.
	match := scheduledAt.FindSubmatch(plan)
	if match == nil {
		return false
	}
	at, err := strconv.ParseInt(string(match[1]), 10, 64)
	return err == nil && time.Until(time.UnixMicro(at)).Abs() <= soon
}

// jobQueued is also true while systemd does not answer, as when a script upgrades it.
func jobQueued(ctx context.Context, unit string) bool {
	if !HasSystemd() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var jobs []dbus.JobStatus
	err := withSystemd(ctx, func(conn *dbus.Conn) (err error) {
		jobs, err = conn.ListJobsContext(ctx)
		return err
	})
	return err != nil || slices.ContainsFunc(jobs, func(job dbus.JobStatus) bool { return job.Unit == unit })
}
