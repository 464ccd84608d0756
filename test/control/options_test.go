package control

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/test/harness"
)

func TestKubernetesOptionsAreHonouredOrRefused(t *testing.T) {
	c := start(t, harness.Options{})
	c.settle(1)
	who, address := c.admin(), c.Servers()[0].APIAddress()
	const all, web = objects + "/machinedeployments", objects + "/machinedeployments/web"
	for _, try := range []struct {
		request, body string
		code          int
		want          string
	}{
		{"DELETE " + web + "?propagationPolicy=Orphan", "", 400, "skein release"},
		{"DELETE " + web + "?orphanDependents=true", "", 400, "skein release"},
		{"DELETE " + web, `{"orphanDependents":true}`, 400, "skein release"},
		{"DELETE " + web, `{"propagationPolicy":"Orphan"}`, 400, "skein release"},
		{"DELETE " + web + "?propagationPolicy=orphan", "", 400, "propagationPolicy must be"},
		{"DELETE " + web + "?dryRun=All;x", "", 400, "the query cannot be read"},
		{"DELETE " + web + "?dryRun=true", "", 400, "dryRun must be All"},
		{"DELETE " + web + "?dryRun=All", "", 200, "deletionTimestamp"},
		{"DELETE " + web, `{"dryRun":["All"]}`, 200, "deletionTimestamp"},
		{"DELETE " + web + "?uid=another", "", 409, "has changed"},
		{"DELETE " + web, `{"preconditions":{"resourceVersion":"1"}}`, 409, "has changed"},
		{"POST " + ops + "/cluster/token?ifEffect=a", "", 400, "ifEffect needs"},
		{"POST " + ops + "/cluster/token?dryRun=All", "", 400, "no dry run"},
		{"PATCH " + web + "/scale?dryRun=All", `{"spec":{"replicas":0}}`, 200, "Scale"},
		{"PATCH " + web + "?force=true", `{}`, 400, "server-side apply"},
		{"PATCH " + web + "?fieldValidation=Ignore", `{"spec":{"replica":0}}`, 422, "replica"},
		{"GET " + all + "?limit=1", "", 200, `"web"`},
		{"GET " + all + "?continue=abc", "", 400, "every list comes whole"},
		{"GET " + all + "?resourceVersion=1&resourceVersionMatch=Exact", "", 410, "only the present state"},
		{"GET " + web + "?resourceVersion=99999999", "", 504, "Too large resource version"},
		{"GET " + all + "?sendInitialEvents=true", "", 400, "needs watch=true"},
	} {
		if err := who.send(address, try.request, try.body).is(try.code, try.want); err != nil {
			t.Errorf("%s %s: %v", try.request, try.body, err)
		}
	}
	c.awaitListings()
	c.Must(c.LedgerIs(1, 0)())
	c.Must(equal("frozen", c.status().Frozen, ""))
	c.skein("rollout status deployment/web")
}

// kubectl sends every value of the manifest, and the manifest itself as an annotation.
func TestApplyingASecretAsKubectlDoesDropsTheKeysThatItLacks(t *testing.T) {
	c := start(t, harness.Options{})
	who, address := c.admin(), c.Servers()[0].APIAddress()
	const head = `"apiVersion":"skein.dev/v1","kind":"Secret","metadata":{"name":"s"}`
	keysAfter := func(patch string) string {
		c.Must(who.send(address, "PATCH "+objects+"/secrets/s", patch).is(http.StatusOK))
		s, err := client.For[*v1.Secret](c.Client).Get(c.Context(), "s")
		c.Must(err)
		return fmt.Sprint(s.Status.Keys)
	}
	c.Must(who.send(address, "POST "+objects+"/secrets", `{`+head+`,"stringData":{"a":"1","b":"2"}}`).is(http.StatusCreated))
	c.Must(equal("after a patch", keysAfter(`{"stringData":{"c":"3"}}`), "[a b c]"))
	c.Must(equal("after a null", keysAfter(`{"data":{"c":null}}`), "[a b]"))
	manifest, _ := json.Marshal(`{` + head + `,"stringData":{"a":"1"}}`)
	c.Must(equal("after an apply", keysAfter(`{"metadata":{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":`+string(manifest)+`}},"stringData":{"a":"1"}}`), "[a]"))
}

func TestSmallRequestsThatWouldCostMuchAreRefused(t *testing.T) {
	c := start(t, harness.Options{})
	c.settle(0)
	who, address := c.admin(), c.Servers()[0].APIAddress()
	const web = "PATCH " + objects + "/machinedeployments/web"
	deep := strings.Repeat(`{"a":`, 9000) + "1" + strings.Repeat("}", 9000)
	c.Must(who.send(address, web, deep).is(http.StatusBadRequest, "nested more than 16 deep"))
	c.Must(who.send(address, web+"/scale", deep).is(http.StatusBadRequest, "nested more than 16 deep"))
	c.Must(who.send(address, web, `{"a":[`+strings.Repeat("0,", 400_000)+`0]}`).is(http.StatusRequestEntityTooLarge, "50000 JSON values"))
	var labels []string
	for i := range 5000 {
		labels = append(labels, fmt.Sprintf(`"l%d":""`, i))
	}
	c.Must(who.send(address, web, `{"spec":{"template":{"metadata":{"labels":{`+strings.Join(labels, ",")+`}}}}}`).
		is(http.StatusUnprocessableEntity, "spec.template.metadata.labels", "has 5000 entries; the most is 200"))
}
