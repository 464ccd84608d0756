package fleet

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/test/harness"
)

// program writes an exec bundle whose apply works in the machine's folder.
func (c cluster) program(apply string) string {
	c.WriteFile("site/check", "#!/bin/sh\n")
	c.WriteFile("site/apply", "#!/bin/sh\ncd \"$SKEIN_STATE_DIR\"\n"+apply+"\n")
	return document("ConfigBundle", "site", "{engine: exec, path: ./site}")
}

// restartAgent sends the agent a signal, and starts it again. What it left running stays.
func (c cluster) restartAgent(m *v1.Machine, signal syscall.Signal) {
	c.t.Helper()
	a := c.AgentOf(m)
	c.Must(syscall.Kill(a.PID(), signal))
	c.eventually(func() error { return equal("the agent runs", a.Running(), false) })
	c.Must(a.Start())
}

func TestADaemonOutlivesItsRunAndTheAgent(t *testing.T) {
	c := start(t, harness.Options{})
	// Each round writes more than a pipe holds, to both streams, and is then counted.
	daemon := c.WriteFile("daemon", `#!/bin/sh -e
echo $$ >"$1.pid"
while test -e "$1.pid"; do printf '%70000s\n' out; printf '%70000s\n' err >&2; echo >>"$1"; sleep 0.1; done
`)
	c.Apply(c.program("nohup " + daemon + " from-bundle &"))
	web := configured(1, "", "")
	c.Apply(edit(web, drainStep, `{exec: [sh, -c, "nohup `+daemon+` from-drain &"]}`), "--wait")
	m := c.machines(web)[0]
	c.skein("standby --force " + ref(m))

	bothWrite := func() {
		t.Helper()
		for _, name := range []string{"from-bundle", "from-drain"} {
			c.put(name, m)
			c.eventually(func() error {
				rounds, _ := os.ReadFile(c.path(m, name))
				return atMost("rounds to come "+name, 3-len(rounds), 0)
			})
		}
	}
	bothWrite()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		c.restartAgent(m, signal)
		c.shows("logs " + ref(m))
		bothWrite()
	}
	for _, stream := range []int{1, 2} {
		info, err := os.Stat(fmt.Sprintf("/proc/%s/fd/%d", c.read(m, "from-bundle.pid"), stream))
		c.Must(err)
		c.Must(equal("the output goes to a file", info.Mode().IsRegular(), false))
	}
}

func TestARestartedAgentEndsWhatTheLastRunLeftAtWork(t *testing.T) {
	c := start(t, harness.Options{})
	// The children share the run's lock. One ignores SIGTERM, one clears its environment, and one leaves the session.
	c.Apply(c.program(`exec 9>lock
flock -n 9 || : >overlapped
test -e started && exit 0
sh -c 'trap "" TERM; echo $$ >stubborn; exec sleep 600' &
env -i /bin/sh -c 'echo $$ >bare; exec /bin/sleep 600' &
(setsid sh -c 'echo $$ >detached; exec sleep 600' &)
until test -s stubborn -a -s bare -a -s detached; do sleep 0.05; done
: >started
wait`))
	web := configured(1, "", "")
	c.apply(web)
	c.eventually(func() error {
		machines := c.machines(web)
		return equal("the run has started", len(machines) == 1 && !c.written(machines[0].Status.Instance.ID, "started").IsZero(), true)
	})
	m := c.machines(web)[0]
	c.restartAgent(m, syscall.SIGKILL)
	c.settle(web)
	c.Must(equal("two runs overlapped", c.has(m, "overlapped"), false))
	for _, child := range []string{"stubborn", "bare", "detached"} {
		pid, err := strconv.Atoi(c.read(m, child))
		c.Must(err)
		if process, err := procfs.NewProc(pid); err == nil {
			if stat, err := process.Stat(); err == nil && stat.State != "Z" {
				t.Errorf("the %s child still runs", child)
			}
		}
	}
}
