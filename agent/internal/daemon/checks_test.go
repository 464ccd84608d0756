package daemon

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

func TestACheckSendsAHeaderFromASecretAndShowsNoValue(t *testing.T) {
	r := newRig(t)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("X-Pin") != "4711" {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer site.Close()
	source := host.HeaderSecret{Name: "app", Key: "pin"}
	check := host.Check{Name: "page", Period: quick, FailureThreshold: 1, HTTP: &host.HTTPCheck{
		Port: site.Listener.Addr().(*net.TCPAddr).Port, HeadersFrom: host.HeaderSources{"X-Pin": {Secret: source}},
		Headers: host.Headers{"Host": "shop.example", "X-Plain": "4712", "User-Agent": "4713"},
	}}
	r.Order(func(o *orders) { o.Readiness = []host.Check{check} })
	r.run()
	fails := func(why string) {
		t.Helper()
		said := r.AwaitReport(why, func(got report) bool { return strings.Contains(got.NotReady, why) }).NotReady
		wantText(t, said, "-H 'Host: shop.example' -H 'User-Agent: …' -H 'X-Pin: …' -H 'X-Plain: …'")
	}
	give := func(value string) {
		r.Order(func(o *orders) {
			o.Secrets = []agentproto.SecretFile{{Path: source.Path(), Data: []byte(value), Roll: true}}
		})
	}
	fails("has not reached this machine")
	give("4711\nX-Other: 1")
	fails("several lines")
	give("4711\r\n")
	r.awaitReady()

	// The checks before stay in force until the apply has ended, and so does their header.
	code := r.code("", "touch begun; "+until("go"))
	r.Order(func(o *orders) {
		o.Readiness, o.Secrets, o.Revision, o.Config = nil, nil, "r2", &agentproto.Config{ID: "c", Code: code}
	})
	r.Await("the apply", func(shared) bool { _, err := os.Stat(r.path("begun")); return err == nil })
	r.wantFile(source.Path(), "4711\r\n")
	r.touch("go")
	r.awaitApply("c", host.OutcomeClean)
	r.wantNo(source.Path())
}

func TestAFreshCheckIsWatchedCloselyAndSaysWhenItFalters(t *testing.T) {
	r := newRig(t)
	// Its first try passes, and breaks those that follow.
	script := shell("echo >>tries; test ! -e broken && if [ ! -e once ]; then touch once broken; fi")
	r.Order(func(o *orders) {
		o.Readiness = []host.Check{{Name: "slow", Exec: script, Period: host.Duration(time.Hour), FailureThreshold: 1000}}
	})
	r.run()
	r.AwaitReport("it to falter", func(got report) bool { return got.Ready && got.Faltering == "slow" })

	reports := len(r.Get().Reports)
	r.AwaitBeats(10)
	if more := len(r.Get().Reports) - reports; more > 0 {
		t.Errorf("%d reports came while nothing changed", more)
	}
	must(t, os.Remove(r.path("broken")))
	r.AwaitReport("it to pass", func(got report) bool { return got.Ready && got.Faltering == "" })
	tries := r.read("tries")
	r.AwaitBeats(3)
	r.wantFile("tries", tries)
}
