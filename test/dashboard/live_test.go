//go:build hosts

package dashboard

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

func TestHostDashboardKeepsWhatTheReaderIsUsing(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	words := c.WriteFile("words", "")
	check := fmt.Sprintf(`readiness: [{name: quiet, period: 1s, exec: [sh, -c, "cat %[1]s; test ! -s %[1]s"]}, {name: other, exec: ["true"]}]`, words)
	c.Apply(deployment("web", 1, "", check)+"---"+deployment("shop", 1, "", ""), "--wait")
	name := c.Machines(v1.LabelDeployment + "=web")[0].Name
	b := open(startUI(t, c.AdminConfig))
	focus := func(path string) { b.run(`(window.held = document.querySelector('main a[href$=%q]')).focus()`, path) }
	stillFocused := func(path string) { b.holds(`document.activeElement == held && held.href.endsWith(%q)`, path) }

	b.reads("machinedeployment/web")
	focus("/machinedeployment/shop")
	c.Apply(deployment("blog", 0, "", ""))
	b.reads("machinedeployment/blog")
	stillFocused("/machinedeployment/shop")

	b.visit("/machines", "Machines 2")
	b.run(`document.getElementById("filter-fleet").value = "machinedeployment/shop"; document.querySelector("main [name=q]").value = "half typed"`)
	focus("/machine/" + name)
	c.Apply(deployment("blog", 1, "", ""), "--wait")
	b.reads("Machines 3")
	stillFocused("/machine/" + name)
	c.MustSkein("delete", "deployment/shop", "--yes", "--wait")
	b.reads("Machines 2")
	c.WriteFile("words", "out of order") // Trouble moves the row to the top.
	b.reads("NotReady")
	stillFocused("/machine/" + name)
	b.holds(`document.getElementById("filter-fleet").value == "machinedeployment/shop" && document.querySelector("main [name=q]").value == "half typed"`)

	b.visit("/deployment/blog", "Pause")
	focus("/do/pause")
	c.MustSkein("rollout", "pause", "deployment/blog")
	b.reads("Resume")
	b.holds(`!held.isConnected && document.activeElement == document.body`)

	b.visit("/machine/"+name, "fails", "out of order", "passes")
	b.look("checks")
	c.WriteFile("words", "")
	b.reads("CheckFailing ended")
	b.holds(`!document.getElementById("waits").innerText && /Warning: CheckFailing.*out of order/s.test(document.getElementById("timeline").innerText)`)
}

func TestHostDashboardFollowsALog(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.WriteFile("site/apply", "#!/bin/sh\ncat "+c.WriteFile("words", "first\n")+"\n")
	c.WriteFile("site/check", "#!/bin/sh\n")
	c.Apply("{apiVersion: skein.dev/v1, kind: ConfigBundle, metadata: {name: site}, spec: {engine: exec, path: site}}\n---"+deployment("web", 1, "", "config: {bundle: site}"), "--wait")
	name := "machine/" + c.Machines("")[0].Name
	b := open(startUI(t, c.AdminConfig))
	say := func(word string, lines int) {
		c.WriteFile("words", strings.Repeat(word+"\n", lines))
		c.MustSkein("converge", name, "--wait")
		b.reads(word)
	}
	const atEnd = `(scrollY > 0 && document.documentElement.scrollHeight - scrollY - innerHeight < 2)`
	b.visit("/"+name+"/logs", "first")
	say("second", 100)
	b.holds(atEnd)
	b.do(chromedp.Reload())
	b.holds(atEnd)

	b.run(`getSelection().selectAllChildren([...document.querySelectorAll("#log span")].find(line => line.innerText.includes("first"))); scrollTo(0, 0)`)
	say("third", 2000)
	if strings.Contains(c.MustSkein("logs", name), "first") {
		t.Fatal("the agent still has the selected line")
	}
	b.holds(`/^[^\n]* first\n?$/.test(getSelection().toString()) && scrollY == 0 && document.getElementById("log").innerText.search("first") < 200`)
}

func TestHostDashboardSaysWhenItIsNotLive(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Apply(deployment("web", 0, "", ""))
	b := open(startUI(t, c.WriteFile("ann", c.MustSkein("user", "add", "ann", "--role", "admin"))))
	const inSight = `(box => box.top == 0 && box.height > 0)(document.getElementById("banners").getBoundingClientRect())`
	const green = `getComputedStyle(document.querySelector(".verdict"), "::before").backgroundColor`
	b.do(chromedp.EmulateViewport(1280, 300))
	b.reads("Nothing is wrong", "machinedeployment/web")
	b.run(`window.green = %s; scrollTo(0, 1000)`, green)

	t.Cleanup(func() { _ = b.process.Signal(syscall.SIGCONT) })
	c.Must(b.process.Signal(syscall.SIGSTOP))
	b.reads("no longer live", "Nothing was wrong")
	b.holds(`scrollY > 0 && %s && %s != green && document.title.startsWith("Not live") && !document.body.innerText.includes("Nothing is wrong")`, inSight, green)
	b.look("suspended")
	c.Must(b.process.Signal(syscall.SIGCONT))
	b.holds(`!%s && %s == green && document.title.startsWith("Overview")`, inSight, green)

	// A page that is read only once learns of it too.
	b.visit("/audit", "This was read at")
	c.MustSkein("user", "revoke", "ann")
	b.reads("no longer accept your token")
	b.holds(inSight)
}

func TestHostDashboardOpensFromAnotherSite(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Apply(deployment("web", 0, "", ""))
	b := open(startUI(t, c.AdminConfig))
	chat := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<!doctype html><main><a href=%[1]q>Look</a><form method="post" action=%[1]q><button>Post</button></form></main>`, r.URL.Query().Get("to"))
	}))
	defer chat.Close()
	follow := func(label, link string, words ...string) {
		t.Helper()
		// To a browser, localhost is another site than 127.0.0.1.
		b.do(chromedp.Navigate(strings.Replace(chat.URL, "127.0.0.1", "localhost", 1) + "/?to=" + url.QueryEscape(link)))
		b.click(label)
		b.reads(words...)
	}
	b.offline.Store(true) // The page in between has no icon.
	follow("Look", b.base+"/deployment/web", "This fleet has no machines")
	link := b.link()
	follow("Look", link, "Nothing is wrong")
	follow("Post", b.base+"/deployment/web/do/delete", "did not come from the dashboard's own pages")

	other := startUI(t, c.AdminConfig)
	follow("Look", other.base+"/", "not signed in")
	follow("Look", other.link(), "Nothing is wrong")

	// The first dashboard's link was not spent on a browser that had no need of it.
	other.base = b.base
	other.shows(strings.TrimPrefix(link, b.base), "Nothing is wrong")
}

func TestHostDashboardKeepsEveryColumnInSight(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	name := strings.Repeat("warehouse", 4) + "west"
	c.Apply(deployment(name, 2, "slots: {reservedIP: true, volumes: [{name: data, sizeGB: 10}]}", ""), "--wait")
	c.MustSkein("scale", "deployment/"+name, "--replicas", "1", "--wait")
	machine := c.Machines("")[0].Name
	c.Linode.Inject(linodesim.Fault{Kind: linodesim.AccountLimit})
	c.Apply(deployment(name[1:], 1, "", ""))
	b := open(startUI(t, c.AdminConfig))
	b.reads("AccountLimit", "What to do Ask Linode support")
	for page, path := range map[string]string{"overview": "/", "machines": "/machines", "events": "/events", "audit": "/audit", "fleet": "/deployment/" + name, "machine": "/machine/" + machine} {
		b.visit(path, name)
		b.look("long-" + page)
	}
}

func TestHostDashboardActsOnceForADoubleClick(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Apply(deployment("web", 1, "", ""), "--wait")
	b := open(startUI(t, c.AdminConfig))
	b.visit("/deployment/web/do/restart", "This creates 1 machine")
	// The first click has been carried out when the second is sent.
	b.run(`const button = document.getElementById("confirm");
		fetch(location.href, {method: "POST", body: new URLSearchParams(new FormData(button.form))}).then(() => button.click())`)
	b.holds(`document.querySelector(".banner.done") != null`)
	c.MustSkein("rollout", "status", "deployment/web")
	c.Must(c.LedgerIs(2, 1)())

	b.visit("/deployment/web/do/scale?n=0", "This deletes 1 machine")
	c.MustSkein("protect", "machine/"+c.Machines("")[0].Name)
	b.offline.Store(true) // The console reports the 409.
	b.click("Scale to 0")
	b.reads("nothing was done", "Protected")
	b.look("changed")
	b.visit("/deployment/web/do/delete", "cannot be done")
	b.holds(`document.getElementById("confirm") == null`)
	b.look("refused")
}
