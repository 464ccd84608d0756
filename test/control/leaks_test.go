package control

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/test/harness"
)

func TestAPlannerRunsOnlyWhatWasAppliedAndLearnsNoSecret(t *testing.T) {
	c := start(t, harness.Options{})
	m := c.settle(1)[0]
	plain, manifest := c.addUser("ci", v1.RolePlanner), c.web(1)
	plan := func(config, manifest string, flags ...string) harness.Result {
		return c.Run(harness.Invocation{Args: append([]string{"plan", "-f", "-"}, flags...), Stdin: manifest, Env: []string{"SKEIN_CONFIG=" + config}})
	}
	c.expect(c.as(plain, "dry-run deployment/web"), 0, "Clean")
	c.expect(c.as(plain, "dry-run machine/"+m.Name+" --path site"), 0, "Clean")
	c.expect(c.as(plain, "logs machine/"+m.Name), 0)
	c.expect(c.as(plain, "logs machine/"+m.Name+" --unit nginx"), 1, "a unit's journal needs operator")
	c.expect(c.as(plain, "dry-run deployment/web --diff"), 1, "may not read diffs")

	wrong := strings.Replace(manifest, password, "wrong-guess", 1)
	for _, format := range []string{"wide", "json", "markdown"} {
		right := plan(plain, manifest, "-o", format)
		c.expect(right, 0, "cannot compare the values of secret/database")
		c.Must(equal("the plan for a wrong guess", plan(plain, wrong, "-o", format), right))
	}
	c.expect(plan(c.AdminConfig, manifest, "--detailed-exitcode"), 0)

	// The code of a pull request, which another fleet already runs.
	ran := filepath.Join(c.Dir, "ran")
	c.WriteFile("site/check", "#!/bin/sh\n: >"+ran+"\n")
	c.Apply(strings.NewReplacer("name: web", "name: other", "name: site", "name: other", "bundle: site", "bundle: other", "replicas: 1", "replicas: 0").Replace(manifest))
	for _, format := range []string{"wide", "json", "markdown"} {
		c.expect(plan(plain, manifest, "-o", format), 0, "the dry run was left out", "--may-run-code")
	}
	c.expect(c.as(plain, "dry-run deployment/web --path site"), 1, "only code and facts that an operator has applied to machinedeployment/web")
	who, digest := c.user(plain, c.address(200)), m.Spec.Config.Resolved.Digest
	for _, spec := range []string{
		`"facts": {"a": "b"}`, `"groups": ["db"]`,
		fmt.Sprintf(`"bundle": {"engine": "exec", "digest": %q, "setup": ["true"]}`, digest),
		fmt.Sprintf(`"bundle": {"engine": "ansible", "digest": %q}`, digest),
	} {
		body := `{"apiVersion": "skein.dev/v1", "kind": "ConfigRun", "metadata": {"name": "try"}, "spec": {"target": {"kind": "MachineDeployment", "name": "web"}, ` + spec + `}}`
		c.Must(who.send(c.Leader().APIAddress(), "POST "+objects+"/configruns", body).is(http.StatusForbidden, "an operator has applied"))
	}
	c.refused("get configrun try", "not found")
	_, err := os.Stat(ran)
	c.Must(equal("the planner's code ran", err == nil, false))

	c.refused("user add ops --role operator --may-run-code", "only a planner")
	c.addUser("trusted", v1.RolePlanner, "--may-run-code")
	trusted := c.WriteFile("renewed.config", c.skein("user renew trusted"))
	c.skein("user list", "trusted planner (may run code)")
	c.expect(c.as(trusted, "whoami"), 0, "may run code")
	c.expect(plan(trusted, manifest), 0, "Dry run on machinedeployment/web")
	c.read(ran)
	c.expect(c.as(trusted, "dry-run deployment/web --diff"), 0)
	c.expect(c.as(trusted, "logs machine/"+m.Name+" --unit nginx"), 1, "a unit's journal needs operator")
	runs, err := client.For[*v1.ConfigRun](c.Client).List(c.Context(), client.Selector{})
	c.Must(err)
	c.Must(who.send(c.Leader().APIAddress(), "GET "+objects+"/configruns/"+runs.Items[0].Name+"/diff?machine="+m.Name, "").is(http.StatusForbidden))

	// A value that machines still hold during a roll is no easier to guess.
	c.skein("rollout pause deployment/web")
	c.skein("create secret database --overwrite --from-literal password=the-next-one")
	c.shows("status", "Paused")
	same := strings.NewReplacer("path: site", "digest: "+strconv.Quote(digest))
	c.Must(equal("the plan for a wrong guess", plan(plain, same.Replace(wrong), "-o", "json"), plan(plain, same.Replace(manifest), "-o", "json")))

	// Even code of their own cannot reach a Secret that is on no machine.
	const unused = "{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: unused}, stringData: {token: %s}}"
	c.Apply(fmt.Sprintf(unused, "right"))
	c.Must(equal("the plan for a wrong guess", plan(trusted, fmt.Sprintf(unused, "wrong")), plan(trusted, fmt.Sprintf(unused, "right"))))
}

func TestHeadersAndTheArgumentsOfAnExecAreNotForEveryReader(t *testing.T) {
	const header, argument = "private-header", "private-argument"
	c := start(t, harness.Options{})
	const pool = `
apiVersion: skein.dev/v1
kind: MachinePool
metadata: {name: shop, annotations: {kubectl.kubernetes.io/last-applied-configuration: ` + header + `}}
spec:
  replicas: 1
  failureDomains: [us-ord]
  template:
    spec:
      providerSpec: {value: {type: g6-nanode-1, image: linode/debian12}}
`
	c.Apply(pool, "--wait")
	listener, err := net.Listen("tcp", c.Machines("")[0].Status.Instance.PublicIPv4+":0")
	c.Must(err)
	site := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}}
	site.Start()
	t.Cleanup(site.Close)
	shop := func(version string) string {
		return pool + fmt.Sprintf("      readiness: [{name: up, http: {port: %d, headers: {Authorization: %s-%s}}}]\n", listener.Addr().(*net.TCPAddr).Port, header, version)
	}
	c.Apply(shop("one"), "--wait")
	c.Apply(shop("two"), "--wait")
	c.skein("create secret blog --from-literal password=" + password)
	c.skein("annotate machine/" + c.Machines("")[0].Name + " kubectl.kubernetes.io/last-applied-configuration=" + header)

	team := c.addUser("shop", v1.RoleOperator, "--scope", "shop")
	for _, guess := range []string{argument, password} {
		c.expect(c.as(team, "exec pool/shop -- true "+guess), 0)
	}
	c.skein("audit", `shop ran exec ["true" "`+argument+`"] on 1 machine`, `["true" "[secret]"]`)

	paths := []string{"machinepools/shop", "machinepools/shop/revisions", "machines?watch=true&timeoutSeconds=1", "events?watch=true&resourceVersion=1&timeoutSeconds=1"}
	for _, resource := range v1.Resources() {
		paths = append(paths, resource.Plural)
	}
	everything := func(config string) (all string) {
		who := c.user(config, c.address(200))
		for _, path := range paths {
			got := who.send(c.Leader().APIAddress(), "GET "+objects+"/"+path, "")
			c.Must(got.is(http.StatusOK))
			all += got.body
		}
		table := who.begin(c.Leader().APIAddress(), "GET "+objects+"/machines", "Accept: application/json;as=Table", "Connection: close")
		rest, err := table.awaitHangUp()
		c.Must(err)
		return all + rest + c.expect(c.as(config, "describe pool/shop"), 0) + c.expect(c.as(config, "rollout history pool/shop"), 0)
	}
	ofViewer, ofTeam, ofAdmin := everything(c.addUser("reader", v1.RoleViewer)), everything(team), everything(c.AdminConfig)
	c.Must(mentions(ofViewer, `"Authorization":"(hidden)"`, "shop ran exec on 1 machine"))
	c.Must(equal("a viewer reads the header", strings.Contains(ofViewer, header), false))
	c.Must(mentions(ofTeam, header+"-two"))
	for _, hidden := range []string{argument, password, "[secret]"} {
		c.Must(equal(hidden+" shows outside the audit", strings.Contains(ofViewer+ofTeam+ofAdmin+c.logs(), hidden), false))
	}
	c.expect(c.TryApply(strings.Replace(shop("two"), header+"-two", "(hidden)", 1)), 1, "the placeholder that a viewer sees")
	planned := c.Run(harness.Invocation{Args: strings.Fields("plan -f - -o markdown"), Stdin: shop("three")})
	c.Must(equal("a plan shows the header", strings.Contains(c.expect(planned, 0, "Authorization"), header), false))
}
