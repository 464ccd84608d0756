package daemon

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/skein-fleet/skein/agent/internal/fakeserver"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/pkg/api/host"
)

type (
	orders = agentproto.Orders
	report = agentproto.Report
	shared = fakeserver.State
)

var must = fakeserver.Must

// rig is one agent, not yet started, and a cluster with one server.
type rig struct {
	*fakeserver.Cluster
	t       *testing.T
	server  *fakeserver.Server
	options Options
	stop    func()
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return newLoneRig(t)
}

// newLoneRig is for a test that changes the environment.
func newLoneRig(t *testing.T) *rig {
	r := &rig{Cluster: fakeserver.New(t), t: t}
	r.server = r.Start()
	r.options = Options{
		StateDir: t.TempDir(), JoinFile: filepath.Join(t.TempDir(), "join"),
		Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	r.join(r.Token("uid-1", r.server.Addr))
	return r
}

func (r *rig) join(token certs.Token) {
	must(r.t, os.WriteFile(r.options.JoinFile, []byte(certs.JoinVariable+"="+token.Encode()+"\n"), 0o600))
}

func (r *rig) run() {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- Run(ctx, r.options) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			r.t.Errorf("the agent failed: %v", err)
		}
	})
	r.t.Cleanup(r.stop)
}

func (r *rig) restart() {
	r.stop()
	links := r.Get().Links
	r.run()
	r.Await("a new link", func(s shared) bool { return s.Links > links })
}

func (r *rig) awaitReady() { r.AwaitReport("ready", func(got report) bool { return got.Ready }) }

func (r *rig) awaitDrained(id string) {
	r.t.Helper()
	r.AwaitReport("the drain", func(got report) bool { return got.Drain != nil && got.Drain.ID == id && got.Drain.Done })
}

func (r *rig) awaitApply(id string, outcome host.Outcome) report {
	r.t.Helper()
	return r.AwaitReport("the apply", func(got report) bool {
		return got.Config != nil && got.Config.ID == id && got.Config.Result != nil && got.Config.Result.Outcome == outcome
	})
}

func (r *rig) dryRun(order agentproto.DryRun) host.Result {
	r.t.Helper()
	r.Order(func(o *orders) { o.DryRuns = []agentproto.DryRun{order} })
	return r.AwaitReport("the dry run", func(got report) bool { return got.DryRuns[order.ID].Outcome != "" }).DryRuns[order.ID]
}

func (r *rig) path(name string) string { return filepath.Join(r.options.StateDir, name) }
func (r *rig) touch(name string)       { must(r.t, os.WriteFile(r.path(name), nil, 0o644)) }

// read returns a file of the state folder, or nothing if there is none.
func (r *rig) read(name string) string {
	data, _ := os.ReadFile(r.path(name))
	return string(data)
}

func (r *rig) awaitFile(name, content string) {
	r.t.Helper()
	r.Await(name+" to hold "+content, func(shared) bool { return strings.Contains(r.read(name), content) })
}

func (r *rig) wantFile(name, content string) {
	r.t.Helper()
	if got := r.read(name); got != content {
		r.t.Errorf("%s holds %q, want %q", name, got, content)
	}
}

// code makes an exec bundle whose programs work in the state folder.
func (r *rig) code(check, apply string) agentproto.Code {
	const start = "#!/bin/sh\ncd \"$SKEIN_STATE_DIR\"\n"
	digest := r.Serve(map[string]string{"check": start + check, "apply": start + apply})
	return agentproto.Code{Bundle: host.BundleSpec{Engine: host.EngineExec, Digest: digest}, Timeout: host.Duration(time.Minute)}
}

func (r *rig) configure(id string, code agentproto.Code) {
	r.Order(func(o *orders) { o.Revision, o.Config = id, &agentproto.Config{ID: id, Code: code} })
}

func shell(script string) []string { return []string{"sh", "-c", script} }

func steps(id string, scripts ...string) *agentproto.Steps {
	order := &agentproto.Steps{ID: id}
	for _, script := range scripts {
		order.Steps = append(order.Steps, host.Step{Exec: shell(script)})
	}
	return order
}

// until is a script that waits for a file to appear.
func until(name string) string { return "until [ -e " + name + " ]; do sleep 0.05; done; " }

const quick = host.Duration(30 * time.Millisecond)

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q lacks %q", got, part)
		}
	}
}

// TestMain runs more tests at once than there are cores, since they mostly wait.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_APP") != "" {
		beTheApp()
	}
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}
