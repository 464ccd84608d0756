//go:build hosts

package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/fakeserver"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/pkg/api/host"
)

var must = fakeserver.Must

// target is where the tests' manifests write. It is a tmpfs of the test's own.
const target = "/mnt"

const planted = "pl4nted-v4lue"

// machine runs real tools in namespaces that have no network.
type machine struct {
	t        *testing.T
	ctx      context.Context
	engine   host.Engine
	runner   Runner
	commands command.Runner
	wait     time.Duration
	groups   []string
	// files go in the bundle beside its entry point.
	files map[string]string
}

// onMachine runs the test again in a process with namespaces of its own.
func onMachine(t *testing.T, engine host.Engine, test func(*machine), env ...string) {
	const marker = "SKEIN_TEST_ISOLATED"
	if os.Getenv(marker) == "" {
		again := exec.Command(os.Args[0], "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
		again.Env = append(env, marker+"=1", "PATH=/mnt/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/mnt/home")
		again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET}
		out, err := again.CombinedOutput()
		t.Logf("%s", out)
		must(t, err)
		return
	}
	dirs := []string{target}
	if engine == host.EnginePuppet {
		must(t, os.MkdirAll("/etc/facter", 0o755))
		dirs = append(dirs, "/etc/facter", "/var/cache", "/var/lib/puppet", "/var/log", "/run")
	}
	for _, dir := range dirs {
		must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, ""))
	}
	if engine == host.EnginePuppet {
		must(t, os.WriteFile("/etc/facter/facter.conf", []byte("facts: {blocklist: [EC2, az_metadata, gce, cloud]}\n"), 0o644))
	}
	test(&machine{
		t: t, ctx: t.Context(), engine: engine,
		commands: command.Runner{StateDir: t.TempDir(), Machine: "web-1", InstanceID: 42, Region: "us-ord", Log: &output.Log{}},
	})
}

func (m *machine) run(request Request, source string) (host.Result, string) {
	entry := map[host.Engine]string{host.EnginePuppet: "manifests/site.pp", host.EngineAnsible: "site.yml"}[m.engine]
	files := map[string]string{entry: source}
	maps.Copy(files, m.files)
	digest, packed := fakeserver.Pack(m.t, files)
	m.runner.Fetch = func(_ context.Context, _ string, keep func(io.Reader) error) error {
		return keep(bytes.NewReader(packed))
	}
	request.Commands, request.StartBy = m.commands, time.Now().Add(m.wait)
	request.Code = agentproto.Code{
		Bundle: host.BundleSpec{Engine: m.engine, Digest: digest}, Groups: m.groups,
		Facts: map[string]string{"role": "{{ 1 + 1 }} $web"}, Timeout: host.Duration(5 * time.Minute),
	}
	result, diff := m.runner.Run(m.ctx, request)
	m.t.Logf("%+v\n%s", result, diff)
	if strings.Contains(fmt.Sprint(result)+m.commands.Log.String(), planted) {
		m.t.Errorf("a value is in the result or in the log:\n%s", m.commands.Log)
	}
	return result, diff
}

func (m *machine) dryRun(source string) host.Result {
	result, diff := m.run(Request{DryRun: true}, source)
	if diff != "" {
		m.t.Error("kept a diff that was not asked for")
	}
	return result
}

func (m *machine) want(got host.Result, outcome host.Outcome, message ...string) {
	m.t.Helper()
	if got.Outcome != outcome || slices.ContainsFunc(message, func(part string) bool { return !strings.Contains(got.Message, part) }) {
		m.t.Errorf("got %+v, want %s %q", got, outcome, message)
	}
}

func (m *machine) wantChanges(got host.Result, want ...host.Change) {
	m.t.Helper()
	if got.Outcome != host.OutcomePending || !slices.Equal(got.Changes, want) {
		m.t.Errorf("got %+v, want Pending %+v", got, want)
	}
}

func (m *machine) wantFile(name, content string) {
	m.t.Helper()
	if got, _ := os.ReadFile(filepath.Join(target, name)); string(got) != content {
		m.t.Errorf("%s holds %q, want %q", name, got, content)
	}
}

// converges takes source, which writes the motd, from pending to clean.
func (m *machine) converges(source string, changes ...host.Change) {
	must(m.t, os.WriteFile(target+"/motd", []byte("old\n"), 0o644))
	result, diff := m.run(Request{DryRun: true, Diff: true}, source)
	m.wantChanges(result, changes...)
	m.wantFile("motd", "old\n")
	if !strings.Contains(diff, "-old\n+"+planted) {
		m.t.Error("the diff lacks the change")
	}
	result, _ = m.run(Request{}, source)
	m.want(result, host.OutcomeClean)
	m.wantFile("motd", planted+" {{ 1 + 1 }} $web web-1 42 us-ord\n")
	m.want(m.dryRun(source), host.OutcomeClean)
}

// killsAHungRun takes source that runs hang.
func (m *machine) killsAHungRun(source string) {
	// Nobody can say how long the tool takes to start, so this timeout ends once the run hangs.
	ctx, expire := context.WithCancelCause(m.ctx)
	defer expire(nil)
	go func() {
		for backoff.Sleep(ctx, 10*time.Millisecond) {
			if pid, _ := os.ReadFile(target + "/pid"); len(pid) > 0 {
				expire(errors.New("time is up"))
			}
		}
	}()
	m.ctx = ctx
	m.want(m.dryRun(source), host.OutcomeFailed, "time is up")
	pid, err := os.ReadFile(target + "/pid")
	must(m.t, err)
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if args, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/cmdline"); len(args) == 0 {
			return
		}
		if time.Now().After(deadline) {
			m.t.Fatal("the run's child is still alive")
		}
	}
}

const hang = "echo $$ >/mnt/pid; exec sleep 100"

func TestHostPuppetConverges(t *testing.T) {
	onMachine(t, host.EnginePuppet, func(m *machine) {
		m.converges(`
class site {
  file { '/mnt/motd': content => "`+planted+` ${facts['role']} ${facts['skein_machine']} ${facts['skein_instance_id']} ${facts['skein_region']}\n" }
  ~> service { 'web': ensure => running, provider => base, status => '/bin/true', start => '/bin/true', restart => '/bin/true' }
}
include site`,
			host.Change{Resource: "File[/mnt/motd]", Property: "content"}, host.Change{Resource: "Service[web]", Property: "restart"})
	})
}

func TestHostPuppetFlagsRealChangesAndKeepsValuesOffDisk(t *testing.T) {
	onMachine(t, host.EnginePuppet, func(m *machine) {
		m.wantChanges(m.dryRun(`
file { '/mnt/eager': content => 'really', noop => false }
file { '/mnt/link': ensure => link, target => '`+planted+`' }
user { 'daemon': comment => '`+planted+`' }`),
			host.Change{Resource: "File[/mnt/eager]", Property: "ensure", Applied: true},
			host.Change{Resource: "File[/mnt/link]", Property: "ensure"},
			host.Change{Resource: "User[daemon]", Property: "comment"})
		m.wantFile("eager", "really")
		for _, dir := range []string{"/var/cache", "/var/lib/puppet", "/var/log", m.commands.StateDir} {
			must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
				if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(planted)) && !strings.HasSuffix(path, ".pp") {
					t.Errorf("%s holds a value", path)
				}
				return err
			}))
		}
	})
}

func TestHostPuppetFailures(t *testing.T) {
	onMachine(t, host.EnginePuppet, func(m *machine) {
		m.want(m.dryRun("\nfile { '/mnt/a': content '"+planted+"' }"), host.OutcomeFailed, "Syntax error", "file: manifests/site.pp, line: 2")
		m.want(m.dryRun("file { '/mnt/a': source => '/mnt/missing' }"), host.OutcomeFailed, "File[/mnt/a] failed", "line: 1")
		result, _ := m.run(Request{}, "exec { 'login': command => '/bin/false --password "+planted+"' }")
		m.want(result, host.OutcomeFailed, "Exec[login] failed", "returned 1")
	})
}

func TestHostPuppetWaitsForAHeldLockButNotAStaleOne(t *testing.T) {
	onMachine(t, host.EnginePuppet, func(m *machine) {
		holder := exec.Command("sleep", "100")
		must(t, holder.Start())
		const lock = "/var/cache/puppet/state/agent_catalog_run.lock"
		must(t, os.MkdirAll(filepath.Dir(lock), 0o755))
		must(t, os.WriteFile(lock, fmt.Append(nil, holder.Process.Pid), 0o644))
		m.wait = 3 * time.Second
		m.want(m.dryRun("# nothing"), host.OutcomeBusy, "another Puppet run holds "+lock)
		must(t, holder.Process.Kill())
		_ = holder.Wait() // It was killed.
		m.want(m.dryRun("# nothing"), host.OutcomeClean)
	})
}

func TestHostPuppetHungRunIsKilled(t *testing.T) {
	onMachine(t, host.EnginePuppet, func(m *machine) {
		m.killsAHungRun("exec { '/bin/true': provider => shell, unless => '" + hang + "' }")
	})
}

func TestHostAMissingToolFails(t *testing.T) {
	onMachine(t, host.EnginePuppet, func(m *machine) {
		t.Setenv("PATH", target)
		m.want(m.dryRun("# nothing"), host.OutcomeFailed, "puppet is not installed")
		m.engine = host.EngineAnsible
		m.want(m.dryRun(play), host.OutcomeFailed, "ansible-playbook is not installed")
	})
}

func TestHostThePuppetExampleIsPendingOnABlankMachine(t *testing.T) {
	onMachine(t, host.EnginePuppet, func(m *machine) {
		source, err := os.ReadFile("../../../examples/puppet/code/manifests/site.pp")
		must(t, err)
		m.want(m.dryRun(string(source)), host.OutcomePending)
	})
}

func TestHostOnlyALiveCloudInitHoldsRunsUp(t *testing.T) {
	onMachine(t, host.EnginePuppet, func(*machine) {
		must(t, os.Mkdir("/run/cloud-init", 0o755))
		if system.CloudInitRunning(t.Context()) {
			t.Error("its files alone count as running")
		}
		must(t, os.Symlink("/bin/sleep", target+"/cloud-init"))
		standIn := exec.CommandContext(t.Context(), target+"/cloud-init", "100")
		must(t, standIn.Start())
		defer func() { _, _ = standIn.Process.Kill(), standIn.Wait() }()
		if !system.CloudInitRunning(t.Context()) {
			t.Error("missed a live one")
		}
		must(t, os.WriteFile("/run/cloud-init/result.json", nil, 0o644))
		if system.CloudInitRunning(t.Context()) {
			t.Error("waits for one that has ended")
		}
	})
}
