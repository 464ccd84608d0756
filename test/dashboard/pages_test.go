//go:build hosts

package dashboard

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

func TestHostDashboardShowsTroubleAndRollouts(t *testing.T) {
	t.Parallel()
	// An inventory each second would spend the small allowance for addresses, which the page of strays needs too.
	limits := linodesim.LinodeLimits()
	limits.Addresses = limits.Other
	c := harness.Start(t, harness.Options{Servers: 3, Linode: linodesim.Options{Limits: limits}})
	b := open(startUI(t, c.AdminConfig))
	b.reads("Nothing is wrong", "Nothing is declared yet")
	b.look("empty")

	c.Must(c.Load.Set("55"))
	edge := fmt.Sprintf(`
apiVersion: skein.dev/v1
kind: MachinePool
metadata: {name: edge}
spec:
  replicas: 6
  failureDomains: [us-ord, us-iad]
  autoscale: {min: 6, max: 8, warmup: 1s, metrics: [{prometheus: {url: %[1]q, query: requests, perMachine: 10}}]}
  strategy:
    canary: 2
    rollingUpdate: {maxSurge: 2}
    analysis: {for: 10m, checks: [{name: requests, max: 100, prometheus: {url: %[1]q, query: "sum(rate(requests_total[1m]))"}}]}
  template:
    spec:
      providerSpec: {value: {type: g6-nanode-1, image: linode/debian12}}
`, c.LoadURL)
	healthy := c.WriteFile("healthy", "")
	c.Apply(edge+"---"+deployment("db", 1, "slots: {reservedIP: true}", "readiness: [{name: accepting, period: 1s, exec: [cat, "+healthy+"]}]"), "--wait")
	b.reads("pool/edge", "6/6", "1/1")
	c.Must(c.Load.Set("75"))
	b.reads("8/8")
	c.Apply(strings.Replace(edge, "g6-nanode-1", "g6-standard-1", 1), "--message", "More memory for the cache")
	c.Must(os.Remove(healthy))
	b.reads("Something needs attention", "accepting", "Analysing")
	b.look("overview")

	b.click("machinepool/edge")
	b.reads("Revision 2", "Earlier revision", "us-iad", "The checks have passed", "requests is 75", "Load: prometheus", "More memory for the cache", "+ g6-standard-1")
	b.look("fleet")
	b.visit("/deployment/db", "Slots", "accepting")
	b.click("db-0")
	b.reads("slot/db-0")

	db := c.Machines(v1.LabelDeployment + "=db")[0]
	// Unlike a keyboard, KeyEvent types the slash though the page has handled it.
	b.do(chromedp.KeyEvent("/"), chromedp.Evaluate[chromedp.Void](`document.activeElement.select()`), chromedp.KeyEvent(db.Status.Instance.PublicIPv4+" "+db.Name+"\r"))
	b.reads("Machines 1", "NotReady")
	b.click(db.Name)
	b.reads("exists in us-ord", "AgentConnected", db.Status.Instance.PublicIPv4, "not draining")
	b.look("machine")
	b.click("Logs")
	b.reads("No such file")
	b.visit("/machines?region=us-iad", "Machines 4")
	b.look("machines")
	b.visit("/events?fleet=machinepool/edge&q=scaled", "ScaledOut")
	b.visit("/audit", "pool/edge")
	b.visit("/strays", "agree")
	c.MustSkein("cluster", "transfer-leader", c.Followers()[0].Name) // Only the leader knows the budget.
	b.visit("/cluster", "3 of 3 healthy", "calls left")
	b.look("cluster")

	followers := c.Followers()
	c.StopServers(followers...)
	b.reads("no quorum")
	b.visit("/", "no quorum", "pool/edge")
	b.look("no-quorum")
	startUI(t, c.AdminConfig).shows("/", "no quorum", "pool/edge")
	b.offline.Store(true)
	b.stop()
	b.reads("no longer live")
}

func TestHostDashboardDoesEachAction(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.WriteFile("site/apply", "#!/bin/sh\n")
	c.WriteFile("site/check", "#!/bin/sh\n")
	web := func(version string) string {
		return "{apiVersion: skein.dev/v1, kind: ConfigBundle, metadata: {name: site}, spec: {engine: exec, path: site}}\n---" +
			deployment("web", 1, "strategy: {rollingUpdate: {maxUnavailable: 1}}", "config: {bundle: site, facts: {version: "+version+"}}")
	}
	c.Apply(web("one"), "--wait")
	c.Apply(web("two"), "--wait")
	b := open(startUI(t, c.AdminConfig))
	settled := func() { c.MustSkein("rollout", "status", "deployment/web") }

	b.click("machinedeployment/web")
	b.click("Scale")
	b.reads("Show the effect")
	b.do(chromedp.Evaluate[chromedp.Void](`document.getElementById("size").select()`), chromedp.KeyEvent("2\r"))
	b.reads("creates 1 machine", "$5", "$10", "--replicas 2")
	b.look("scale")
	b.confirm()
	b.reads("2 Ready")
	settled()
	b.act("Pause", "rollout pause machinedeployment/web")
	b.reads("Paused")
	b.act("Resume", "rollout resume machinedeployment/web")
	b.act("Return to revision 1", "rollout undo machinedeployment/web --to-revision 1", "− two", "+ one")
	settled()
	b.reads("On revision 3")
	b.act("Dry run", "dry-run machinedeployment/web")
	b.reads("2 machines: Clean")
	b.act("Converge", "converge machinedeployment/web")
	settled()
	b.act("Restart", "rollout restart machinedeployment/web", "creates 2 machines", "deletes 2 machines", "$10")
	settled()
	c.Must(c.LedgerIs(4, 2)())

	name := "machine/" + c.Machines("")[0].Name
	b.visit("/" + name)
	b.act("Protect", "protect "+name)
	b.act("Unprotect", "unprotect "+name)
	b.act("Standby", "standby "+name, "still billed")
	b.reads("drained")
	b.act("Activate", "activate "+name)
	settled()
	b.act("Reboot", "reboot "+name, "reboots 1 machine")
	b.reads("Rebooted")
	b.act("Replace", "replace "+name)
	b.reads(name+" is gone", "Deleted")
	b.click("machinedeployment/web")

	b.visit("/cluster")
	b.act("Freeze", "cluster freeze")
	b.reads("The cluster is frozen")
	b.act("Resume", "cluster resume")
	b.visit("/deployment/web")
	b.act("Upgrade agents", "agents upgrade machinedeployment/web")
	b.act("Reboot", "reboot machinedeployment/web", "reboots 2 machines")
	b.act("Delete", "delete machinedeployment/web", "deletes 2 machines", "$0")
	b.reads("Nothing is declared yet")
	if left := c.Machines(""); len(left) > 0 {
		t.Errorf("%d machines are left", len(left))
	}
}

func TestHostDashboardKeepsItsCookieFromOtherPorts(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Apply(deployment("web", 0, "", ""))
	b, other := open(startUI(t, c.AdminConfig)), neighbour(t)
	b.click("machinedeployment/web")
	b.do(chromedp.Reload())
	b.reads("This fleet has no machines")

	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`void (location.href = %q)`, other)))
	b.reads("the neighbour")
	b.do(chromedp.Navigate(other + "/machines"))
	b.reads("the neighbour")

	ctx, closeTab := chromedp.NewContext(b.ctx)
	defer closeTab()
	c.Must(chromedp.Do(ctx))
	tab := &browser{ui: b.ui, ctx: ctx}
	tab.visit("/deployment/web", "This fleet has no machines")
}
