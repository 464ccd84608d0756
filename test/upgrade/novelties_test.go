package upgrade

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/skein-fleet/skein/test/harness"
)

// novelty is a manifest or a command line that needs the newest level.
type novelty struct {
	// names is what the refusal must name.
	names             string
	manifest, command string
}

// novelties are refused until the level rises, and accepted afterwards. The
// deployment web, the Secret database and the bundle site exist by then.
var novelties = []novelty{
	{names: "strategy.soak", manifest: deployment("strategy: {soak: 1m}", "")},
	{names: "--may-run-code", command: "user add ci --role planner --may-run-code"},
	{names: "engine", manifest: "{apiVersion: skein.dev/v1, kind: ConfigBundle, metadata: {name: program}, spec: {engine: files, path: program}}"},
	{names: "--copied", command: "cluster rotate-key --copied"},
	{names: "http.headersFrom", manifest: template(`config: {bundle: site}
      readiness: [{name: up, http: {port: 80, headersFrom: {Authorization: {secret: {name: database, key: password}}}}}]`)},
}

// deployment is one without machines, with more in its spec and in its template's.
func deployment(spec, template string) string {
	return fmt.Sprintf(`
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: novel}
spec:
  replicas: 0
  %s
  template:
    spec:
      providerSpec: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}}
      %s
`, spec, template)
}

func template(line string) string { return deployment("", line) }

func (c *cluster) try(n novelty) harness.Result {
	c.t.Helper()
	c.WriteFile("program/run", "")
	return c.Run(harness.Invocation{Args: strings.Fields(cmp.Or(n.command, "apply -f -")), Stdin: n.manifest})
}

func (c *cluster) refusesNovelties(servers string) {
	c.t.Helper()
	for _, n := range novelties {
		harness.Eventually(c.t, func() error { // A server that is slow to greet is named too.
			result := c.try(n)
			if result.Code == 0 {
				c.t.Fatalf("%s was accepted: %v", n.names, result)
			}
			return says(result, 1, n.names, "needs newer servers; upgrade skein-controld on "+servers)
		})
	}
}

func (c *cluster) acceptsNovelties() {
	c.t.Helper()
	for _, n := range novelties {
		c.Must(says(c.try(n), 0))
	}
}
