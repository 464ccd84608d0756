package fleet

import (
	"os"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/test/harness"
)

func TestEachCheckShowsItsLatestResultAndAFleetKeepsItsMachinesEvents(t *testing.T) {
	c := start(t, harness.Options{})
	check := func(name string) string {
		return "{name: " + name + ", period: 200ms, timeout: 1m, failureThreshold: 1, exec: [sh, -c, '! cat " + name + "']}"
	}
	c.Apply(edit(owner{Replicas: 1}, readiness, "readiness: ["+check("page")+", "+check("disk")+", "+check("queue")+"]"), "--wait")
	m := c.Machines("")[0]
	fail := func(name, output string) { c.Must(os.WriteFile(c.path(m, name), []byte(output), 0o600)) }
	fail("page", "refused")
	fail("disk", "full")
	c.says(ref(m), "exit status 1: refused; also failing: disk", "exit status 1: full", "passes")
	fail("disk", "read-only")
	c.says(ref(m), "exit status 1: read-only")

	c.skein("delete " + ref(m) + " --yes --wait")
	c.skein("events --for deployment/web --since 1h", "TIME", ref(m), "the machine is ready")
	c.Must(equal("an Event from before --since", strings.Contains(c.skein("events --since 2999-01-01"), "web"), false))
	c.refused("events --since yesterday", "--since", "such as 24h")
}
