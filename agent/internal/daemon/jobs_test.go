package daemon

import (
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

func runOf(id, script string) agentproto.Run {
	return agentproto.Run{ID: id, Of: "job/nightly", Command: shell(`HERE=$SKEIN_STATE_DIR; ` + script), Timeout: host.Duration(time.Minute)}
}

func (r *rig) orderRuns(runs ...agentproto.Run) { r.Order(func(o *orders) { o.Runs = runs }) }

func (r *rig) awaitRun(id string, want host.RunOutcome) agentproto.RunReport {
	r.t.Helper()
	got := r.AwaitReport("the run's end", func(got report) bool { return got.Run(id) != nil && got.Run(id).Outcome != host.RunRunning })
	if got.Run(id).Outcome != want {
		r.t.Fatalf("the run ended as %+v, want %s", got.Run(id), want)
	}
	return *got.Run(id)
}

func TestARunStartsAtMostOnce(t *testing.T) {
	r := newAppRig(t)
	done, cut := runOf("done", "echo x >>$HERE/done; exit 4"), runOf("cut", "sleep 60 & echo $! >$HERE/pid; echo x >>$HERE/cut; wait")
	asked := runOf("asked", "echo x >>$HERE/asked")
	asked.AskOnly = true
	r.orderRuns(done, cut, asked)
	r.awaitRun("done", host.RunFailed)
	r.awaitRun("asked", host.RunUnknown)
	r.awaitFile("cut", "x")

	r.orderRuns()
	r.AwaitReport("only the running one", func(got report) bool { return len(got.Runs) == 1 && got.Run("cut") != nil })
	r.restart()
	asked.AskOnly = false
	r.orderRuns(done, cut, asked)
	if got := r.awaitRun("done", host.RunFailed); got.ExitCode == nil || *got.ExitCode != 4 {
		t.Errorf("its exit code is forgotten: %+v", got)
	}
	r.awaitRun("cut", host.RunUnknown)
	r.awaitRun("asked", host.RunUnknown)
	r.wantFile("done", "x\n")
	r.wantFile("cut", "x\n")
	r.wantFile("asked", "")
	r.wantEnded("pid")
}

func TestARunThatCannotBeRecordedIsNotStarted(t *testing.T) {
	r := newAppRig(t)
	r.touch("runs")
	r.orderRuns(runOf("a", "echo x >$HERE/ran"))
	wantText(t, r.awaitRun("a", host.RunFailed).Message, "not started", "cannot record")
	r.wantFile("ran", "")
}

func TestARunIsEndedAtItsTimeout(t *testing.T) {
	r := newAppRig(t)
	run := runOf("a", "sleep 60")
	run.Timeout = host.Duration(200 * time.Millisecond)
	r.AwaitReport("a link", func(report) bool { return true })
	r.orderRuns(run)
	if got := r.awaitRun("a", host.RunFailed); got.ExitCode != nil || !strings.Contains(got.Message, "timed out after 200ms") {
		t.Errorf("it ended as %+v", got)
	}
}

func TestAReleaseRunsInTheNextAppAndHoldsTheDrain(t *testing.T) {
	r := newAppRig(t)
	first := r.program("1", "")
	r.Order(func(o *orders) { deploy(o, "v1", first) })
	r.awaitServing("v1")
	follow := r.Logs(agentproto.Logs{Run: "migrate", Follow: true})
	run := runOf("migrate", `echo "to $(cat version) with $DSN"; cd $HERE; `+until("go")+"echo run >>order; echo done")
	run.App, run.Variables = r.program("2", ""), agentproto.Variables{"DSN": []byte("postgres://me:pw@db")}
	r.Order(func(o *orders) { o.Runs, o.Drain = []agentproto.Run{run}, steps("d", "echo drain >>order") })
	r.Await("its first line", func(s shared) bool {
		text, _ := follow(s)
		return text == "to 2 with [secret]\n"
	})
	wantText(t, r.Get().Report.Drain.Message, "waiting for a run of job/nightly")
	r.wantVariable("VERSION", "1")
	r.touch("go")
	r.awaitDrained("d")
	r.wantFile("order", "run\ndrain\n")
	wantText(t, r.awaitRun("migrate", host.RunSucceeded).Tail, "[secret]\ndone\n")
	r.Await("the output's end", func(s shared) bool {
		text, done := follow(s)
		return done && strings.HasSuffix(text, "done\n")
	})
	if names := r.filesWith("postgres://me:pw@db"); len(names) > 0 {
		t.Errorf("the Secret is in %v", names)
	}
}

func TestARunInABundleComesAfterItsSetupAndKeepsItsFolder(t *testing.T) {
	r := newRig(t)
	r.run()
	code := r.code("", "")
	code.Bundle.Setup, code.Facts = shell("echo made >by-setup"), map[string]string{"tier": "web"}
	run := runOf("a", "echo x >$HERE/began; (cd $HERE; "+until("go")+"); cat by-setup; echo $SKEIN_FACT_TIER")
	run.Code = &code
	r.orderRuns(run)
	r.awaitFile("began", "x")
	for _, id := range []string{"1", "2", "3"} {
		r.dryRun(agentproto.DryRun{ID: id, Code: r.code("# "+id, "")})
	}
	r.touch("go")
	if got := r.awaitRun("a", host.RunSucceeded); got.Tail != "made\nweb\n" {
		t.Errorf("it printed %q", got.Tail)
	}
}
