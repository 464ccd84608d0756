package app

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/internal/disk"
)

const (
	unitName = launch.Name + ".service"
	unitFile = "/etc/systemd/system/" + unitName
	unitLink = "/etc/systemd/system/multi-user.target.wants/" + unitName
	// restartWait is how long an application rests after it has exited.
	restartWait = time.Second
)

// JournalMatch selects, for journalctl, the application's output and what systemd says of it.
var JournalMatch = []string{"SYSLOG_IDENTIFIER=" + launch.Name, "+", "UNIT=" + unitName, "_PID=1"}

// unit has systemd run the application.
type unit struct {
	agent, specFile string
	// loaded is true once systemd is known to have read the file.
	loaded bool
}

// text names neither the version nor the command, so that a release needs no reload of systemd.
func (u *unit) text(spec launch.Spec) []byte {
	literal := strings.NewReplacer("%", "%%").Replace
	lines := []string{
		"# Written by skein-agent.", "[Unit]", "Description=Skein application", "Wants=network-online.target", "After=network-online.target",
		"ConditionPathExists=" + literal(u.specFile), "StartLimitIntervalSec=0",
	}
	for _, path := range spec.Volumes {
		lines = append(lines, "RequiresMountsFor="+path, "AssertPathIsMountPoint="+path)
	}
	lines = append(lines, "", "[Service]", fmt.Sprintf("ExecStart=%q %s", literal(u.agent), launch.ExecCommand),
		"StandardInput=file:"+literal(u.specFile), "StandardOutput=journal", "SyslogIdentifier="+launch.Name,
		"Restart=always", fmt.Sprintf("RestartSec=%dms", restartWait.Milliseconds()), fmt.Sprintf("TimeoutStopSec=%dms", max(1, spec.StopTimeout.Milliseconds())),
		"SuccessExitStatus=143", "OOMPolicy=continue")
	if spec.Image == "" {
		lines = append(lines, "Type=exec", "User="+launch.User, "CapabilityBoundingSet=CAP_NET_BIND_SERVICE", "AmbientCapabilities=CAP_NET_BIND_SERVICE")
	} else { // The main process is conmon, which passes SIGTERM on.
		lines = append(lines, "Type=notify", "NotifyAccess=all", "KillMode=mixed")
	}
	lines = append(append(lines, spec.Settings(launch.Name)...), "", "[Install]", "WantedBy=multi-user.target", "")
	return []byte(strings.Join(lines, "\n"))
}

func (u *unit) install(ctx context.Context, spec launch.Spec) (err error) {
	content := u.text(spec)
	if present, _ := os.ReadFile(unitFile); !bytes.Equal(present, content) {
		u.loaded = false
		if err := renameio.WriteFile(unitFile, content, 0o644); err != nil {
			return err
		}
	}
	if u.loaded {
		return nil
	}
	if err := cmp.Or(os.MkdirAll(filepath.Dir(unitLink), 0o755), os.Symlink(unitFile, unitLink)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := cmp.Or(disk.SyncFolder(filepath.Dir(unitFile)), disk.SyncFolder(filepath.Dir(unitLink))); err != nil {
		return err
	}
	outdated, err := system.Outdated(ctx, unitName)
	if outdated {
		err = system.Reload(ctx)
	}
	u.loaded = err == nil
	return err
}

func (u *unit) start(ctx context.Context, _ command.Runner, spec launch.Spec) error {
	if err := u.install(ctx, spec); err != nil {
		return fmt.Errorf("install %s: %w", unitName, err)
	}
	err := system.StartUnit(ctx, unitName)
	if _, tried := errors.AsType[*system.JobError](err); tried {
		return nil // systemd goes on trying, and a look shows how that fares.
	}
	return err
}

func (u *unit) stop(ctx context.Context) error {
	err := system.StopUnit(ctx, unitName)
	if err != nil {
		if now, failure := u.look(ctx); failure == nil && now.Ended() {
			return nil // It does not exist.
		}
	}
	return err
}

func (u *unit) remove(ctx context.Context) error {
	u.loaded = false
	launch.RemoveContainer(ctx, launch.Name)
	return cmp.Or(os.RemoveAll(unitLink), os.RemoveAll(unitFile), system.Reload(ctx))
}

func (u *unit) look(ctx context.Context) (system.Service, error) { return system.LookAt(ctx, unitName) }

func (u *unit) lastLines(ctx context.Context, commands command.Runner, since time.Time) (lines []string) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	argv := []string{"journalctl", "--identifier=" + launch.Name, fmt.Sprintf("--since=@%d.%06d", since.Unix(), since.Nanosecond()/1000), "--lines=" + strconv.Itoa(2*lastLines), "--output=cat", "--all", "--quiet"}
	// Without them, the message still has the exit status.
	_ = commands.Run(ctx, command.Command{Argv: argv, Probe: true, Stdout: func(line string) { lines = append(lines, line) }})
	return lines
}
