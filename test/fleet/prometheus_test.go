package fleet

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/skein-fleet/skein/test/harness"
	"github.com/skein-fleet/skein/test/internal/fixture"
)

const (
	tenantPassword = "private pass#word"
	tenantAuth     = `auth: {username: "42", password: {secret: {name: login, key: password}}, headersFrom: {X-Scope-OrgID: {secret: {name: tenant, key: id}}}}`
)

// hosted starts a Prometheus that answers only one tenant, and stores the Secrets of tenantAuth as Windows saves them.
// Answer sets its value, and the fields that come before it.
func (c cluster) hosted() (url string, answer func(fields, value string)) {
	var body atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		tenant := user == "42" && password == tenantPassword && r.Header.Get("X-Scope-OrgID") == "private-shop"
		if !tenant && r.Header.Get("Authorization") != "Bearer private-token" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, body.Load().(string), r.FormValue("time"))
	}))
	c.t.Cleanup(server.Close)
	c.skein("create secret login --from-file password=" + c.WriteFile("password", fixture.Saved(tenantPassword + "\n")["PowerShell"]) +
		" --from-file token=" + c.WriteFile("token", fixture.Saved("private-token\n")["Notepad"]))
	c.skein("create secret tenant --from-file id=" + c.WriteFile("id", fixture.Saved("private-shop\n")["Notepad"]))
	return server.URL, func(fields, value string) {
		body.Store(`{"status":"success",` + fields + `"data":{"resultType":"scalar","result":[%s,"` + value + `"]}}`)
	}
}

func TestAPartialAnswerShrinksNoFleetAndCredentialsStaySecret(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	url, answer := c.hosted()
	answer(`"isPartial":false,`, "20")
	manifest := autoscaled("max: 3", `{prometheus: {url: "`+url+`", query: jobs, perMachine: 10, `+tenantAuth+`}}`)
	for _, bad := range [][3]string{
		{"key: id", "key: absent", "headersFrom[X-Scope-OrgID].secret"},
		{"name: login", "name: absent", "auth.password.secret"},
		{"X-Scope-OrgID", `"X-A: b\r\nX-B"`, "a header's name"},
		{"X-Scope-OrgID", "authorization", "keep only one"},
		{"X-Scope-OrgID", "Host", "sets this header itself"},
		{`"42"`, `"42:a"`, "without a colon"},
		{"auth:", "secret: {name: login, key: token}, auth:", "not both"},
	} {
		c.expect(c.TryApply(strings.Replace(manifest, bad[0], bad[1], 1)), 1, bad[2])
	}
	team := c.WriteFile("team", c.MustSkein("user", "add", "team", "--role", "operator", "--scope", "web,login"))
	c.expect(c.Run(harness.Invocation{Args: []string{"apply", "-f", "-"}, Stdin: manifest, Env: []string{"SKEIN_CONFIG=" + team}}), 1, "headersFrom[X-Scope-OrgID].secret")

	c.Apply(manifest)
	c.shows("status", "2/2")
	c.refused("delete secret/login", "web")
	c.refused("delete secret/tenant", "web")

	answer(`"isPartial":true,`, "1")
	c.says("deployment/web", "MetricMissing", "the result is partial")
	c.rests(2, 0, 1500*time.Millisecond)

	c.skein("create secret tenant --overwrite --from-file id=" + c.WriteFile("id", "private-shop\r\nX-Admin: 1\r\n"))
	c.says("deployment/web", "key id of secret/tenant has several lines")
	log, err := os.ReadFile(c.Leader().Log)
	c.Must(err)
	c.Must(equal("a secret is shown", strings.Contains(string(log)+c.skein("events")+c.skein("audit")+c.skein("get deployment/web -o yaml"), "private"), false))

	answer("", "1")
	c.Apply(strings.Replace(manifest, tenantAuth, "secret: {name: login, key: token}", 1))
	c.eventually(c.LedgerIs(2, 1))
}

func TestANoteFromPrometheusFailsNoCanary(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	url, answer := c.hosted()
	answer(`"warnings":["PromQL info: metric might not be a counter"],`, "0")
	manifest := strings.Replace(c.shop(owner{Replicas: 2, Spec: judged(url, "errors", "1s")}), "query:", tenantAuth+", query:", 1)
	c.Apply(manifest, "--set", setVersion+"first", "--wait")
	c.Apply(manifest, "--set", setVersion+"second")
	c.awaitEvent("AnalysisPassed", "errors is 0")
}
