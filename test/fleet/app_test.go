package fleet

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/test/harness"
)

// answer returns what a machine's application says on port 8080.
func answer(m *v1.Machine) string {
	resp, err := http.Get("http://" + m.Status.Instance.PublicIPv4 + ":8080/")
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return strings.TrimSpace(string(body))
}

func TestOneSetOfFilesMakesStagingAndProduction(t *testing.T) {
	c := start(t, harness.Options{})
	example := filepath.Join(harness.Root(t), "examples/environments")
	c.Must(os.CopyFS(c.WorkDir, os.DirFS(example)))
	build := exec.Command("go", "build", "-trimpath", "-o", filepath.Join(c.WorkDir, "build/shop"), "./shop")
	build.Dir, build.Env = example, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	ship := func(verb, env, version string) string {
		return fmt.Sprintf("%s -f fleet --var-file %s.yaml --var version=%s --var soak=0s", verb, env, version)
	}
	serves := func(env, version string, machines int) {
		t.Helper()
		got := each.Map(c.machines(owner{Name: "web-" + env}), answer)
		c.Must(equal("the answers of "+env, strings.Join(got, ";"), strings.Join(slices.Repeat([]string{"shop " + version + " in " + env}, machines), ";")))
	}
	c.refused(ship("apply", "staging", "1.9"), "envFrom[0]: secret/shop-staging does not exist")
	for _, env := range []string{"staging", "production"} {
		c.skein("create secret shop-" + env + " --from-env-file example.env")
		c.skein(ship("apply", env, "1.9"))
	}
	c.skein(ship("apply", "production", "1.9") + " --wait")
	c.skein(ship("apply", "staging", "1.9") + " --wait")
	serves("production", "1.9", 3)

	c.skein(ship("plan", "staging", "1.10"), "VERSION: 1.9 → 1.10 (moves machines in place)", "the release command (./shop migrate) runs on one machine",
		"port 8080 is open to the world", "an extra machine stands in", "first waits for the rollout of machinedeployment/web-staging")
	c.skein(ship("apply", "staging", "1.10")+" --wait", "web-staging | shop 1.10 in staging has migrated its database")
	serves("staging", "1.10", 1)
	serves("production", "1.9", 3)
	c.skein("job run invoices-staging --wait", "shop 1.10 in staging has sent its invoices")
	c.skein("logs "+ref(c.machines(owner{Name: "web-staging"})[0]), "shop 1.10 in staging is serving")
}

// scripted is a fleet whose application leaves its variables in a folder of the test's, and whose release command obeys the files there.
func (c cluster) scripted(version, more string) string {
	c.WriteFile("program/serve", `#!/bin/sh
test "$VERSION" != crashes || { echo "cannot open $TOKEN's database"; exit 3; }
printf '%s|%s|%s' "$VERSION" "$TOKEN" "$1" >"$DIR/$SKEIN_MACHINE"
exec sleep 600
`)
	c.WriteFile("program/migrate", `#!/bin/sh
echo "$VERSION" >>"$DIR/migrations"; echo "migrating to $VERSION with $TOKEN"
while test -e "$DIR/hold"; do sleep 0.1; done
test ! -e "$DIR/locked" || { echo "the table is locked"; exit 7; }
echo migrated
`)
	app := fmt.Sprintf(`app: {bundle: web, command: [./serve, '%%h $HOME "a b"'], env: {VERSION: %q, DIR: %q}, envFrom: [web]}`, version, c.WorkDir)
	return document("ConfigBundle", "web", fmt.Sprintf("{engine: files, path: %q}", filepath.Join(c.WorkDir, "program"))) +
		owner{Replicas: 2, Spec: "release: {command: [./migrate]}, strategy: {soak: 0s" + more + "}", Template: app}.String()
}

func (c cluster) inWorkDir(name string) string {
	content, _ := os.ReadFile(filepath.Join(c.WorkDir, name))
	return string(content)
}

func (c cluster) allRun(version, token string) {
	c.t.Helper()
	for _, m := range c.machines(owner{}) {
		c.Must(equal("what "+m.Name+" runs", c.inWorkDir(m.Name), version+"|"+token+`|%h $HOME "a b"`))
	}
}

func TestAReleaseCommandRunsOnceAndAFailureLeavesTheOldVersion(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	const token = "first-token"
	c.skein("create secret web --from-literal TOKEN=" + token)
	out := c.expect(c.TryApply(c.scripted("1", ""), "--wait"), 0, "web | migrating to 1 with", "web | migrated")
	c.Must(equal("the output holds the Secret", strings.Contains(out, token), false))
	c.allRun("1", token)

	hold := c.WriteFile("hold", "")
	applied := c.Background(harness.Invocation{Args: []string{"apply", "--wait", "-f", c.WriteFile("web.yaml", c.scripted("2", ""))}})
	c.shows("logs deployment/web --release", "migrating to 2")
	c.failOver()
	c.says("deployment/web", "ReleaseRunning")
	c.allRun("1", token)
	c.Must(os.Remove(hold))
	out = c.expect(applied(), 0, "web | migrated", "web is ready")
	c.Must(equal("the times that the first line was shown", strings.Count(out, "migrating to 2"), 1))
	c.allRun("2", token)

	locked := c.WriteFile("locked", "")
	c.expect(c.TryApply(c.scripted("3", ""), "--wait"), 1, "web | the table is locked", "ReleaseFailed", "exited with status 7")
	c.expect(c.TryApply(c.scripted("3", ""), "--wait"), 1, "ReleaseFailed")
	c.allRun("2", token)
	c.Must(os.Remove(locked))
	c.skein("rollout resume deployment/web --wait", "its release command runs again", "web | migrated")
	c.skein("rollout undo deployment/web --wait")
	c.allRun("2", token)
	c.Must(equal("the migrations", c.inWorkDir("migrations"), "1\n2\n3\n3\n"))
	c.ledger(2, 0)
}

func TestVariablesRollAndACrashLoopReachesOneMachine(t *testing.T) {
	c := start(t, harness.Options{})
	c.skein("create secret web --from-literal TOKEN=first-token --from-literal UNUSED=x")
	c.Apply(c.scripted("1", ", autoRollback: true"), "--wait")

	const awkward = "100%s $HOME 'a' \"b\"\n\\second \xff line"
	c.skein("create secret web --overwrite --from-file TOKEN=" + c.WriteFile("token", awkward))
	c.skein("rollout status deployment/web")
	c.allRun("1", awkward)
	c.Must(equal("the migrations", c.inWorkDir("migrations"), "1\n"))
	c.refused("create secret web --overwrite --from-literal tls.crt=x", "data[tls.crt]", "takes each key of this Secret as a variable")
	c.refused("create secret web --overwrite --from-file TOKEN="+c.WriteFile("token", "a\x00b"), "cannot hold a NUL byte")
	c.refused("delete secret/web", "in use by")

	out := c.expect(c.TryApply(c.scripted("crashes", ", autoRollback: true"), "--wait"), 1, "was rolled back", "cannot open")
	c.Must(equal("the trouble holds the Secret", strings.Contains(out, "$HOME"), false))
	c.skein("wait deployment/web --for condition=Ready")
	c.allRun("1", awkward)
	c.Must(equal("the machines that crashed", each.Count(c.Events(), func(e *v1.Event) bool { return e.Reason == "AppCrashing" }), 1))
}

func TestAJobKeepsItsHistoryAndTellsOfAFailure(t *testing.T) {
	c := start(t, harness.Options{})
	hook := c.receiver()
	job := func(name, script, more string) string {
		return document("Job", name, fmt.Sprintf("{fleet: web, command: [sh, -c, %q], %s}", script, more))
	}
	c.expect(c.TryApply(job("web-report", "true", "")), 1, "spec.fleet: no fleet is named web")
	c.Apply(owner{Replicas: 2}.String()+strings.Replace(hook.manifest("ops"), "spec: {", "spec: {fleets: [web], ", 1)+
		job("web-report", "echo report of $SKEIN_MACHINE; test ! -e $SKEIN_STATE_DIR/broken", "retries: 1")+job("web-all", "echo all", "machines: All")+job("web-slow", "sleep 60", "timeout: 1s"), "--wait")
	machines := c.machines(owner{})

	mend := c.put("broken", machines...)
	c.refused("job run web-report --wait", "report of web-", "try 2", "exited with status 1")
	c.Must(mentions(hook.await(v1.NotifyTrouble, "JobFailed").Data.Message, "job/web-report"))
	c.skein("status", "JobFailed", "job/web-report")
	mend()
	c.skein("job run web-report --wait", "succeeded")
	var history v1.Items[v1.Run]
	c.Must(json.Unmarshal([]byte(c.MustSkein("job", "history", "web-report", "-o", "json")), &history))
	got := each.Map(history.Items, func(run v1.Run) string {
		return fmt.Sprint(run.Outcome, " ", *run.ExitCode, " ", run.ID == history.Items[0].ID)
	})
	c.Must(equal("the history", strings.Join(got, ", "), "Failed 1 true, Failed 1 true, Succeeded 0 false"))

	c.skein("job run web-all --wait", machines[0].Name, machines[1].Name)
	c.skein("job run web-slow")
	c.refused("job run web-slow", "runs never overlap")
	c.shows("job history web-slow", "Failed", "1s")

	as := func(config string, args ...string) harness.Result {
		return c.Run(harness.Invocation{Args: args, Env: []string{"SKEIN_CONFIG=" + config}})
	}
	viewer := c.WriteFile("viewer", c.MustSkein("user", "add", "viewer", "--role", "viewer"))
	c.expect(as(viewer, "job", "history", "web-report"), 0, "Succeeded")
	c.expect(as(viewer, "logs", "job/web-report"), 1, "operator")
	outsider := c.WriteFile("outsider", c.MustSkein("user", "add", "outsider", "--role", "operator", "--scope", "web-*"))
	c.expect(as(outsider, "job", "run", "web-report"), 1, "not found")
	c.expect(as(outsider, "apply", "-f", c.WriteFile("job.yaml", job("web-mine", "true", ""))), 1, "spec.fleet: web is outside your scope")

	c.skein("delete deployment/web --wait")
	c.skein("logs job/web-report", "this is its end", "report of web-")
}
