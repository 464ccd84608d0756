package dashboard

import (
	"bufio"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// ui is a running `skein ui`.
type ui struct {
	t testing.TB
	// base is what every address starts with.
	base    string
	links   *bufio.Scanner
	http    *http.Client
	process *os.Process
	stop    func()
}

// startUI starts the command and signs in over HTTP, which leaves the next link for a browser.
func startUI(t testing.TB, config string) *ui {
	cmd := exec.Command(filepath.Join(harness.BinDir(t), "skein"), "ui", "--no-browser", "--config", config)
	cmd.Env = append(os.Environ(), "XDG_CACHE_HOME="+t.TempDir())
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	jar, _ := cookiejar.New(nil)
	u := &ui{t: t, process: cmd.Process, links: bufio.NewScanner(out), http: &http.Client{Jar: jar}, stop: func() { _ = cmd.Process.Signal(os.Interrupt); _ = cmd.Wait() }}
	t.Cleanup(u.stop)
	base, query, _ := strings.Cut(u.link(), "/?")
	u.base = base
	u.shows("/?"+query, "Skein")
	return u
}

func (u *ui) link() string {
	if !u.links.Scan() {
		u.t.Fatal("skein ui printed no link")
	}
	return u.links.Text()
}

// send gets a page or, with a form, posts it as the page would.
func (u *ui) send(path string, form url.Values) (int, string) {
	req, _ := http.NewRequest(http.MethodGet, u.base+path, nil)
	if form != nil {
		req, _ = http.NewRequest(http.MethodPost, u.base+path, strings.NewReader(form.Encode()))
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		req.Header.Set("Origin", "http://"+req.Host)
	}
	resp, err := u.http.Do(req)
	if err != nil {
		u.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body)
}

var tags = regexp.MustCompile(`<[^>]*>`)

func (u *ui) shows(path string, words ...string) (body string) {
	u.t.Helper()
	harness.Eventually(u.t, func() error {
		_, body = u.send(path, nil)
		text := html.UnescapeString(tags.ReplaceAllString(body, ""))
		for _, word := range words {
			if !strings.Contains(text, word) {
				return fmt.Errorf("%s lacks %q:\n%s", path, word, text)
			}
		}
		return nil
	})
	return body
}

func deployment(name string, replicas int, spec, template string) string {
	return fmt.Sprintf(`
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: %s}
spec:
  replicas: %d
  %s
  template:
    spec:
      providerSpec: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}}
      %s
`, name, replicas, spec, template)
}

func TestTheDashboardHasItsUsersRightsAndNoMore(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Apply(deployment("shop-web", 1, "", "")+"---"+deployment("blog", 0, "", ""), "--wait", "--message", "<b>bold</b>")
	user := func(name string, flags ...string) *ui {
		return startUI(t, c.WriteFile(name, c.MustSkein(append([]string{"user", "add", name}, flags...)...)))
	}
	viewer, team := user("viewer", "--role", "viewer"), user("team", "--role", "operator", "--scope", "shop-*")

	if page := viewer.shows("/deployment/shop-web", "Revision 1", "<b>bold</b>"); strings.Contains(page, "/do/") || strings.Contains(page, "<b>") {
		t.Errorf("a viewer's page has an action, or a message became markup:\n%s", page)
	}
	if status, _ := viewer.send("/deployment/shop-web/do/delete", url.Values{"once": {"1"}, "effect": {"1"}}); status != http.StatusForbidden {
		t.Errorf("a viewer's delete got %d", status)
	}
	config, err := client.LoadConfig(filepath.Join(c.WorkDir, "team"))
	c.Must(err)
	for _, path := range []string{"/", "/machines", "/events", "/cluster", "/strays"} {
		if page := team.shows(path, "team · operator · shop-*"); strings.Contains(page, "blog") || strings.Contains(page, config.Token) {
			t.Errorf("%s shows another team's fleet, or the token:\n%s", path, page)
		}
	}
	team.shows("/deployment/blog", "outside your scope")

	const scale = "/deployment/shop-web/do/scale"
	values := form(team.shows(scale+"?n=0", "deletes 1 machine", "$5", "$0", "skein scale machinedeployment/shop-web --replicas 0"))
	for _, n := range []string{"", "-1", "1.5", "99999999999"} {
		if status, _ := team.send(scale, url.Values{"once": {"n" + n}, "effect": values["effect"], "n": {n}}); status != http.StatusBadRequest {
			t.Errorf("a scale to %q got %d", n, status)
		}
	}
	c.Must(c.LedgerIs(1, 0)())

	c.MustSkein("user", "revoke", "team")
	if page := team.shows("/deployment/shop-web", "Your access has ended"); strings.Contains(page, "No server answers") {
		t.Errorf("a revoked user is told that no server answers:\n%s", page)
	}
}

func TestPoolsSetsAndAnAbsentServer(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	pool := strings.NewReplacer("MachineDeployment", "MachinePool", "region: us-ord, ", "").Replace(deployment("edge", 0, "failureDomains: [us-ord, us-iad]", ""))
	c.Apply(pool+"---"+strings.Replace(deployment("jobs", 1, "", ""), "MachineDeployment", "MachineSet", 1), "--wait")
	u := startUI(t, c.AdminConfig)
	u.shows("/pool/edge", "This fleet has no machines")
	u.shows("/pool/edge/do/scale?n=4", "creates 4 machines", "$20")
	u.shows("/deployment/edge-us-ord", "machinepool/edge Ready")
	u.shows("/set/jobs", "Revision 1", "1 Ready")
	u.shows("/set/jobs/do/scale", "No machine is created")

	c.StopServers(c.Leader())
	u.shows("/", "No server answers", "at the last update", "machineset/jobs")
	startUI(t, c.AdminConfig).shows("/", "The cluster cannot be read", "connection refused")
}

// neighbour is another web server on 127.0.0.1. It fails the test if it is sent a cookie, or told of a dashboard's address.
func neighbour(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cookie") != "" || r.Referer() != "" && !strings.Contains(r.Referer(), r.Host) {
			t.Errorf("another port was sent %v", r.Header)
		}
		fmt.Fprint(w, "the neighbour")
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestNoOtherPortGetsTheCookieAndEveryLinkWorks(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Apply(deployment("web", 1, "slots: {}", ""), "--wait")
	u := startUI(t, c.AdminConfig)
	other := &ui{t: t, base: neighbour(t), http: u.http}
	other.shows("/", "the neighbour")
	other.shows("/machines", "the neighbour")

	u.shows("/", "deployment/web")
	home, err := url.Parse(u.base)
	c.Must(err)
	addresses := regexp.MustCompile(`(?:href|src|action)="(/[^"]*)"`)
	seen := map[string]bool{"/": true}
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		status, page := u.send(queue[0], nil)
		if status == http.StatusUnauthorized {
			t.Errorf("%s is refused", queue[0])
		}
		for _, match := range addresses.FindAllStringSubmatch(page, -1) {
			if path, inside := strings.CutPrefix(html.UnescapeString(match[1]), home.Path); !inside {
				t.Errorf("%s links to %s, where the cookie is not sent", queue[0], match[1])
			} else if !seen[path] {
				seen[path], queue = true, append(queue, path)
			}
		}
	}
	if !seen["/slot/web-0"] || !seen["/machinedeployment/web/do/scale"] {
		t.Errorf("the links reach only %v", seen)
	}
}
