package daemon

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
	"github.com/skein-fleet/skein/pkg/bundle"
)

func TestExecIsPendingThenConvergesThenDrifts(t *testing.T) {
	r := newRig(t)
	code := r.code(`[ -s motd ] || { echo "motd content"; echo "  wanted: $SKEIN_FACT_ROLE"; exit 2; }`, `echo "$SKEIN_FACT_ROLE" >motd`)
	code.Facts = map[string]string{"role": "$(web)"}
	code.Bundle.Setup = shell(`[ -x ./apply ] && echo setup >>"$SKEIN_STATE_DIR/log"`)
	r.run()
	pending := host.Result{Outcome: host.OutcomePending, Changes: []host.Change{{Resource: "motd content"}}}
	if got := r.dryRun(agentproto.DryRun{ID: "1", Code: code, Diff: true}); !reflect.DeepEqual(got, pending) {
		t.Errorf("got %+v", got)
	}
	r.wantFile("motd", "")
	r.wantFile("log", "")

	for _, id := range []string{"first", "again"} {
		r.configure(id, code)
		r.awaitApply(id, host.OutcomeClean)
	}
	r.wantFile("motd", "$(web)\n")
	r.wantFile("log", "setup\n")
	if got := r.dryRun(agentproto.DryRun{ID: "2", Code: code}); got.Outcome != host.OutcomeClean || r.Get().Fetches != 1 {
		t.Errorf("got %+v after %d fetches", got, r.Get().Fetches)
	}
	wantText(t, r.Ask("1").Text, "wanted: $(web)")
	wantText(t, r.Ask("2").Error, "no diff")
	if logs := r.Ask("").Text; strings.Contains(logs+r.read("state.json"), "wanted") {
		t.Errorf("a value was kept: %s", logs)
	}

	must(t, os.Remove(r.path("motd")))
	r.Order(func(o *orders) { o.Config = &agentproto.Config{ID: "again", Code: code, DriftCheck: quick} })
	r.AwaitReport("drift", func(got report) bool { return reflect.DeepEqual(got.Config.Drift, &pending) })
	r.wantFile("motd", "")
}

func TestFailedDryRuns(t *testing.T) {
	r := newRig(t)
	r.run()
	hung := r.code("sleep 600 & echo $! >pid; wait", "")
	hung.Timeout = host.Duration(2 * time.Second)
	swapped, missing := r.code("exit 0 # swapped", ""), r.code("", "")
	r.Set(func(s *shared) { s.Bundles[swapped.Bundle.Digest] = s.Bundles[hung.Bundle.Digest] })
	missing.Bundle.Digest = r.Serve(map[string]string{"apply": ""})
	for want, code := range map[string]agentproto.Code{
		"check: exit status 1: no $SKEIN_STATE_DIR/x on $SKEIN_MACHINE": r.code(`echo "no $SKEIN_STATE_DIR/x on $SKEIN_MACHINE" >&2; exit 1`, ""),
		"check: exit status 2: ./check":                                 r.code("if then", ""),
		"timed out after 2s":                                            hung,
		"does not match the bundle's digest":                            swapped,
		"./check does not exist":                                        missing,
	} {
		got := r.dryRun(agentproto.DryRun{ID: want, Code: code})
		wantText(t, string(got.Outcome)+" "+got.Message, "Failed", want)
	}
	r.awaitEnded("pid")
	if cached, _ := filepath.Glob(r.path("bundles/*")); len(cached) > 2*2 { // Each has its sums beside it.
		t.Errorf("the cache holds %v", cached)
	}
}

func TestOnlyAMachineThatNeverConvergedRetries(t *testing.T) {
	r := newRig(t)
	r.configure("c1", r.code("", "[ -e ok ]"))
	r.run()
	r.awaitApply("c1", host.OutcomeFailed)
	for _, got := range r.Get().Reports {
		if got.Ready {
			t.Fatal("ready before it converged")
		}
	}
	r.touch("ok")
	if got := r.awaitApply("c1", host.OutcomeClean); !got.Ready || got.Revision != "c1" {
		t.Errorf("got %+v", got)
	}
	r.configure("c2", r.code("", "echo try >>log; exit 1"))
	r.awaitApply("c2", host.OutcomeFailed)
	r.restart()
	r.AwaitBeats(4)
	r.awaitApply("c2", host.OutcomeFailed)
	r.wantFile("log", "try\n")
}

func TestAnApplyHoldsBackTheRevisionTheDrainAndDryRuns(t *testing.T) {
	r := newRig(t)
	r.run()
	r.awaitReady()
	code := r.code("", "echo start >>log; "+until("go")+"echo end >>log")
	r.Order(func(o *orders) {
		o.Revision, o.Readiness = "r2", []host.Check{{Name: "new", Exec: shell("grep -q end log")}}
		o.Config = &agentproto.Config{ID: "c", Code: code, Hold: true}
	})
	r.AwaitBeats(2)
	r.wantFile("log", "")
	r.Order(func(o *orders) { o.Config = &agentproto.Config{ID: "c", Code: code} })
	r.awaitFile("log", "start")
	r.Order(func(o *orders) { o.Drain = steps("d", "echo drain >>log") })
	impatient := code
	impatient.Timeout = quick
	if got := r.dryRun(agentproto.DryRun{ID: "1", Code: impatient}); got.Outcome != host.OutcomeBusy || got.Message != "an apply is running" {
		t.Errorf("got %+v", got)
	}
	r.AwaitReport("the old revision", func(got report) bool { return got.Ready && got.Revision == "r1" && !got.Drain.Done })
	r.touch("go")
	if got := r.awaitApply("c", host.OutcomeClean); !got.Ready || got.Revision != "r2" {
		t.Errorf("got %+v", got)
	}
	r.awaitDrained("d")
	r.wantFile("log", "start\nend\ndrain\n")
}

func TestADrainFirstApplyRunsBetweenDrainAndResume(t *testing.T) {
	r := newRig(t)
	r.configure("c", r.code("", "echo apply >>log"))
	r.Order(func(o *orders) { o.Drain = steps("d", "sleep 0.1; echo drain >>log") })
	r.run()
	r.awaitApply("c", host.OutcomeClean)
	r.Order(func(o *orders) { o.Drain, o.Resume = nil, steps("r", "echo resume >>log") })
	r.awaitFile("log", "drain\napply\nresume\n")
}

func TestAnInterruptedApplyRunsAgain(t *testing.T) {
	r := newRig(t)
	r.configure("c", r.code("", "echo start >>log; "+until("go")))
	r.run()
	r.awaitFile("log", "start")
	r.Set(func(s *shared) { // The next server lags, but has the same to say.
		lagging := *s.Orders
		lagging.Index--
		s.Orders = &lagging
	})
	r.restart()
	r.awaitFile("log", "start\nstart\n")
	r.touch("go")
	r.awaitApply("c", host.OutcomeClean)
}

func TestAFrozenClusterGetsNoRetries(t *testing.T) {
	r := newRig(t)
	r.Set(func(s *shared) { s.Cluster.Frozen = true })
	r.configure("c", r.code("", "echo try >>log; exit 1"))
	r.run()
	r.awaitApply("c", host.OutcomeFailed)
	r.AwaitBeats(4)
	r.wantFile("log", "try\n")
	r.Set(func(s *shared) { s.Cluster.Frozen = false })
	r.awaitFile("log", "try\ntry\n")
}

func TestSecretsAreWrittenButNeverRepeated(t *testing.T) {
	r := newRig(t)
	const secret = "correct-horse-battery"
	r.Order(func(o *orders) {
		o.Secrets = []agentproto.SecretFile{{Path: r.path("keys/a"), Data: []byte(secret + "\n")}}
	})
	r.configure("c", r.code("", "cat keys/a; exit 1"))
	r.run()
	message := r.awaitApply("c", host.OutcomeFailed).Config.Result.Message
	wantText(t, message, "[secret]")
	if info, err := os.Stat(r.path("keys/a")); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	if kept := message + r.Ask("").Text + r.read("state.json"); strings.Contains(kept, secret) || strings.Contains(kept, `"secrets"`) {
		t.Errorf("the Secret is in %s", kept)
	}
	r.Order(func(o *orders) {
		o.Secrets = []agentproto.SecretFile{{Path: r.path("keys/a"), Data: []byte("rotated")}}
	})
	r.awaitFile("keys/a", "rotated")
}

func TestFloodsOfOutputStayWithinOneMessage(t *testing.T) {
	r := newRig(t)
	code := r.code(fmt.Sprintf(`seq -f '%%g %s' 300; seq 3000 >&2; exit 2`, strings.Repeat("<", 190)), "")
	r.Order(func(o *orders) {
		for i := range 6 {
			o.DryRuns = append(o.DryRuns, agentproto.DryRun{ID: fmt.Sprint(i), Code: code})
		}
	})
	r.Set(func(s *shared) { s.Cluster.Heartbeat = host.Duration(10 * time.Second) })
	r.run()
	got := r.AwaitReport("every result", func(got report) bool { return len(got.DryRuns) == 6 })
	if result := got.DryRuns["0"]; len(result.Changes)+result.Omitted != 300 {
		t.Errorf("%d changes and %d omitted", len(result.Changes), result.Omitted)
	}
	if logs, _ := json.Marshal(r.Ask("").Text); len(logs) > agentproto.MaxMessageBytes {
		t.Errorf("the logs are %d bytes", len(logs))
	}
}

func TestTheExecExampleConverges(t *testing.T) {
	r := newRig(t)
	var packed bytes.Buffer
	digest, err := bundle.Pack("../../../examples/exec/code", &packed)
	must(t, err)
	r.Set(func(s *shared) { s.Bundles[digest] = packed.Bytes() })
	code := agentproto.Code{Bundle: host.BundleSpec{Engine: host.EngineExec, Digest: digest}, Facts: map[string]string{"greeting": "Hi"}}
	r.run()
	before := r.dryRun(agentproto.DryRun{ID: "before", Code: code, Diff: true})
	wantText(t, r.Ask("before").Text, "+Hi from web-1")
	r.configure("c", code)
	r.awaitApply("c", host.OutcomeClean)
	r.wantFile("motd", "Hi from web-1\n")
	if after := r.dryRun(agentproto.DryRun{ID: "after", Code: code}); len(before.Changes) != 1 || after.Outcome != host.OutcomeClean {
		t.Errorf("went from %+v to %+v", before, after)
	}
}
