package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

var joinLine = regexp.MustCompile(`(?m)^SKEIN_JOIN=\S+$`)

// JoinLine returns the SKEIN_JOIN= line of an instance's user data, or "".
func JoinLine(userData string) string { return joinLine.FindString(userData) }

// Agent is the skein-agent of one instance. Its files outlast the instance.
type Agent struct {
	daemon
	Instance linodesim.Instance // as it was at first boot
	StateDir string             // where the manifest's commands run
	JoinFile string

	rig *Rig
}

// Agent returns the agent of an instance, or nil if it never had one.
func (r *Rig) Agent(instanceID int) *Agent {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.agents[instanceID]
}

// Agents returns every agent there has been, oldest instance first.
func (r *Rig) Agents() []*Agent {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.agents), func(a, b *Agent) int { return cmp.Compare(a.Instance.ID, b.Instance.ID) })
}

// BootOnly decides which instances start their agent when they boot from now
// on. The others run and stay silent, as with a broken image. Nil boots all.
func (r *Rig) BootOnly(boots func(linodesim.Instance) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.boots = boots
}

// InstallAgent writes an instance's join file and returns its agent, without
// starting it. The rig does this by itself for instances that Skein creates.
func (r *Rig) InstallAgent(in linodesim.Instance, join string) (*Agent, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.agents[in.ID]
	if a == nil {
		dir := filepath.Join(r.Dir, "instances", strconv.Itoa(in.ID))
		a = &Agent{
			daemon:   daemon{Log: filepath.Join(dir, "agent.log")},
			Instance: in, StateDir: filepath.Join(dir, "state"), JoinFile: filepath.Join(dir, "agent-join"),
			rig: r,
		}
	}
	if err := os.MkdirAll(a.StateDir, 0o700); err != nil {
		return nil, err
	}
	r.agents[in.ID] = a
	return a, os.WriteFile(a.JoinFile, []byte(join+"\n"), 0o600)
}

// Start runs the agent. It does not wait for it to connect.
func (a *Agent) Start() error {
	args := []string{"run", "--state-dir", a.StateDir, "--join-file", a.JoinFile, "--bind", a.Instance.PublicIPv4}
	if !a.rig.opts.Unconfined {
		args = append(args, "--confine", a.rig.Dir)
	}
	cmd := a.rig.Command(context.Background(), AgentBin, args...)
	if err := a.launch(a.rig.processes, a.rig.network.place(cmd, a.Instance.PublicIPv4)); err != nil {
		return fmt.Errorf("start the agent of %s: %w", a.Instance.Label, err)
	}
	return nil
}

// Wipe ends the agent and all it started, and empties its state folder.
func (a *Agent) Wipe() error {
	a.powerOff()
	if err := os.RemoveAll(a.StateDir); err != nil {
		return err
	}
	return os.Mkdir(a.StateDir, 0o700)
}

func (r *Rig) packagesDir() string { return filepath.Join(r.Dir, "agent-packages") }

// writePackages gives the servers empty agent packages. Nothing installs them,
// but with their checksums the user data is as large as it would really be.
func (r *Rig) writePackages() error {
	err := os.MkdirAll(r.packagesDir(), 0o700)
	for _, suffix := range []string{"_amd64.deb", "_arm64.deb", ".x86_64.rpm", ".aarch64.rpm"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(r.packagesDir(), "skein-agent"+suffix), nil, 0o600))
	}
	return err
}

// agentBackend plays cloud-init's part. It runs none of the user data.
type agentBackend struct{ *Rig }

func (b agentBackend) Boot(in linodesim.Instance) {
	b.mu.Lock()
	boots := b.boots // Read first: whoever sees the agent installed may change it.
	b.mu.Unlock()
	var err error
	a := b.Agent(in.ID)
	if a == nil {
		join := JoinLine(in.UserData)
		if join == "" {
			return
		}
		a, err = b.InstallAgent(in, join)
	}
	if err == nil && (boots == nil || boots(in)) {
		err = a.Start()
	}
	if err != nil && !errors.Is(err, errClosing) {
		slog.Error("an instance booted without its agent", "instance", in.Label, "error", err)
	}
}

func (b agentBackend) Stop(in linodesim.Instance) {
	if a := b.Agent(in.ID); a != nil {
		a.powerOff()
	}
}

// SetNodes does nothing: the sandbox carries no traffic.
func (agentBackend) SetNodes(linodesim.BalancerPort, []linodesim.Node) {}
