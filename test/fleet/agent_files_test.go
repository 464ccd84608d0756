package fleet

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/skein-fleet/skein/test/harness"
)

func TestAMachineKeepsNoSecretOrKeyThatWasTakenFromIt(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	const (
		ann    = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKlRWLtmEGC0bxsTk2bSDKJ7pHQcLCwm3rMoC0QxXk1V ann"
		bob    = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKlRWLtmEGC0bxsTk2bSDKJ7pHQcLCwm3rMoC0QxXk2W bob"
		byHand = "ssh-rsa AAAAB3 by hand"
		kept   = "{name: app, key: key, path: kept, onChange: Rewrite}"
	)
	web := func(key, secrets string) owner {
		o := configured(2, "strategy: {soak: 0s, rollingUpdate: {maxUnavailable: 1}}", "secrets: ["+secrets+"]")
		o.Value = "authorizedKeys: [" + key + "]"
		return o
	}
	c.Apply(c.site("one") + appSecret)
	machines := c.settle(web(ann, kept+", {name: app, key: key, path: leaves}"))
	m := machines[0]
	c.Must(equal("the keys", c.read(m, "authorized_keys"), ann))
	c.Must(os.WriteFile(c.path(m, "authorized_keys"), []byte(ann+"\n"+byHand+"\n"), 0o600))

	c.settle(web(bob, kept))
	c.eventually(func() error { return equal("the keys", c.read(m, "authorized_keys"), byHand+"\n"+bob) })
	c.Must(equal("the Secret that left is there", c.has(m, "leaves"), false))

	c.Must(errors.Join(os.Remove(c.path(m, "kept")), os.Mkdir(c.path(m, "kept"), 0o700)))
	c.Apply(strings.Replace(appSecret, "open-sesame", "another-value", 1))
	c.says(ref(m), "write the Secret at kept")
	c.Must(os.Remove(c.path(m, "kept")))
	c.eventually(func() error { return equal("the value", c.read(m, "kept"), "another-value") })

	// One is drained by its delete, and the other long before.
	c.skein("standby " + ref(machines[1]))
	c.awaitEvent("Drained", "acknowledged")
	c.Must(equal("a machine in standby has its Secret", c.has(machines[1], "kept"), true))
	paths := []string{c.path(m, "kept"), c.path(machines[1], "kept")}
	c.skein("delete deployment/web --wait")
	for i, path := range paths {
		_, secret := os.Stat(path)
		_, drained := os.Stat(filepath.Join(filepath.Dir(path), "drained"))
		if secret == nil || drained != nil {
			t.Errorf("on the disk of deleted machine %d, the Secret: %v; the drain's mark: %v", i, secret, drained)
		}
	}
	c.ledger(2, 2)
}

func TestACheckTakesAHeaderFromASecretAndItsFailureShowsNoValue(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	web := owner{Replicas: 1, Spec: "strategy: {soak: 0s}"}
	m := c.settle(web)[0]
	var down atomic.Bool
	port := c.serve(c.instance(m).PublicIPv4, (*httptest.Server).Start, func(w http.ResponseWriter, r *http.Request) {
		if down.Load() || r.Header.Get("X-Pin") != "open-sesame" {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	check := fmt.Sprintf(`readiness: [{name: page, period: 300ms, timeout: 1m, failureThreshold: 1,
  http: {port: %d, headers: {X-Plain: hunter2}, headersFrom: {X-Pin: {secret: {name: app, key: key}}}}}]`, port)
	c.Apply(edit(web, readiness, check)+appSecret, "--wait")
	down.Store(true)
	c.says(ref(m), "status 403", "-H 'X-Pin: …' -H 'X-Plain: …'")
}

func TestASoakSeesACheckWithALongPeriodFalter(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	web := owner{Replicas: 1}
	m := c.settle(web)[0]
	const once = `readiness: [{name: rare, period: 1h, timeout: 1m, failureThreshold: 1000, exec: [sh, -c, "test -e mended || mkdir tried"]}]`
	c.Apply(edit(web, readiness, once))
	c.shows("status", "its check rare passes again")
	c.put("mended", m)
	c.skein("rollout status deployment/web")
}
