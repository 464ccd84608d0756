package daemon

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// giveSecrets orders files that each hold their path and the id, and waits until they were tried.
func (r *rig) giveSecrets(id string, paths ...string) agentproto.SecretsReport {
	r.t.Helper()
	r.Order(func(o *orders) {
		o.SecretsID, o.Secrets = id, nil
		for _, path := range paths {
			o.Secrets = append(o.Secrets, agentproto.SecretFile{Path: path, Data: []byte(path + id), Roll: true})
		}
	})
	return *r.AwaitReport("the Secrets", func(got report) bool { return got.Secrets != nil && got.Secrets.ID == id }).Secrets
}

func (r *rig) wantNo(names ...string) {
	r.t.Helper()
	for _, name := range names {
		if _, err := os.Lstat(r.path(name)); err == nil {
			r.t.Errorf("%s is still there", name)
		}
	}
}

// blocks returns a way to read what a file holds, even once it is removed, without holding it open.
func (r *rig) blocks(name string) func() string {
	handle, err := os.OpenFile(r.path(name), unix.O_PATH, 0)
	must(r.t, err)
	r.t.Cleanup(func() { _ = handle.Close() })
	return func() string {
		data, err := os.ReadFile("/proc/self/fd/" + strconv.Itoa(int(handle.Fd())))
		must(r.t, err)
		return strings.ReplaceAll(string(data), "\x00", "0")
	}
}

func TestASecretThatLeavesTheOrdersIsOverwrittenAndRemoved(t *testing.T) {
	r := newRig(t)
	r.run()
	r.giveSecrets("1", "a", "b", "link", "dir/c", "shared")
	blocks := r.blocks("a")
	must(t, os.Mkdir(r.path("other"), 0o700))
	for _, err := range []error{
		os.WriteFile(r.path("other/c"), []byte("not ours"), 0o600), os.Link(r.path("shared"), r.path("kept")),
		os.Remove(r.path("link")), os.Symlink("other/c", r.path("link")), os.RemoveAll(r.path("dir")), os.Symlink("other", r.path("dir")),
	} {
		must(t, err)
	}
	r.stop()
	r.Order(func(o *orders) { o.Secrets = o.Secrets[1:2] })
	r.restart()
	if got := r.giveSecrets("2", "b"); got.Error != "" {
		t.Error(got.Error)
	}
	r.wantNo("a", "link", "shared")
	r.wantFile("other/c", "not ours")
	r.wantFile("kept", "shared1")
	r.wantFile("b", "b2")
	if got := blocks(); got != "00" {
		t.Errorf("the disk still holds %q", got)
	}
}

func TestAReplacedValueIsOverwrittenUnlessItIsBeingRead(t *testing.T) {
	r := newRig(t)
	r.run()
	r.giveSecrets("1", "idle", "busy")
	blocks := r.blocks("idle")
	reader, err := os.Open(r.path("busy"))
	must(t, err)
	defer reader.Close()
	r.giveSecrets("2", "idle", "busy")
	if read, _ := io.ReadAll(reader); string(read) != "busy1" || blocks() != "00000" {
		t.Errorf("the reader got %q, and the disk holds %q", read, blocks())
	}
}

func TestASecretGoesOnlyWithItsApplyAndOnlyOnAServersWord(t *testing.T) {
	r := newRig(t)
	code := r.code("", "ls key >>seen; echo run >>seen")
	r.configure("c.0", code)
	r.Order(func(o *orders) { o.Secrets = []agentproto.SecretFile{{Path: "key", Data: []byte("key1")}} })
	r.run()
	r.awaitApply("c.0", host.OutcomeClean)

	// An earlier release kept no list, and its default was not to roll.
	r.stop()
	store, err := state.Open(r.options.StateDir)
	must(t, err)
	must(t, errors.Join(store.Update(func(s *state.State) { s.Placed = state.Placed{} }), store.Close()))
	r.Order(func(o *orders) { o.Secrets = []agentproto.SecretFile{{Path: "key", Data: []byte("key1"), Roll: true}} })
	r.restart()
	r.giveSecrets("1", "key")

	current := r.Get().Orders
	for _, silence := range []func(*shared){
		func(s *shared) { s.Orders, s.Cluster.Frozen = nil, true },
		func(s *shared) { s.Orders, s.Cluster.Frozen = &orders{Epoch: 1, Index: 1, WipeSecrets: true}, false },
	} {
		r.Set(silence)
		r.restart()
		r.AwaitBeats(2)
		r.wantFile("key", "key1")
	}
	r.Set(func(s *shared) { s.Orders = current })

	// The machine's own file is not a Secret's until an apply has made it one.
	must(t, os.WriteFile(r.path("own"), []byte("mine"), 0o600))
	r.Order(func(o *orders) { o.Config = &agentproto.Config{ID: "c.1", Code: code, Hold: true} })
	r.giveSecrets("2", "own")
	r.giveSecrets("3")
	r.wantFile("key", "key1")
	r.configure("c.1", code)
	r.awaitApply("c.1", host.OutcomeClean)
	r.wantFile("seen", "key\nrun\nrun\n")
	r.wantFile("own", "mine")
}

func TestSecretsAreWipedBetweenADrainsStepsAndItsEnd(t *testing.T) {
	for _, late := range []bool{false, true} {
		t.Run(fmt.Sprint("late=", late), func(t *testing.T) {
			r := newRig(t)
			r.run()
			r.giveSecrets("1", "key")
			blocks := r.blocks("key")
			r.Order(func(o *orders) { o.Drain, o.WipeSecrets = steps("d", "cat key >seen"), !late })
			if r.awaitDrained("d"); late {
				r.wantFile("key", "key1")
				r.Order(func(o *orders) { o.WipeSecrets = true })
				r.AwaitReport("the wipe", func(got report) bool { return got.Secrets.Wiped })
			}
			r.wantNo("key")
			r.restart()
			if got := r.giveSecrets("2", "key", "more"); !got.Wiped || blocks() != "0000" {
				t.Errorf("the report is %+v, and the disk holds %q", got, blocks())
			}
			r.wantNo("key", "more")
			r.wantFile("seen", "key1")
		})
	}
}

func TestASecretThatCannotBeWrittenIsReportedUntilItIs(t *testing.T) {
	r := newRig(t)
	must(t, os.MkdirAll(r.path("key/in-the-way"), 0o700))
	r.run()
	wantText(t, r.giveSecrets("1", "key").Error, "write the Secret at key")
	must(t, os.RemoveAll(r.path("key")))
	r.AwaitReport("the retry", func(got report) bool { return got.Secrets.Error == "" })
	r.wantFile("key", "key1")
}

func TestAConfinedAgentWipesNothingOutside(t *testing.T) {
	r := newRig(t)
	outside := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(outside, []byte("mine"), 0o600))
	r.options.Confine = r.options.StateDir
	r.Order(func(o *orders) { o.WipeSecrets = true })
	r.run()
	r.giveSecrets("1", outside)
	if data, _ := os.ReadFile(outside); string(data) != "mine" {
		t.Errorf("it holds %q", data)
	}
}
