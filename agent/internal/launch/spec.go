// Package launch owns how an application's command is started: its variables,
// its mounts, its unit's hardening and podman's arguments.
//
// Arguments and variables travel in a file that skein-agent itself reads, at the
// last moment and inside the container. Neither systemd nor podman ever sees
// them, so they stay bytes, and appear in no unit, argument list or record.
package launch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// Source is what a command runs from. A program has Dir, and an image the rest.
type Source struct {
	Digest string `json:"digest,omitempty"`
	Dir    string `json:"dir,omitempty"`
	// Image is podman's name for it, and Default its ENTRYPOINT and CMD.
	Image   string   `json:"image,omitempty"`
	Default []string `json:"default,omitempty"`
}

// Spec is all that a start needs. It is kept on disk, and later releases must read it.
type Spec struct {
	Source
	Revision string   `json:"revision,omitempty"`
	Command  []string `json:"command,omitempty"`
	// Env wins over Secrets, and its later entries over earlier ones.
	Env     []string             `json:"env,omitempty"`
	Secrets agentproto.Variables `json:"secrets,omitempty"`
	Port    int                  `json:"port,omitempty"`
	Mounts  []Mount              `json:"mounts,omitempty"`
	// Volumes are where the slot's volumes must be mounted first.
	Volumes     []string      `json:"volumes,omitempty"`
	StopTimeout time.Duration `json:"stopTimeout,omitempty"`
}

// Machine is what a Spec takes from the machine.
type Machine struct {
	// Identity is its SKEIN_ variables.
	Identity []string
	// Address is the one to listen on. Nil means any.
	Address net.IP
	Volumes []string
	// Files are the paths that the agent writes.
	Files []string
}

const defaultStopTimeout = 30 * time.Second

// New describes the start of an application.
func New(app *host.App, secrets agentproto.Variables, source Source, machine Machine) Spec {
	s := Spec{Source: source, Command: app.Command, Port: app.Port, Volumes: machine.Volumes, StopTimeout: cmp.Or(app.StopTimeout.Std(), defaultStopTimeout)}
	if len(secrets) > 0 {
		s.Secrets = secrets
	}
	for _, name := range slices.Sorted(maps.Keys(app.Env)) {
		s.Env = append(s.Env, name+"="+app.Env[name])
	}
	address := machine.Address
	if address == nil {
		address = net.IPv4zero
	}
	s.Env = append(append(s.Env, machine.Identity...), "SKEIN_ADDRESS="+address.String())
	if app.Port != 0 {
		s.Env = append(s.Env, "PORT="+strconv.Itoa(app.Port))
	}
	for _, path := range app.Mounts {
		path = filepath.Clean(path)
		s.Mounts = append(s.Mounts, Mount{Path: path, Replaced: slices.Contains(machine.Files, path)})
	}
	return s
}

// Read decodes a Spec.
func Read(from io.Reader) (s Spec, err error) {
	if json.NewDecoder(from).Decode(&s) != nil { // The decoder's error may quote a Secret.
		return Spec{}, errors.New("the file that says how to start the application is damaged")
	}
	return s, nil
}

// Encode returns what Read decodes.
func (s Spec) Encode() []byte {
	data, _ := json.Marshal(s) // Its fields always marshal.
	return data
}

// Argv is the command to run.
func (s Spec) Argv() []string {
	if len(s.Command) == 0 {
		return s.Default
	}
	return s.Command
}

// Environment returns the variables on top of those inherited, each name once.
func (s Spec) Environment(inherited []string) []string {
	all := slices.Clone(inherited)
	for _, name := range slices.Sorted(maps.Keys(s.Secrets)) {
		all = append(all, name+"="+string(s.Secrets[name]))
	}
	all = append(all, s.Env...)
	var kept []string
	seen := map[string]bool{}
	for _, entry := range slices.Backward(all) {
		if name, _, _ := strings.Cut(entry, "="); !seen[name] {
			seen[name], kept = true, append(kept, entry)
		}
	}
	slices.Reverse(kept)
	return kept
}

// Check finds what would keep the command from starting, as far as that shows from outside.
func (s Spec) Check() error {
	env := s.Environment(os.Environ())
	for _, entry := range env {
		if name, _, _ := strings.Cut(entry, "="); len(entry) > host.MaxVariableBytes || strings.Contains(entry, "\x00") {
			return fmt.Errorf("the variable %s holds a NUL byte or is over 128 KiB, so no program can be given it", name)
		}
	}
	if len(s.Argv()) == 0 {
		return errors.New("the image has no ENTRYPOINT or CMD; give app.command")
	}
	if s.Image != "" {
		return nil
	}
	_, err := s.Program(env)
	return err
}

// Program returns the file that Argv names, in Dir or on the PATH of env.
func (s Spec) Program(env []string) (string, error) {
	name := s.Argv()[0]
	if strings.Contains(name, "/") {
		path := name
		if s.Dir != "" && !filepath.IsAbs(name) {
			path = filepath.Join(s.Dir, name)
		}
		if _, err := exec.LookPath(path); errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("%s does not exist; correct the command, or add the file", text.Line(name, 200))
		} else if errors.Is(err, syscall.EISDIR) {
			return "", fmt.Errorf("%s is a folder, not a program", text.Line(name, 200))
		} else if err != nil {
			return "", command.CannotStart(name, err)
		}
		return path, nil
	}
	for _, entry := range env {
		if list, found := strings.CutPrefix(entry, "PATH="); found {
			for _, folder := range filepath.SplitList(list) {
				if !filepath.IsAbs(folder) {
					folder = filepath.Join(s.Dir, folder)
				}
				if path, err := exec.LookPath(cmp.Or(folder, ".") + "/" + name); err == nil {
					return path, nil
				}
			}
		}
	}
	return "", fmt.Errorf("%[1]s is not on the PATH; install it, or write ./%[1]s for a file in the working directory", text.Line(name, 200))
}

// Child returns the command that runs a program as a child of this process.
func (s Spec) Child() (command.Command, error) {
	program, err := s.Program(s.Environment(os.Environ()))
	if name := s.Argv()[0]; strings.Contains(name, "/") { // It keeps its own name, in messages too.
		program = name
	}
	return command.Command{Argv: append([]string{program}, s.Argv()[1:]...), Dir: s.Dir, Env: s.Environment(nil), Sweep: true}, err
}
