package fleet

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/skein-fleet/skein/test/harness"
)

// serve runs a site on an address until the test ends, and returns its port.
func (c cluster) serve(address string, begin func(*httptest.Server), site http.HandlerFunc) int {
	listener, err := net.Listen("tcp", address+":0")
	c.Must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: site}}
	begin(server)
	c.t.Cleanup(server.Close)
	return listener.Addr().(*net.TCPAddr).Port
}

func TestAnHTTPCheckJudgesWhereItsRedirectsEnd(t *testing.T) {
	c := start(t, harness.Options{})
	web := owner{Replicas: 1}
	m := c.settle(web)[0]
	own, neighbour := c.instance(m).PublicIPv4, c.Servers()[0].Host
	var down atomic.Bool
	var strayed atomic.Int32
	site := func(w http.ResponseWriter, r *http.Request) {
		switch to := r.URL.Query().Get("to"); {
		case to != "":
			http.Redirect(w, r, to, http.StatusFound)
		case r.URL.Path == "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case r.URL.Path == "/login":
			w.WriteHeader(http.StatusUnauthorized)
		case r.Host != "shop.example" || r.Header.Get("X-Token") != "hunter2":
			w.WriteHeader(http.StatusBadRequest)
		case down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
	plain, secure := c.serve(own, (*httptest.Server).Start, site), c.serve(own, (*httptest.Server).StartTLS, site)
	elsewhere := c.serve(neighbour, (*httptest.Server).Start, func(w http.ResponseWriter, _ *http.Request) {
		strayed.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	const headers = "headers: {Host: shop.example, X-Token: hunter2}"
	var checks []string
	for _, check := range [][2]string{
		{"moved", fmt.Sprintf("port: %d, path: '/?to=/page', %s", plain, headers)},
		{"secure", fmt.Sprintf("port: %d, https: true, %s", secure, headers)},
		{"to-https", fmt.Sprintf("port: %d, path: '/?to=https://%s:%d/login'", plain, own, secure)},
		{"to-another-host", fmt.Sprintf("port: %d, path: '/?to=http://%s:%d/'", plain, neighbour, elsewhere)},
		{"to-login", fmt.Sprintf("port: %d, path: '/?to=/login'", plain)},
		{"loop", fmt.Sprintf("port: %d, path: /loop", plain)},
	} {
		checks = append(checks, fmt.Sprintf("{name: %s, period: 300ms, timeout: 1m, failureThreshold: 1, http: {%s}}", check[0], check[1]))
	}
	c.Apply(edit(web, readiness, "readiness: ["+strings.Join(checks, ", ")+"]"), "--wait")

	down.Store(true)
	c.says(ref(m), "check moved", "redirected to http://shop.example/page: status 503",
		fmt.Sprintf("curl -gi -H 'Host: shop.example' -A skein-agent -H 'X-Token: …' 'http://%s:%d/?to=/page'", own, plain))
	c.Must(equal("a token is in an Event or a log", strings.Contains(c.skein("events")+c.skein("logs "+ref(m)), "hunter2"), false))
	c.Must(equal("requests off the machine", strayed.Load(), 0))
	down.Store(false)
	c.says("deployment/web", "1/1 ready")
}
