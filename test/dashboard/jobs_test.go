package dashboard

import (
	"html"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/test/harness"
)

// applyShop deploys a program with a release command, a job that works and one that fails.
func applyShop(c *harness.Cluster) {
	c.Must(os.Chmod(c.WriteFile("shop/shop", `#!/bin/sh
echo "<b>$1</b> said $MODE"
case $1 in serve) exec sleep 600;; fail) exit 3;; esac
`), 0o755))
	c.Apply(deployment("shop", 1, "release: {command: [./shop, migrate]}", "app: {bundle: shop, command: [./shop, serve], env: {MODE: private}}")+`---
apiVersion: skein.dev/v1
kind: ConfigBundle
metadata: {name: shop}
spec: {engine: files, path: shop}
---
apiVersion: skein.dev/v1
kind: Job
metadata: {name: shop-invoices}
spec: {fleet: shop, command: [./shop, invoices, "<i>two words"], schedule: {cron: "0 3 29 2 *", timeZone: Europe/Berlin}}
---
apiVersion: skein.dev/v1
kind: Job
metadata: {name: broken}
spec: {fleet: shop, command: [./shop, fail]}
`, "--wait")
}

var runLink = regexp.MustCompile(`/(job|machinedeployment)/[^/"]+/runs/[^"]+`)

func TestApplicationsAndJobsAreShownAsEachRoleMaySeeThem(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	applyShop(c)
	c.Skein("job", "run", "broken", "--wait")
	viewerConfig := c.WriteFile("viewer", c.MustSkein("user", "add", "viewer", "--role", "viewer", "--scope", "shop*"))
	admin, viewer := startUI(t, c.AdminConfig), startUI(t, viewerConfig)

	const job, run = "/job/shop-invoices", "/job/shop-invoices/do/run"
	admin.shows(job, `./shop invoices "<i>two words"`, "0 3 29 2 * Europe/Berlin", "It has not run yet")
	admin.send(run, form(admin.shows(run, "Run job/shop-invoices now?", "skein job run job/shop-invoices")))
	output := html.UnescapeString(runLink.FindString(admin.shows(job, "exit status 0")))
	admin.shows(output, "<b>invoices</b> said private")
	fleet := admin.shows("/deployment/shop", "configbundle/shop", "on 1 machine", "./shop migrate, for at most 10m", "shop-invoices", "JobFailed")
	admin.shows(html.UnescapeString(runLink.FindString(fleet)), "<b>migrate</b> said private")
	logs := "/machine/" + c.Machines("")[0].Name + "/logs"
	admin.shows(logs, "<b>serve</b> said private")

	for _, path := range []string{"/jobs", job, "/deployment/shop"} {
		if page := viewer.shows(path, "shop-invoices", "Succeeded"); regexp.MustCompile(`/do/|/runs/|said private|<i>`).MatchString(page) {
			t.Errorf("%s gives a scoped viewer too much, or text became markup:\n%s", path, page)
		}
	}
	for _, path := range []string{output, run} {
		if status, _ := viewer.send(path, nil); status != http.StatusForbidden {
			t.Errorf("a viewer got %d for %s", status, path)
		}
	}
	if _, page := viewer.send(logs, nil); strings.Contains(page, "said private") {
		t.Errorf("a viewer reads the application's output:\n%s", page)
	}

	for line, want := range map[string]string{
		"status":                     `(?s)JobFailed.*Ready .* configbundle/shop.*broken +shop +on demand +\S+ +Failed`,
		"get machines -o wide":       `configbundle/shop +[0-9a-f]{12} `,
		"describe deployment/shop":   `(?s)Variables: +MODE\n.*on 1 machine.*Release command.*Succeeded.*Jobs.*shop-invoices`,
		"describe job/shop-invoices": `(?s)Next run: +\d+-02-29T02:00:00Z.*Runs.*Succeeded +0`,
	} {
		if out := c.MustSkein(strings.Fields(line)...); !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("skein %s does not match %s", line, want)
		}
	}
}
