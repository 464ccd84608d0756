//go:build hosts

package dashboard

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

// noAgents makes instances that are only records.
type noAgents struct{}

func (noAgents) Boot(linodesim.Instance)                           {}
func (noAgents) Stop(linodesim.Instance)                           {}
func (noAgents) SetNodes(linodesim.BalancerPort, []linodesim.Node) {}

// BenchmarkLargeFleets times Chromium against one real server, whose machines have no agents.
func BenchmarkLargeFleets(tb *testing.B) {
	for _, size := range []int{1000, 10000} {
		tb.Run(strconv.Itoa(size), func(tb *testing.B) {
			c := harness.Start(tb, harness.Options{Config: "maxMachines: 10000", Linode: linodesim.Options{Backend: noAgents{}}})
			c.Apply(deployment("web", size, "", ""))
			u := startUI(tb, c.AdminConfig)
			u.shows("/machines", fmt.Sprint("Machines ", size))
			c.MustSkein("cluster", "freeze") // Or the creates would compete for the processor.
			b := open(u)
			evaluate := func(script string) float64 {
				value, err := chromedp.Run(b.ctx, chromedp.Evaluate[float64](script, chromedp.EvalAwaitPromise))
				c.Must(err)
				return value
			}
			sums := map[string]float64{}
			for tb.Loop() {
				for _, page := range [][2]string{{"overview", "/"}, {"search", "/machines?q=nanode"}, {"fleet", "/deployment/web"}} {
					b.visit(page[1], "deployment/web")
					sums[page[0]+"-ms"] += evaluate(`performance.getEntriesByType("navigation")[0].domComplete`)
					start := time.Now()
					u.send(page[1], nil)
					sums[page[0]+"-html-ms"] += float64(time.Since(start).Microseconds()) / 1000
				}
				sums["frame-ms"] += evaluate(`(async () => {
					const start = performance.now();
					for (let i = 0; i < 30; i++) { scrollBy(0, 20); await new Promise(requestAnimationFrame); }
					return (performance.now() - start) / 30;
				})()`)
				deployments := client.For[*v1.MachineDeployment](c.Client)
				for _, step := range []struct {
					action v1.Action
					offers string
				}{{v1.ActionPause, "Resume"}, {v1.ActionResume, "Pause"}} {
					start := time.Now()
					_, err := deployments.Act(c.Context(), "web", step.action, v1.ActionRequest{})
					c.Must(err)
					b.reads(step.offers + "\nRestart")
					sums["change-ms"] += float64(time.Since(start).Milliseconds()) / 2
				}
			}
			for unit, sum := range sums {
				tb.ReportMetric(sum/float64(tb.N), unit)
			}
		})
	}
}
