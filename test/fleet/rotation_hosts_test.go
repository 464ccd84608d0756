//go:build hosts

package fleet

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/test/harness"
)

func TestHostKubectlAndPrometheusCrossARotationOfTheCA(t *testing.T) {
	c := start(t, harness.Options{})
	s := c.Servers()[0]
	web, err := net.Listen("tcp", s.Host+":0")
	c.Must(err)
	web.Close()
	viewer, err := client.LoadConfig(c.WriteFile("prometheus.config", c.MustSkein("user", "add", "prometheus", "--role", "viewer")))
	c.Must(err)
	c.WriteFile("skein.token", viewer.Token)
	c.WriteFile("skein-ca.pem", string(viewer.CA))
	config := c.WriteFile("prometheus.yaml", fmt.Sprintf(`{global: {scrape_interval: 1s}, scrape_configs: [{job_name: skein, scheme: https, static_configs: [{targets: [%q]}],
  authorization: {credentials_file: skein.token}, tls_config: {ca_file: skein-ca.pem, server_name: skein-controld}}]}`, s.APIAddress()))
	prometheus := exec.CommandContext(t.Context(), "prometheus", "--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", web.Addr().String())
	c.Must(prometheus.Start())
	t.Cleanup(func() { _ = prometheus.Wait() })
	holds := func(query string) {
		t.Helper()
		c.eventually(func() error {
			answer, err := http.Get("http://" + web.Addr().String() + "/api/v1/query?query=" + url.QueryEscape(query))
			if err != nil {
				return err
			}
			defer answer.Body.Close()
			body, err := io.ReadAll(answer.Body)
			return errors.Join(err, mentions(string(body), `"value"`))
		})
	}
	shell := func(command string) {
		t.Helper()
		cmd := exec.CommandContext(c.Context(), "sh", "-ec", command+"\nkubectl --cache-dir cache get machines")
		cmd.Dir, cmd.Env = c.WorkDir, append(os.Environ(), "SKEIN_CONFIG="+c.AdminConfig, "KUBECONFIG="+c.AdminConfig, "PATH="+harness.BinDir(t)+":"+os.Getenv("PATH"))
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", command, err, out)
		}
	}

	holds("up == 1")
	for i, line := range strings.Split(strings.TrimSpace(harness.CodeBlocks(t, "sh", "docs/rotation.md")["Configs, kubectl and Prometheus"][0]), "\n") {
		if shell(line); i == 0 {
			holds("skein_rotation_age_seconds")
		}
	}
	holds("absent(skein_rotation_age_seconds) and on () min_over_time(up[10m]) == 1")
	// A restart makes Prometheus shake hands again.
	c.StopServers(s)
	holds("up == 0")
	c.StartServers(s)
	holds("up == 1")
}
