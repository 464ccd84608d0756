package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/skein-fleet/skein/agent/internal/fakeserver"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// damages are what a disk does to a file.
var damages = map[string]func([]byte) []byte{
	"emptied":   func([]byte) []byte { return nil },
	"truncated": func(b []byte) []byte { return b[:len(b)/2] },
	"zeroed":    func(b []byte) []byte { clear(b[:min(len(b), 4096)]); return b },
	"flipped": func(b []byte) []byte {
		if len(b) > 0 {
			b[len(b)/2] ^= 1
		}
		return b
	},
}

// machine is an agent with a bundle, whose state folder also holds its join file.
type machine struct {
	*fakeserver.Cluster
	t     *testing.T
	first *exec.Cmd
	dir   string
	code  agentproto.Code
	runs  int
}

func newMachine(t *testing.T) *machine {
	m := &machine{Cluster: fakeserver.New(t), t: t}
	m.first = agent(t, os.Args[0], m.Token("6f1c2b1e-93a4-4d0e-8f55-0c7a1d2e3b4f", m.Start().Addr).Encode())
	m.dir = m.first.Args[slices.Index(m.first.Args, "--state-dir")+1]
	digest := m.Serve(map[string]string{"apply": "#!/bin/sh\ncp page \"$SKEIN_STATE_DIR/../page\"\n", "page": "the page"})
	m.code = agentproto.Code{Bundle: host.BundleSpec{Engine: host.EngineExec, Digest: digest, Setup: []string{"true"}}}
	return m
}

func (m *machine) command() *exec.Cmd {
	cmd := exec.CommandContext(m.t.Context(), m.first.Path, m.first.Args[1:]...)
	cmd.Env = m.first.Env
	return cmd
}

// applies runs the agent until it has applied its bundle once more.
func (m *machine) applies(after string) {
	m.runs++
	id, page := fmt.Sprint(m.runs), filepath.Join(m.dir, "..", "page")
	must(m.t, os.RemoveAll(page))
	m.Order(func(o *agentproto.Orders) { o.Config = &agentproto.Config{ID: id, Code: m.code} })
	cmd := m.command()
	must(m.t, cmd.Start())
	result := m.AwaitReport("an apply after "+after, func(r agentproto.Report) bool {
		return r.Config != nil && r.Config.ID == id && r.Config.Result != nil
	}).Config.Result
	must(m.t, cmd.Process.Signal(syscall.SIGTERM))
	must(m.t, cmd.Wait())
	if got, _ := os.ReadFile(page); result.Outcome != host.OutcomeClean || string(got) != "the page" {
		m.t.Errorf("after %s: %+v, and the page is %q", after, result, got)
	}
}

// refuses expects a short message, and the file left as it was found.
func (m *machine) refuses(path, remedy string) {
	before, _ := os.ReadFile(path)
	cmd := m.command()
	out, _ := cmd.CombinedOutput()
	after, _ := os.ReadFile(path)
	if text := string(out); cmd.ProcessState.ExitCode() != 1 || strings.Count(text, "\n") > 5 ||
		!strings.Contains(text, path) || !strings.Contains(text, remedy) || !bytes.Equal(before, after) {
		m.t.Errorf("%v: %s", cmd.ProcessState, out)
	}
}

func (m *machine) damaged(path string, damage func([]byte) []byte, test func()) {
	sound, err := os.ReadFile(path)
	must(m.t, err)
	must(m.t, os.WriteFile(path, damage(slices.Clone(sound)), 0))
	test()
	must(m.t, os.WriteFile(path, sound, 0))
}

func TestEachDamagedFileIsMendedOrExplained(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(damages)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			join, state := filepath.Join(m.dir, "join"), filepath.Join(m.dir, "state.json")
			if name != "flipped" { // A token that still parses is the server's to refuse.
				m.damaged(join, damages[name], func() { m.refuses(join, "user data") })
			}
			m.applies("no damage")
			m.damaged(state, damages[name], func() { m.refuses(state, "skein delete machine/NAME --force") })
			must(t, filepath.WalkDir(m.dir, func(path string, entry os.DirEntry, err error) error {
				if err == nil && entry.Type().IsRegular() && path != state {
					m.damaged(path, damages[name], func() { m.applies("damage to " + path) })
				}
				return err
			}))
			if keys := m.Get().EnrolKeys; len(keys) != 1 {
				t.Errorf("the agent enrolled %d times", len(keys))
			}
		})
	}
}
