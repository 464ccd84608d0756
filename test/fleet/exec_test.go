package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/test/harness"
)

// exec runs a script in each machine's folder.
func (c cluster) exec(line, script string) harness.Result {
	c.t.Helper()
	return c.Skein(execArgs(line, script)...)
}

func execArgs(line, script string) []string {
	return append(strings.Fields("exec "+line+" -- sh -c"), `cd "$SKEIN_STATE_DIR"; `+script)
}

func (c cluster) results(r harness.Result) []v1.ExecResult {
	c.t.Helper()
	var list v1.Items[v1.ExecResult]
	c.Must(json.Unmarshal([]byte(r.Stdout), &list))
	return list.Items
}

func TestExecAnswersForEveryMachine(t *testing.T) {
	const password = "correct-horse-battery"
	c := start(t, harness.Options{Servers: 3})
	c.WriteFile("site/apply", "#!/bin/sh\necho applied\n")
	c.Apply(document("ConfigBundle", "site", "{engine: exec, path: ./site}") +
		"\n---\n{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: db}, stringData: {password: " + password + "}}\n")
	machines := c.settle(owner{Replicas: 4, Template: "config: {bundle: site, secrets: [{name: db, key: password, path: password}]}"})
	odd := machines[2]
	c.put("odd", odd)

	out := c.expect(c.exec("deployment/web", `echo >>ran; if test -e odd; then printf '\033[2Jodd\n' >&2; exit 3; fi; cat password # `+password), 1,
		"1 machine, exit 3: "+odd.Name+" ! [2Jodd 3 machines, exit 0:", "[secret]", "1 of 4 machines did not exit 0")
	c.Must(equal("an escape or the Secret", strings.Contains(out, "\033") || strings.Contains(out, password), false))
	c.awaitEvent("Audit", `cat password # [secret]"] on 4 machines`)
	for _, m := range machines {
		ran, _ := os.ReadFile(c.path(m, "ran"))
		c.Must(equal("runs", len(ran), 1))
	}
	got := c.results(c.Skein("exec", ref(odd), "-o", "json", "--", "printf", "%s|", "$HOME; x", "--help", ""))
	c.Must(equal("arguments", got[0], v1.ExecResult{Machine: odd.Name, Stdout: "$HOME; x|--help||"}))

	// The cut falls inside the Secret.
	endless := c.results(c.exec(ref(odd)+" --timeout 1s -o json", `head -c 32760 /dev/zero | tr '\0' x; cat password; while sleep 0.01; do head -c 99999 /dev/zero; done`))[0]
	c.Must(equal("endless output", fmt.Sprint(len(endless.Stdout), endless.Truncated, endless.Error), "32760 trueTimedOut: it was ended after 1s"))
	c.expect(c.exec("-l skein.dev/deployment=web --parallel 1 --max-failures 2", "exit 1"), 1, "2 machines, exit 1", "NotStarted: starts stop after 2 failures")
	c.refused("exec deployment/web -- no-such-program", "Failed: no-such-program is not installed")
	c.refused("exec -l role=none -- true", "no machine matches")
	c.refused("exec deployment/wbe -- true", "did you mean machinedeployment/web")
	c.refused("exec deployment/web true", "after --")
	c.refused("exec deployment/web --parallel 501 -- true", "from 1 to 500")
	c.skein("cluster freeze")
	c.refused("exec deployment/web -- true", "frozen")
	c.skein("cluster resume")

	const sleeper = "echo $$ >pid; exec sleep 80"
	sleeping := func(want bool) {
		t.Helper()
		for _, m := range machines {
			c.eventually(func() error {
				pid, _ := strconv.Atoi(c.read(m, "pid"))
				return equal(m.Name+" sleeps", pid > 0 && syscall.Kill(pid, 0) == nil, want)
			})
		}
	}
	var stdout strings.Builder
	interrupted := c.Command(c.Context(), "skein", execArgs("deployment/web", sleeper)...)
	interrupted.Stdout = &stdout
	c.Must(interrupted.Start())
	sleeping(true)
	c.Must(interrupted.Process.Signal(os.Interrupt))
	c.Must(equal("failed", interrupted.Wait() != nil, true))
	c.Must(mentions(stdout.String(), "Interrupted: its agent is told"))
	sleeping(false)

	revoked := c.Background(harness.Invocation{
		Args: execArgs("deployment/web", sleeper), Env: []string{"SKEIN_CONFIG=" + c.WriteFile("ops", c.MustSkein("user", "add", "ops", "--role", "operator"))},
	})
	sleeping(true)
	c.skein("user revoke ops")
	c.expect(revoked(), 1, "4 of 4 machines did not exit 0")
	sleeping(false)

	// With its servers gone, a command runs to its end, and nobody claims to know how it went.
	wait := c.Background(harness.Invocation{Args: execArgs("deployment/web", "echo $$ >pid; until test -e go; do sleep 0.1; done; touch finished")})
	sleeping(true)
	for _, s := range c.Servers() {
		s.Kill()
	}
	c.expect(wait(), 1, "Unknown", "4 of 4 machines did not exit 0")
	c.put("go", machines...)
	sleeping(false)
	c.Must(equal("finished", c.has(odd, "finished"), true))
	c.AgentOf(odd).Kill()
	c.StartServers(c.Servers()...)
	c.shows("exec deployment/web -- true", "1 machine: "+odd.Name+" Unreachable: its agent is not connected", "3 machines, exit 0")
}

func TestLogsAreFollowedAndSSHFindsTheAddress(t *testing.T) {
	c := start(t, harness.Options{})
	c.WriteFile("site/apply", "#!/bin/sh\necho >>\"$SKEIN_STATE_DIR/runs\"; echo run $(wc -l <\"$SKEIN_STATE_DIR/runs\")\n")
	c.Apply(document("ConfigBundle", "site", "{engine: exec, path: ./site}"))
	m := c.settle(owner{Replicas: 1, Template: "config: {bundle: site}"})[0]

	ctx, cancel := context.WithCancel(c.Context())
	defer cancel()
	var all string
	c.Must(c.Client.StreamLogs(ctx, m.Name, client.LogOptions{Follow: true}, func(lines string) bool {
		if all += lines; strings.Contains(lines, "run 1") {
			c.skein("converge " + ref(m))
		}
		return !strings.Contains(all, "run 2")
	}))
	c.Must(equal("times that the first run is shown", strings.Count(all, "run 1"), 1))
	c.refused("logs "+ref(m)+" --unit=--file=/etc/shadow", "is not a unit's name")
	c.refused("logs "+ref(m)+" --unit nginx", "does not read the host's journal")

	path := "PATH=" + filepath.Dir(c.WriteFile("bin/ssh", "#!/bin/sh\nprintf '%s|' \"$@\"; exit 7\n"))
	c.expect(c.Run(harness.Invocation{Args: []string{"ssh", ref(m), "--user", "ops", "--", "-t", "echo $x"}, Env: []string{path}}), 7,
		"-l|ops|"+m.Status.Instance.PublicIPv4+"|-t|echo $x|")
	c.expect(c.Run(harness.Invocation{Args: []string{"ssh", m.Name, "--address", "vpc"}, Env: []string{path}}), 1, "has no vpc address")
}
