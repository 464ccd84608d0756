package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// puppet runs `puppet apply`.
type puppet struct {
	// lockFile is asked of Puppet once, since each start takes about a second.
	lockFile string
}

func (p *puppet) Run(ctx context.Context, job Job, found *Findings) error {
	if err := p.checkLock(ctx, job, found); err != nil {
		return err
	}
	reportFile := filepath.Join(job.Scratch, "report.yaml")
	argv, err := puppetArguments(job, reportFile)
	if err != nil {
		return err
	}
	// Puppet's console output holds values, so none of it is logged.
	var firstError string
	console := func(line string) {
		// Facter calls a fact that it cannot read an error, and the run goes on.
		if message, ok := strings.CutPrefix(line, "Error: "); ok && !strings.HasPrefix(message, "Facter: ") {
			firstError = cmp.Or(firstError, message)
			found.detail("%s", line)
		}
	}
	run := command.Command{Argv: argv, Dir: job.Dir, Stdout: console, Stderr: console}
	for name, value := range job.variables() {
		run.Env = append(run.Env, "FACTER_"+name+"="+value)
	}
	runErr := job.run(ctx, run, found)
	status := command.Status(runErr)
	if status < 0 {
		return fmt.Errorf("puppet: %w", runErr)
	}

	report, reportErr := readPuppetReport(reportFile)
	if reportErr == nil {
		if err := report.collect(found); err != nil {
			return err
		}
	}
	succeeded := status == 0 || status == 2 // With --detailed-exitcodes, 2 is "changed".
	switch {
	case succeeded && reportErr == nil && report.Status != "failed":
		return nil
	case firstError != "":
		return errors.New(puppetError(firstError, nil))
	case !succeeded:
		return fmt.Errorf("puppet: %w", runErr)
	}
	return cmp.Or(reportErr, errors.New("the report from Puppet says that the run failed"))
}

func puppetProgram() string {
	// Puppet's own packages put it on the PATH of login shells only.
	const packaged = "/opt/puppetlabs/bin/puppet"
	if _, err := exec.LookPath(packaged); err == nil {
		return packaged
	}
	return "puppet"
}

func puppetArguments(job Job, reportFile string) ([]string, error) {
	layout := *cmp.Or(job.Bundle.Puppet, &host.Puppet{})
	manifest, err := job.file(cmp.Or(layout.Manifest, "manifests/site.pp"), "puppet.manifest")
	if err != nil {
		return nil, err
	}
	var modules []string
	for dir := range strings.SplitSeq(cmp.Or(layout.ModulePath, "modules"), ":") {
		modules = append(modules, filepath.Join(job.Dir, dir))
	}
	argv := []string{
		puppetProgram(), "apply", "--detailed-exitcodes", "--color=false", "--modulepath", strings.Join(modules, ":"),
		// These files hold values, so they live only as long as the run.
		"--report", "--reports=none", "--lastrunreport", reportFile,
		"--lastrunfile", filepath.Join(job.Scratch, "summary.yaml"),
		"--transactionstorefile", filepath.Join(job.Scratch, "transactions.yaml"),
		// Each is given both ways, whatever the host's puppet.conf says.
		puppetSwitch("noop", job.DryRun), puppetSwitch("show_diff", job.Diff),
	}
	if hiera, err := job.file(cmp.Or(layout.HieraConfig, "hiera.yaml"), "puppet.hieraConfig"); err == nil {
		argv = append(argv, "--hiera_config", hiera)
	} else if layout.HieraConfig != "" {
		return nil, err
	}
	return append(argv, manifest), nil
}

func puppetSwitch(name string, on bool) string {
	if on {
		return "--" + name
	}
	return "--no-" + name
}

// checkLock yields to a Puppet agent in mid-run, which `puppet apply` would not.
func (p *puppet) checkLock(ctx context.Context, job Job, found *Findings) error {
	if p.lockFile == "" {
		var path string
		err := job.run(ctx, command.Command{
			Argv:   []string{puppetProgram(), "config", "print", "--section", "agent", "agent_catalog_run_lockfile"},
			Dir:    job.Dir,
			Stdout: func(line string) { path = line },
		}, found)
		if err != nil {
			return fmt.Errorf("start Puppet: %w", err)
		}
		p.lockFile = path
	}
	if lockIsHeld(p.lockFile) {
		return &BusyError{"another Puppet run holds " + p.lockFile}
	}
	return nil
}

// lockIsHeld is false for a lock whose process has ended, and for one from
// before the last boot, whose process id may have been given out again.
func lockIsHeld(path string) bool {
	content, readErr := os.ReadFile(path)
	info, statErr := os.Stat(path)
	pid, parseErr := strconv.Atoi(strings.TrimSpace(string(content)))
	if readErr != nil || statErr != nil || parseErr != nil || pid <= 0 {
		return false
	}
	var system syscall.Sysinfo_t
	if syscall.Sysinfo(&system) == nil && time.Since(info.ModTime()) > time.Duration(system.Uptime)*time.Second {
		return false
	}
	return !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}
