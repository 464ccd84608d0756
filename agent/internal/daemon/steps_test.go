package daemon

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

func (r *rig) awaitNotReady(part string) {
	r.t.Helper()
	r.AwaitReport(part, func(got report) bool { return !got.Ready && strings.Contains(got.NotReady, part) })
}

func TestReadinessFollowsEachKindOfCheck(t *testing.T) {
	r := newRig(t)
	var status atomic.Int32
	status.Store(http.StatusServiceUnavailable)
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/loop")
		w.WriteHeader(int(status.Load()))
	}))
	defer page.Close()
	port := page.Listener.Addr().(*net.TCPAddr).Port
	r.Order(func(o *orders) {
		o.Readiness = []host.Check{
			{Name: "port", TCP: &host.Port{Port: port}, Period: quick},
			{Name: "page", HTTP: &host.HTTPCheck{Port: port, Path: "/healthz"}, Period: quick},
			{Name: "own", Exec: shell(`[ -e ok ] || { echo "$SKEIN_MACHINE $SKEIN_INSTANCE_ID $SKEIN_REGION"; exit 3; }`), Period: quick},
		}
	})
	r.run()
	r.awaitNotReady("check page: GET /healthz on port")
	status.Store(http.StatusFound)
	r.awaitNotReady("check own: exit status 3: web-1 42 us-ord")
	r.touch("ok")
	r.awaitReady()
	page.Close()
	r.awaitNotReady("connection refused")
	wantText(t, r.Ask("").Text, "status 503", "check own passes")
}

func TestAFailingStepHoldsTheDrainWithOneMessage(t *testing.T) {
	r := newRig(t)
	r.Order(func(o *orders) {
		o.Drain = steps("d", "echo first >>log", `[ -e ok ] || { echo x >>tries; echo "busy in $$" >&2; exit 1; }`)
	})
	r.run()
	first := r.AwaitReport("the failure", func(got report) bool { return got.Drain != nil && got.Drain.Failing })
	wantText(t, first.Drain.Message, "step 2 of 2 (exec sh)", "exit status 1: busy in")
	r.awaitFile("tries", "x\nx\nx\n")
	if later := r.AwaitReport("any", func(report) bool { return true }); *later.Drain != *first.Drain {
		t.Errorf("the report went from %+v to %+v", first.Drain, later.Drain)
	}

	r.restart()
	r.touch("ok")
	r.awaitDrained("d")
	r.restart()
	r.awaitDrained("d")
	r.wantFile("log", "first\n")
}

func TestARestartedAgentDrainsWithoutALink(t *testing.T) {
	r := newRig(t)
	r.Order(func(o *orders) { o.Drain = steps("d", "echo 1 >>log", "echo 2 >>log; "+until("go"), "echo 3 >>log") })
	r.run()
	r.awaitFile("log", "2")
	r.stop()
	r.server.Down.Store(true)
	r.touch("go")
	r.run()
	r.awaitFile("log", "1\n2\n2\n3\n")
}

func TestChangedStepsStartOverAndWithdrawnOnesEnd(t *testing.T) {
	r := newRig(t)
	r.Order(func(o *orders) { o.Drain = steps("d", "echo a >>log", "sleep 600 & echo $! >old; wait") })
	r.run()
	r.awaitFile("old", "\n")
	r.Order(func(o *orders) { o.Drain = steps("d", "echo b >>log", "setsid sleep 600 & echo $! >new; wait") })
	r.awaitFile("new", "\n")
	r.awaitEnded("old")
	r.wantFile("log", "a\nb\n")
	r.Order(func(o *orders) { o.Drain = nil })
	r.awaitEnded("new")
	for _, got := range r.Get().Reports {
		if got.Drain != nil && got.Drain.Done {
			t.Fatal("acknowledged a drain that never ended")
		}
	}
}

func TestWaitConnectionsEndsWithTheLastConnection(t *testing.T) {
	r := newRig(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	r.options.Bind = net.ParseIP("127.0.0.1")
	client, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	port := &host.Port{Port: listener.Addr().(*net.TCPAddr).Port}
	r.Order(func(o *orders) { o.Drain = &agentproto.Steps{ID: "d", Steps: []host.Step{{WaitConnections: port}}} })
	r.run()
	r.AwaitBeats(3)
	r.AwaitReport("the wait", func(got report) bool {
		return got.Drain != nil && strings.Contains(got.Drain.Message, "waitConnections")
	})
	must(t, client.Close())
	r.awaitDrained("d")
}

func TestResumeIsDoneOnlyWithAFreshVerdict(t *testing.T) {
	r := newRig(t)
	r.touch("up")
	r.Order(func(o *orders) { o.Readiness = []host.Check{{Name: "up", Exec: shell("sleep 0.1; [ -e up ]")}} })
	r.run()
	r.awaitReady()
	r.Order(func(o *orders) { o.Drain = steps("d", "rm up") })
	r.awaitDrained("d")
	r.Order(func(o *orders) { o.Drain, o.Resume = nil, steps("r", "echo resumed >>log") })
	r.AwaitReport("the resume", func(got report) bool { return got.Resume != nil && got.Resume.Done })
	for _, got := range r.Get().Reports {
		if got.Resume != nil && got.Resume.Done && got.Ready {
			t.Fatal("the resume was done with the Ready from before the drain")
		}
	}
	r.wantFile("log", "resumed\n")
}

func TestConfinementRefusesWhatWouldChangeTheHost(t *testing.T) {
	r := newRig(t)
	r.options.Confine = r.options.StateDir
	r.run()
	code := r.code("", "")
	for _, engine := range []host.Engine{host.EnginePuppet, host.EngineAnsible} {
		other := code
		other.Bundle.Engine = engine
		wantText(t, r.dryRun(agentproto.DryRun{ID: string(engine), Code: other}).Message, "the sandbox refuses to run "+string(engine))
	}
	withSetup := code
	withSetup.Bundle.Setup = []string{"true"}
	r.configure("setup", withSetup)
	wantText(t, r.awaitApply("setup", host.OutcomeFailed).Config.Result.Message, "the sandbox refuses")

	outside := t.TempDir()
	must(t, os.Symlink(outside, r.path("link")))
	for _, path := range []string{outside + "/key", r.path("link/key")} {
		r.Order(func(o *orders) { o.Secrets = []agentproto.SecretFile{{Path: path, Data: []byte("x")}} })
		r.configure(path, code)
		wantText(t, r.awaitApply(path, host.OutcomeFailed).Config.Result.Message, "the sandbox refuses")
	}
	if written, _ := os.ReadDir(outside); len(written) > 0 {
		t.Errorf("wrote %v outside", written)
	}

	r.Order(func(o *orders) {
		o.Drain = &agentproto.Steps{ID: "d", Steps: []host.Step{{StopUnit: "skein-test-no-such.service"}}}
	})
	r.AwaitReport("the refusal", func(got report) bool {
		return got.Drain != nil && strings.Contains(got.Drain.Message, "the sandbox refuses")
	})
}
