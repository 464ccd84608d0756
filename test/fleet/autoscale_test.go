package fleet

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

// autoscaled is a deployment named web that decides within seconds.
func autoscaled(bounds, metrics string) string {
	return fmt.Sprintf(`
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: web}
spec:
  replicas: 1
  autoscale: {%s, warmup: 1s, scaleIn: {after: 1s, useBilledHour: false}, metrics: [%s]}
  template:
    spec:
      providerSpec: {value: {region: us-ord, type: g6-nanode-1, fallbackTypes: [g6-standard-1], image: linode/debian12}}
      drain: {steps: [{exec: [touch, drained]}]}
`, bounds, metrics)
}

func TestAFleetFollowsAQueryFromNothingAndBack(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	manifest := autoscaled("min: 0, max: 9, maxMonthlyCost: 36", `{prometheus: {url: "`+c.LoadURL+`", query: jobs, perMachine: 10}}`)
	c.expect(c.Run(harness.Invocation{Args: []string{"plan", "-f", "-"}, Stdin: manifest}), 0, "0 to 7 machines, $0 to $35 a month")
	c.Apply(manifest)
	c.eventually(c.LedgerIs(1, 1))
	c.refused("scale deployment/web --replicas 3", "spec.autoscale.min")

	restock := c.Linode.Inject(linodesim.Fault{Kind: linodesim.NoCapacity, Type: "g6-nanode-1"})
	c.Must(c.Load.Set("15"))
	c.awaitEvent("ScaledOut", "0 → 2: prometheus is 15, which at 10 a machine needs 2")
	c.shows("status", "2/2 2 0 $24")
	restock()
	c.Must(c.Load.Set("80"))
	c.shows("status", "3/3 3 0 $29", "MaxMonthlyCost")
	c.expect(c.Apply(manifest), 0, "unchanged")

	c.Must(c.Load.Set("empty"))
	c.says("deployment/web", "MetricMissing", "prometheus: the query's result is empty")
	c.rests(4, 1, 2*time.Second)
	c.Must(c.Load.Set("0"))
	c.eventually(c.LedgerIs(4, 4))
}

func TestAgentsMeasureWithoutWritingToRaft(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	file := c.WriteFile("busy", "4\n")
	set := func(value string) { c.Must(os.Rename(c.WriteFile("busy.new", value), file)) }
	c.Apply(autoscaled("max: 3", "{cpu: {target: 100}}, {memory: {target: 100}}, {exec: {command: [cat, "+file+"], target: 10}}"), "--wait")
	c.says("deployment/web", "(Metric)", "exec 4 10 1")
	c.eventually(func() error {
		before := c.MustSkein("get", "deployment/web", "-o", "json")
		set("7")
		c.says("deployment/web", "exec 7 10 1")
		set("4")
		c.says("deployment/web", "exec 4 10 1")
		return equal("the stored fleet", c.MustSkein("get", "deployment/web", "-o", "json"), before)
	})
	// Agents here share one host, whose other work must not hold the fleet up.
	c.Apply(autoscaled("max: 3", "{exec: {command: [cat, "+file+"], target: 10}}"))
	set("30")
	c.eventually(c.LedgerIs(3, 0))
	c.shows("status", "3/3")
	set("1")
	c.eventually(c.LedgerIs(3, 2))
	c.expectEveryDeleteDrained()
}

func TestTheManualsAutoscaledFleetAppliesAndReplays(t *testing.T) {
	c := start(t, harness.Options{})
	manifest := strings.Replace(harness.CodeBlocks(t, "yaml", "docs/autoscaling.md")["Autoscaling"][0], "http://10.0.0.5:9090", c.LoadURL, 1)
	if !strings.Contains(manifest, c.LoadURL) {
		t.Fatalf("the example names another server:\n%s", manifest)
	}
	c.Must(c.Load.Set("450"))
	c.Apply(manifest)
	c.shows("status", "5/5", "prometheus is 450")
	trace := c.WriteFile("trace.csv", "timestamp,value\n2026-01-03 00:00,100\n2026-01-03 01:00,500\n2026-01-03 02:00,0\n")
	c.skein("autoscale replay -f "+c.WriteFile("web.yaml", manifest)+" --trace "+trace, "7 billed hours", "for 3m", "█")
}
