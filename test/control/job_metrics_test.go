package control

import (
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/internal/testregistry"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/test/harness"
)

func TestMetricsShowTheJobsAndApplicationsInAScope(t *testing.T) {
	c := start(t, harness.Options{})
	r := testregistry.Start(t, httptest.NewServer)
	digest := r.Push("shop:1", runtime.GOARCH)
	c.Apply(shop(r.Host+"/shop:1", password) + `---
apiVersion: skein.dev/v1
kind: Job
metadata: {name: shop-invoices}
spec: {fleet: shop, command: [invoices], schedule: {cron: "0 3 29 2 *"}}
`)
	scrape := func(name, scope string) func() answer {
		who := c.user(c.addUser(name, v1.RoleViewer, "--scope", scope), c.address(200))
		return func() answer { return who.send(c.Servers()[0].APIAddress(), "GET /metrics", "") }
	}
	ours, theirs := scrape("ours", "shop*"), scrape("theirs", "blog*")
	const labels = `{fleet="machinedeployment/shop",job_name="shop-invoices"} `
	c.eventually(func() error {
		return ours().is(200, "skein_job_running"+labels+"0", "skein_job_trouble"+labels+"0", "skein_job_next_timestamp_seconds"+labels, `digest="`+digest)
	})
	other := theirs()
	c.Must(other.is(200))
	c.Must(equal("another team's series", strings.Contains(other.body, "shop"), false))
}
