//go:build hosts

package fleet

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/skein-fleet/skein/test/harness"
)

func TestHostPrometheusScalesAFleet(t *testing.T) {
	c := start(t, harness.Options{})
	var waiting atomic.Int64
	waiting.Store(12)
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if n := waiting.Load(); n >= 0 {
			fmt.Fprintf(w, "jobs_waiting{queue=\"a\"} %d\njobs_waiting{queue=\"b\"} %[1]d\n", n)
		} else {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(target.Close)
	url := c.prometheusOf(target)
	ask := func(query string) {
		c.Apply(autoscaled("max: 5", fmt.Sprintf(`{prometheus: {url: %q, query: %q, perMachine: 10}}`, url, query)))
	}

	ask("jobs_waiting")
	c.says("deployment/web", "several series")
	ask("sum(")
	c.says("deployment/web", "refused the query")
	ask("sum(jobs_waiting)")
	c.shows("status", "3/3", "prometheus is 24")

	waiting.Store(-1)
	c.says("deployment/web", "MetricMissing", "result is empty")
	c.rests(3, 0, 4*time.Second)
	waiting.Store(2)
	c.eventually(c.LedgerIs(3, 2))
	c.expectEveryDeleteDrained()
}

// prometheusOf starts a Prometheus that scrapes a target each second, and returns its URL.
func (c cluster) prometheusOf(target *httptest.Server) string {
	t := c.t
	web, err := net.Listen("tcp", "127.0.0.1:0")
	c.Must(err)
	web.Close()
	config := c.WriteFile("prometheus.yaml", fmt.Sprintf("global: {scrape_interval: 1s}\nscrape_configs: [{job_name: jobs, static_configs: [{targets: [%q]}]}]", target.Listener.Addr()))
	prometheus := exec.CommandContext(t.Context(), "prometheus", "--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", web.Addr().String())
	c.Must(prometheus.Start())
	t.Cleanup(func() { _ = prometheus.Wait() })
	return "http://" + web.Addr().String()
}
