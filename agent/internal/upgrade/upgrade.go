// Package upgrade replaces the agent with another version of itself.
//
// The running agent fetches the package, keeps itself aside, and hands over to
// a shell script in a unit of its own. That installs the package, and puts the
// former agent back unless the new one confirms itself. So the way back needs
// nothing of the new program, and survives a reboot.
package upgrade

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/version"
)

// guard.sh knows these names too.
const (
	program   = "/usr/bin/skein-agent"
	former    = "/usr/bin/.skein-agent.former"
	guardUnit = "skein-agent-upgrade.service"
)

const maxPackageBytes = 256 << 20

//go:embed guard.sh
var guard string

const unitTemplate = `[Unit]
Description=Upgrade of the Skein agent, with rollback
StartLimitIntervalSec=0

[Service]
WorkingDirectory=%s
ExecStart=/bin/sh guard.sh %s %d
Restart=on-failure
RestartSec=5
RestartForceExitStatus=SIGTERM

[Install]
WantedBy=multi-user.target
`

var unitPaths = map[string]string{"deb": "/lib/systemd/system/skein-agent.service", "rpm": "/usr/lib/systemd/system/skein-agent.service"}

// Package returns the kind that this agent can be upgraded with, such as deb-amd64, or "".
func Package() string {
	if self, err := os.Executable(); err != nil || self != program || !system.IsService() {
		return ""
	}
	if _, err := os.Stat("/var/lib/dpkg/info/skein-agent.list"); err == nil {
		return "deb-" + runtime.GOARCH
	}
	if exec.Command("rpm", "--quiet", "-q", "skein-agent").Run() == nil {
		return "rpm-" + runtime.GOARCH
	}
	return ""
}

// Folder holds the last upgrade. Its files are all that the agents and the script tell each other.
type Folder string

// In returns the folder below an agent's state.
func In(stateDir string) Folder { return Folder(filepath.Join(stateDir, "upgrade")) }

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

func (f Folder) write(name, content string) error {
	return os.WriteFile(f.path(name), []byte(content), 0o600)
}

// Progress is how far the last upgrade has come.
type Progress struct {
	// ID is empty if there has been none.
	ID    string
	Ended bool
	// OnTrial is true if this program is the new agent, and has yet to Confirm.
	OnTrial bool
	Failure string
}

// Progress reads the folder.
func (f Folder) Progress() Progress {
	id, _ := os.ReadFile(f.path("id")) // A file that is missing says that its step has not come.
	wanted, _ := os.ReadFile(f.path("version"))
	outcome, err := os.ReadFile(f.path("outcome"))
	return Progress{ID: string(id), Ended: err == nil, OnTrial: err != nil && string(wanted) == version.String(), Failure: string(outcome)}
}

// Confirm tells the script that the new agent works.
func (f Folder) Confirm() error { return f.write("confirmed", "") }

// Job is one upgrade.
type Job struct {
	agentproto.Upgrading
	Folder   Folder
	Package  string
	Patience time.Duration
	Commands command.Runner
	Fetch    func(ctx context.Context, sha256 string, keep func(io.Reader) error) error
}

// Start hands the upgrade to the script. After an error, the agent is as it was.
func (j Job) Start(ctx context.Context) error {
	if last := j.Folder.Progress(); last.ID != j.ID {
		if last.ID != "" && !last.Ended && j.systemctl(ctx, "is-active", guardUnit) == nil {
			return errors.New("an earlier upgrade is still running; see `journalctl -u " + guardUnit + "`")
		}
		_ = j.systemctl(ctx, "stop", guardUnit) // It is mostly gone already.
		if err := j.prepare(ctx); err != nil {
			_ = os.Remove(former)
			return errors.Join(err, os.RemoveAll(string(j.Folder)))
		}
	}
	// Once the script runs, it may stop this agent at any moment.
	if err := j.systemctl(ctx, "start", "--no-block", guardUnit); err != nil && !j.Folder.Progress().Ended {
		return err
	}
	return nil
}

func (j Job) systemctl(ctx context.Context, args ...string) error {
	return j.Commands.Run(ctx, command.Command{Argv: append([]string{"systemctl"}, args...), Probe: true})
}

func (j Job) prepare(ctx context.Context) error {
	f := j.Folder
	format, _, _ := strings.Cut(j.Package, "-")
	if format == "" {
		return errors.New("the agent was not installed from a package, or systemd does not run it")
	}
	if err := errors.Join(os.RemoveAll(string(f)), os.RemoveAll(former), os.Mkdir(string(f), 0o700)); err != nil {
		return fmt.Errorf("make room for the package: %w", err)
	}
	if err := j.Fetch(ctx, j.SHA256, func(body io.Reader) error { return save(f.path("package."+format), body, j.SHA256) }); err != nil {
		return fmt.Errorf("fetch the package: %w", err)
	}
	unit, unitErr := os.ReadFile(unitPaths[format])
	state, stateErr := os.ReadFile(f.path("../state.json"))
	service := fmt.Sprintf(unitTemplate, strings.ReplaceAll(string(f), "%", "%%"), format, int(j.Patience.Seconds()))
	if err := errors.Join(
		unitErr, stateErr, os.Link(program, former),
		f.write("former.service", string(unit)), os.Chmod(f.path("former.service"), 0o644), f.write("unit-path", unitPaths[format]),
		f.write("former-state.json", string(state)), f.write("version", j.Version), f.write("guard.sh", guard),
		os.WriteFile("/etc/systemd/system/"+guardUnit, []byte(service), 0o644),
	); err != nil {
		return fmt.Errorf("save the running agent for a rollback: %w", err)
	}
	if err := j.systemctl(ctx, "enable", guardUnit); err != nil {
		return err
	}
	syscall.Sync()
	return f.write("id", j.ID)
}

func save(path string, body io.Reader, digest string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, hash), io.LimitReader(body, maxPackageBytes))
	if err = errors.Join(err, file.Close()); err == nil && hex.EncodeToString(hash.Sum(nil)) != digest {
		return errors.New("it has the wrong SHA-256 digest")
	}
	return err
}
