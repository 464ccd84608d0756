package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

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
	c.skein("audit", `cat password # [secret]"] on 4 machines`)
	for _, m := range machines {
		ran, _ := os.ReadFile(c.path(m, "ran"))
		c.Must(equal("runs", len(ran), 1))
	}
	got := c.results(c.Skein("exec", ref(odd), "-o", "json", "--", "printf", "%s|", "$HOME; x", "--help", ""))
	c.Must(equal("arguments", got[0], v1.ExecResult{Machine: odd.Name, Stdout: "$HOME; x|--help||"}))

	// The cut falls inside the Secret.
	endless := c.results(c.exec(ref(odd)+" --timeout 1s -o json", `head -c 32760 /dev/zero | tr '\0' x; cat password; while sleep 0.01; do head -c 99999 /dev/zero; done`))[0]
	c.Must(equal("endless output", fmt.Sprint(len(endless.Stdout), endless.Truncated, endless.Error), "32760 trueTimedOut: it was ended after 1s"))
	c.expect(c.exec("-l skein.dev/deployment=web --parallel 1 --max-failures 2", "exit 1"), 1, "2 machines, exit 1", "NotStarted: no more commands are started after 2 failures")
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

func TestExecDoesNotPassForSuccessWithCutOutputOrUnreadInput(t *testing.T) {
	c := start(t, harness.Options{})
	m := c.settle(owner{Replicas: 1})[0]
	for _, format := range []string{"", " -o wide", " -o json", " -o yaml"} {
		cut := c.exec(ref(m)+format, "seq 20000")
		c.expect(cut, 1)
		c.Must(mentions(cut.Stderr, "the output of 1 machine was cut at 32 KiB", "skein ssh"))
	}
	c.expect(c.exec(ref(m), "seq 20000 >&2"), 1, "was cut")
	c.expect(c.exec(ref(m), `head -c 32768 /dev/zero | tr '\0' x`), 0)

	c.WriteFile("dump.sql", "select 1;\n")
	c.WriteFile("empty", "")
	const refusal, late = "cannot pass input to a command, so nothing was run", "the input that came later"
	var cases sync.WaitGroup
	for i, given := range []struct {
		// line is for a shell, whose own input is an open pipe. That gets data after the command has run, if the test wants late.
		line, want string
	}{
		{"EXEC <dump.sql", refusal},
		{"cat dump.sql | EXEC", refusal},
		{"(sleep 4; cat dump.sql) | EXEC", refusal},
		{"cat dump.sql | { EXEC; code=$?; cat; exit $code; }", "select 1;"},
		{"EXEC", late},
		{"EXEC", ""},
		{"EXEC </dev/null", ""},
		{"EXEC <empty", ""},
		{"true | EXEC", ""},
		{"EXEC </dev/ptmx", ""},
	} {
		cases.Go(func() {
			marker := fmt.Sprint("ran-", i)
			input, writer, err := os.Pipe()
			if err != nil {
				t.Error(err)
				return
			}
			defer input.Close()
			defer writer.Close()
			script := `touch "$SKEIN_STATE_DIR/` + marker + `"`
			if given.want == late {
				script += `; until test -e "$SKEIN_STATE_DIR/written"; do sleep 0.1; done`
				cases.Go(func() {
					for !c.has(m, marker) && t.Context().Err() == nil {
						time.Sleep(20 * time.Millisecond)
					}
					_, _ = writer.WriteString("select 1;\n")
					c.put("written", m)
				})
			}
			shell := exec.CommandContext(c.Context(), "sh", "-c", strings.Replace(given.line, "EXEC", `"$0" exec `+ref(m)+` -- sh -c "$1"`, 1), filepath.Join(harness.BinDir(t), "skein"), script)
			shell.Dir, shell.Stdin, shell.Env = c.WorkDir, input, append(os.Environ(), "SKEIN_CONFIG="+c.AdminConfig)
			out, err := shell.CombinedOutput()
			shouldRun := given.want == "" || given.want == late
			if (err == nil) != (given.want == "") || mentions(string(out), given.want) != nil || c.has(m, marker) != shouldRun {
				t.Errorf("%s: want %q, got %v, and the command ran: %v\n%s", given.line, given.want, err, c.has(m, marker), out)
			}
		})
	}
	cases.Wait()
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
