//go:build hosts

package dashboard

import (
	"testing"

	"github.com/skein-fleet/skein/test/harness"
)

func TestHostDashboardRunsAJobAndShowsItsOutput(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	applyShop(c)
	c.Skein("job", "run", "broken", "--wait")
	b := open(startUI(t, c.AdminConfig))
	b.visit("/job/shop-invoices", "It has not run yet")
	b.act("Run now", "job run job/shop-invoices")
	b.reads("exit status 0")
	b.look("job")
	b.click("20") // A run's id starts with its year.
	b.reads("<b>invoices</b> said private")
	b.look("output")
	b.visit("/jobs", "Failed", "Succeeded")
	b.look("jobs")
	b.visit("/deployment/shop", "Release command")
	b.look("application")
	b.visit("/machine/"+c.Machines("")[0].Name, "configbundle/shop")
	b.look("application-machine")
	b.click("Logs")
	b.reads("<b>serve</b> said private")
	b.look("application-output")
}
