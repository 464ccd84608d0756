//go:build hosts

package fleet

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/test/harness"
)

func TestHostPrometheusJudgesACanary(t *testing.T) {
	c := start(t, harness.Options{})
	// Each machine's errors follow its own version, so only a query that picks out the canary sees them.
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		list, _ := client.For[*v1.Machine](c.Client).List(r.Context(), client.Selector{})
		for _, m := range list.Items {
			if rate, ok := map[string]string{"first": "0.125", "good": "0.125", "bad": "0.375"}[m.Spec.Config.Facts["version"]]; ok {
				fmt.Fprintf(w, "errors{machine=%q,address=\"%s:80\"} %s\n", m.Name, m.Status.Instance.PublicIPv4, rate)
			}
		}
	}))
	t.Cleanup(target.Close)
	url := c.prometheusOf(target)
	const query = `max(errors{machine=~"{{canary}}", address=~'{{canaryAddresses}}:80'}) - avg(errors{machine=~"{{others}}"})`
	manifest := c.shop(owner{Replicas: 3, Spec: judged(url, query, "3s")})
	c.Apply(manifest, "--set", setVersion+"first", "--wait")
	c.Apply(manifest, "--set", setVersion+"good", "--wait")
	c.awaitEvent("AnalysisPassed", "errors is 0")

	c.expect(c.TryApply(strings.Replace(manifest, "debian12", "debian13", 1), "--set", setVersion+"bad", "--wait"), 1, "is 0.25, above its max of 0.01")
	c.skein("wait deployment/web --for condition=Ready --timeout 1m")
	c.Apply(manifest, "--set", setVersion+"mute", "--set", "spec.strategy.analysis.for=10s", "--until", "canary")
	c.says("deployment/web", "AnalysisNoData", "result is empty")
}
