//go:build hosts

package fleet

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/test/harness"
)

func TestHostPrometheusFindsMachinesAsTheManualSays(t *testing.T) {
	c := start(t, harness.Options{})
	m := c.settle(database(1, ""))[0]
	listen := func() net.Listener {
		l, err := net.Listen("tcp", m.Status.Instance.PublicIPv4+":0")
		c.Must(err)
		t.Cleanup(func() { l.Close() })
		return l
	}
	exporter, web := listen(), listen()
	web.Close()
	go func() { _ = http.Serve(exporter, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) }()

	viewer, err := client.LoadConfig(c.WriteFile("prometheus.config", c.MustSkein("user", "add", "prometheus", "--role", "viewer")))
	c.Must(err)
	c.WriteFile("skein.token", viewer.Token)
	c.WriteFile("skein-ca.pem", string(viewer.CA))
	manual, err := os.ReadFile("../../docs/discovery.md")
	c.Must(err)
	_, block, _ := strings.Cut(string(manual), "scrape_configs:")
	block, _, _ = strings.Cut(block, "```")
	block = strings.NewReplacer("https://203.0.113.10:7440", viewer.Server, "9100", fmt.Sprint(exporter.Addr().(*net.TCPAddr).Port)).Replace(block)
	if !strings.Contains(block, viewer.Server) {
		t.Fatalf("the manual's example names another server:\n%s", block)
	}
	config := c.WriteFile("prometheus.yaml", "global: {scrape_interval: 1s}\nscrape_configs:"+block)

	prometheus := exec.CommandContext(t.Context(), "prometheus", "--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", web.Addr().String())
	prometheus.Stderr = t.Output()
	c.Must(prometheus.Start())
	t.Cleanup(func() { _ = prometheus.Wait() })
	c.eventually(func() error {
		answer, err := http.Get("http://" + web.Addr().String() + "/api/v1/targets")
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		body, _ := io.ReadAll(answer.Body)
		return mentions(string(body), `"health":"up"`, `"instance":"`+m.Name, `"fleet":"db"`, `"__meta_skein_slot":"db-0"`)
	})
}
