package control

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/test/harness"
)

func TestRequestsPastALimitAreRefusedAndWriteNothing(t *testing.T) {
	c := start(t, harness.Options{})
	who, address := c.admin(), c.Servers()[0].APIAddress()
	secretWith := func(extra string) string {
		return `{"apiVersion":"skein.dev/v1","kind":"Secret","metadata":{"name":"big"},` + extra + `}`
	}
	items := func(list ...string) string { return `{"items":[` + strings.Join(list, ",") + `]}` }
	fine := secretWith(`"stringData":{"a":"b"}`)
	large := secretWith(`"stringData":{"a":"` + strings.Repeat("x", v1.MaxObjectBytes) + `"}`)
	deep := secretWith(`"stringData":` + strings.Repeat("[", 200) + strings.Repeat("]", 200))
	for _, bad := range []struct {
		body string
		code int
		want string
	}{
		{items(fine, large), http.StatusUnprocessableEntity, "over the limit of 1 MiB"},
		{items(fine, deep), http.StatusUnprocessableEntity, "nested more than 100 deep"},
		{items(strings.Repeat("{},", v1.MaxApplyObjects) + fine), http.StatusRequestEntityTooLarge, "at most 5000 objects"},
	} {
		c.Must(who.send(address, "POST "+ops+"/apply", bad.body).is(bad.code, bad.want))
	}
	// These are refused on their headers, with no body sent.
	for request, size := range map[string]int{
		"POST " + objects + "/secrets":                              v1.MaxObjectBytes + 1,
		"POST " + ops + "/apply":                                    v1.MaxApplyBytes + 1,
		"PUT " + ops + "/bundles/sha256:" + strings.Repeat("0", 64): 256<<20 + 1,
	} {
		c.Must(equal(request, who.begin(address, request, fmt.Sprint("Content-Length: ", size)).status(), http.StatusRequestEntityTooLarge))
	}
	endless := who.begin(address, "POST "+objects+"/secrets", "Transfer-Encoding: chunked")
	go func() {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(endless, "1000\r\n"+strings.Repeat("x", 0x1000)+"\r\n")
		}
	}()
	c.Must(equal("an endless body", endless.status(), http.StatusRequestEntityTooLarge))
	c.skein("get secrets", "No secrets found")
}

func TestEachCallerHasARateOfItsOwn(t *testing.T) {
	c := start(t, harness.Options{})
	s, agent := c.Servers()[0], c.AgentOf(c.settle(1)[0])
	throttled := func(who *caller, address, request, body string) {
		t.Helper()
		for range 50_000 {
			if who.send(address, request, body).code == http.StatusTooManyRequests {
				return
			}
		}
		t.Fatalf("%s was never throttled", request)
	}
	throttled(c.stranger(c.address(201)), s.APIAddress(), "GET /version", "")
	throttled(c.stranger(c.address(201)), agentPort(s), "POST "+agentproto.PathEnrol, `{"uid":"guess","secret":"guess"}`)
	throttled(c.agent(agent), agentPort(s), "POST "+agentproto.PathRenew, "{}")
	c.Must(c.stranger(c.address(202)).send(s.APIAddress(), "GET /version", "").is(http.StatusUnauthorized))
	c.Must(c.user(c.AdminConfig, c.address(201)).send(s.APIAddress(), "GET /version", "").is(http.StatusOK))
	c.settle(2)
}

func TestAnOversizeMessageEndsOnlyItsOwnLink(t *testing.T) {
	c := start(t, harness.Options{})
	agent := c.AgentOf(c.settle(2)[0])
	agent.Kill()
	link := c.agent(agent).link(c.Servers()[0])
	_, _ = io.WriteString(link, strings.Repeat("x", 2*agentproto.MaxMessageBytes)) // The server hangs up midway.
	_, err := link.awaitHangUp()
	c.Must(err)
	c.eventually(func() error { return mentions(c.logs(), "over the size limit") })
	c.awaitAgents(1)
}

func TestStalledClientsHoldUpNobodyAndAreDropped(t *testing.T) {
	c := start(t, harness.Options{})
	who, address := c.admin(), c.Servers()[0].APIAddress()
	silent := who.dial(address)
	who.begin(address, "POST "+ops+"/apply", "Content-Length: 1000")
	watch := who.begin(address, "GET "+objects+"/machineclasses?watch=true", "Connection: close")
	c.Must(equal("status", watch.status(), http.StatusOK))

	// More than the unread watch's socket can hold.
	for i := range 60 {
		c.Must(who.send(address, "POST "+objects+"/machineclasses", fmt.Sprintf(`{"apiVersion":"skein.dev/v1","kind":"MachineClass",
			"metadata":{"name":"c%d","annotations":{"padding":"%s"}},"spec":{"providerSpec":{"value":{"type":"g6-nanode-1","image":"linode/debian12"}}}}`,
			i, strings.Repeat("x", 200<<10))).is(http.StatusCreated))
	}
	c.settle(1)
	_, err := silent.awaitHangUp()
	c.Must(err)
}
