package upgrade

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/skein-fleet/skein/test/harness"
)

// novelty is a manifest or a command line that needs a level above the first.
type novelty struct {
	// names is what the refusal must name.
	names             string
	manifest, command string
	// old is set for a command that then exits 1, saying this of the first release's agents.
	old string
}

// novelties are refused until the level rises, and accepted afterwards. The
// deployment web, the Secret database and the bundle site exist by then.
var novelties = []novelty{
	{names: "strategy.analysis", manifest: deployment(`strategy: {canary: 1, analysis: {checks: [{name: up, min: 1, prometheus: {url: "http://prometheus.invalid", query: up}}]}}`, "")},
	{names: "--message", command: "apply -f - --message why", manifest: template("")},
	{names: "--prune", command: "apply -f - --prune -l app=none", manifest: template("")},
	{names: "Notifier", manifest: `{apiVersion: skein.dev/v1, kind: Notifier, metadata: {name: ops}, spec: {url: {secret: {name: hooks, key: url}}, events: [Scaling], fleets: [none]}}
---
{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: hooks}, stringData: {url: "http://receiver.invalid/"}}`},
	{names: "spec.upkeep", manifest: deployment(`upkeep: {maxLifetime: 720h}`, "")},
	{names: "exec", command: "exec deployment/web -- true", old: "AgentTooOld"},
	{names: "--cancel", command: "reboot deployment/web --cancel"},
	{names: "upgrade", command: "agents upgrade deployment/web", old: "dpkg -i"},
	{names: "--scope", command: "user add shop --role operator --scope shop-*"},
	{names: "renew", command: "user renew admin"},
	{names: "rotate-key", command: "cluster rotate-key"},
	{names: "fallbackTypes", manifest: strings.Replace(template(""), "image:", "fallbackTypes: [g6-standard-1], image:", 1)},
	{names: "spec.autoscale", manifest: strings.Replace(deployment(`autoscale: {min: 0, max: 1, schedules: [{name: leap, cron: "0 0 29 2 *", for: 1s, min: 1}]}`, ""), "novel", "scaled", 1)},
	{names: "config.groups", manifest: template(`config: {bundle: site, groups: [web]}`)},
	{names: "secrets[0].mode", manifest: template(`config: {bundle: site, secrets: [{name: database, key: password, path: p, mode: "0640"}]}`)},
	{names: "secrets[0].onChange", manifest: template(`config: {bundle: site, secrets: [{name: database, key: password, path: p, onChange: Roll}]}`)},
	{names: "http.headers", manifest: template(`readiness: [{name: up, http: {port: 80, headers: {Host: example.com}}}]`)},
	{names: "http.https", manifest: template(`readiness: [{name: up, http: {port: 443, https: true}}]`)},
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
		if n.old != "" {
			c.Must(says(c.try(n), 1, n.old))
		} else {
			c.Must(says(c.try(n), 0))
		}
	}
}
