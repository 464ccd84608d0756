package fleet

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.yaml.in/yaml/v3"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/test/harness"
)

const setVersion = "spec.template.spec.config.facts.version="

// shop is a fleet with the label app=shop, and a bundle that does nothing.
func (c cluster) shop(o owner) string {
	c.WriteFile("site/apply", "#!/bin/sh\n")
	c.WriteFile("site/check", "#!/bin/sh\n")
	o.Template = "config: {bundle: " + o.name() + "}"
	bundle := document("ConfigBundle", o.name(), fmt.Sprintf("{engine: exec, path: %q}", filepath.Join(c.WorkDir, "site")))
	return strings.ReplaceAll(o.String()+bundle, "metadata: {", "metadata: {labels: {app: shop}, ")
}

func judged(url, query, span string) string {
	return fmt.Sprintf("strategy: {canary: 1, autoRollback: true, analysis: {for: %s, checks: [{name: errors, max: 0.01, prometheus: {url: %q, query: %q}}]}}", span, url, query)
}

func (c cluster) runs(version string) func() error {
	return func() error {
		got := c.MustSkein("get", "machines", "-o", `jsonpath={range .items[*]}{.spec.config.facts.version} {.status.phase},{end}`)
		return equal("the machines' versions", got, strings.Repeat(version+" Running,", 2))
	}
}

func TestAPipelineShipsAGoodVersionAndTakesBackABadOne(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	var errorRate, asked atomic.Value
	errorRate.Store("0.5") // A first deploy is not judged.
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.FormValue("query"))
		fmt.Fprintf(w, `{"status": "success", "data": {"resultType": "scalar", "result": [%s, %q]}}`, r.FormValue("time"), errorRate.Load())
	}))
	t.Cleanup(prometheus.Close)
	hook := c.receiver()
	c.WriteFile("shop.yaml", c.shop(owner{Replicas: 2, Spec: judged(prometheus.URL, `errors{m=~"{{canary}}"} - errors{m=~"{{others}}"}`, "2s")})+hook.manifest("ops"))
	ship := func(version string, flags ...string) harness.Result {
		return c.Skein(append([]string{"apply", "-f", "shop.yaml", "--set", setVersion + version, "--message", "ship " + version}, flags...)...)
	}
	c.expect(ship("1.9", "--until", "canary"), 0, "web is ready")

	errorRate.Store("0.001")
	c.expect(ship("1.10", "--until", "canary"), 0, "has its canary in place")
	c.shows("status", "Analysing", "errors is 0.001")
	c.failOver()
	c.expect(ship("1.10", "--wait"), 0, "web unchanged", "web is ready")
	c.Must(c.runs("1.10")())
	canary, other := c.machines(owner{})[0].Name, c.machines(owner{})[1].Name
	c.Must(mentions(asked.Load().(string), `errors{m=~"(web-`, "("+canary+")", "("+other+")"))

	errorRate.Store("0.2")
	c.KillLeader()
	const why = "check errors of the canary is 0.2, above its max of 0.01"
	c.expect(ship("1.11", "--wait"), 1, why, "skein rollout history")
	word := hook.await(v1.NotifyTrouble, "RolledBack")
	c.Must(mentions(word.Data.Fleet+" "+word.Data.Message, "web revision 3", why))
	t.Logf("word arrived %s after the verdict", word.at.Sub(word.Timestamp))
	c.skein("wait deployment/web --for condition=Ready --timeout 1m")
	c.Must(c.runs("1.10")())
	c.skein("rollout history deployment/web", "by admin, failed", "message: ship 1.11", "message: ship 1.9", "by skein", "return to revision 2")
	c.refused("rollout status deployment/web", "rolled back")
	c.expect(ship("1.10", "--wait"), 0, "web is ready")
	c.skein("rollout status deployment/web")
	c.ledger(2, 0)
}

// runJob runs the steps of one job of the example workflow, as GitHub's runner would.
func (c cluster) runJob(name string, context map[string]string) (out string) {
	c.t.Helper()
	var workflow struct {
		Env  map[string]string
		Jobs map[string]struct {
			Steps []struct {
				Run string
				Env map[string]string
			}
		}
	}
	content, err := os.ReadFile(filepath.Join(harness.Root(c.t), "examples/github-actions/.github/workflows/deploy.yml"))
	c.Must(err)
	c.Must(yaml.Unmarshal(content, &workflow))
	for _, step := range workflow.Jobs[name].Steps {
		cmd := exec.CommandContext(c.Context(), "bash", "-e", "-c", step.Run)
		cmd.Dir, cmd.Env = c.WorkDir, []string{"PATH=" + filepath.Join(c.WorkDir, "runner") + ":" + harness.BinDir(c.t) + ":" + os.Getenv("PATH")}
		for _, env := range []map[string]string{workflow.Env, step.Env} {
			for key, value := range env {
				if strings.HasPrefix(value, "${{") {
					value = context[strings.Trim(value, "${} ")]
				}
				cmd.Env = append(cmd.Env, key+"="+value)
			}
		}
		printed, err := cmd.CombinedOutput()
		if out += string(printed); err != nil {
			c.t.Fatalf("%s: %v\n%s", step.Run, err, out)
		}
	}
	c.t.Logf("job %s:\n%s", name, out)
	return out
}

func TestTheExampleWorkflowPlansAppliesAndPrunes(t *testing.T) {
	c := start(t, harness.Options{})
	c.WriteFile("runner/go", "#!/bin/sh\n") // skein is built already.
	c.WriteFile("runner/gh", "#!/bin/sh\necho \"comment on $3\"; cat \"$5\"\n")
	context := map[string]string{
		"secrets.SKEIN_PLANNER":            c.MustSkein("user", "add", "ci-plan", "--role", "planner"),
		"secrets.SKEIN_OPERATOR":           c.MustSkein("user", "add", "ci-deploy", "--role", "operator"),
		"github.event.number":              "7",
		"github.event.head_commit.message": "Fix \"$(the cart)\"\n\nAt length.",
	}
	web, old := c.shop(owner{Replicas: 1}), c.shop(owner{Name: "old", Replicas: 1, Spec: "slots: {}"})
	c.Apply(web+old+owner{Name: "other", Replicas: 1}.String(), "--wait")
	c.WriteFile("fleet/web.yaml", strings.Replace(web, "{bundle: web}", "{bundle: web, facts: {version: ${{ version }}}}", 1))
	c.WriteFile("VERSION", "1.10\n")

	c.refused("apply -f fleet --var version=1 --prune", "--prune needs -l")
	c.refused("apply -f fleet --var version=1 --prune -l app=shop --max-deletes 0", "would delete or replace 1 machine")
	c.expect(c.TryApply("", "--prune", "-l", "app=shop"), 1, "no objects found")
	leaving := ref(c.machines(owner{Name: "old"})[0])
	c.skein("protect " + leaving)
	c.refused("apply -f fleet --var version=1 --prune -l app=shop", "is protected; nothing was applied")
	c.skein("unprotect " + leaving)

	c.Must(mentions(c.runJob("plan", context), "comment on 7", "### Skein plan: 0 to create, 0 to replace, 1 to change in place, 1 to delete",
		"| `machinedeployment/old` | 0 | 0 | 0 | 1 |", "configbundle/old will be pruned once", "retains 1 slot", "the dry run was left out"))
	c.skein("plan -f fleet -o markdown --var version=1.10", "#### Dry runs")
	c.ledger(3, 0)
	c.Must(mentions(c.runJob("apply", context), "web is ready", "machinedeployment/old pruned", "configbundle/old pruned"))
	c.Must(equal("what is left", c.MustSkein("get", "deployments", "-o", "name")+c.MustSkein("get", "bundles", "-o", "name")+c.MustSkein("get", "slots", "-o", "name"),
		"machinedeployment/other\nmachinedeployment/web\nconfigbundle/web\nslot/old-0\n"))
	c.skein("rollout history deployment/web", "by ci-deploy", `message: Fix "$(the cart)" spec`, "1.10")
	c.ledger(3, 1)
	c.expectEveryDeleteDrained()
}

func TestTheVerbsFromKubectl(t *testing.T) {
	c := start(t, harness.Options{})
	const value = "\xef\xbb\xbfa\r\n\x00\xff\n"
	c.WriteFile("key.bin", value)
	c.skein("create secret generic db --from-file key.bin --from-literal list=a,b=c", "secret/db created")
	c.refused("create secret db --from-literal a=b", "--overwrite")
	c.refused("create secret x --from-literal a=b --from-file a=key.bin", "given twice")
	c.refused("create secret x --from-file nothing", "no such file")
	created := c.Background(harness.Invocation{Args: strings.Fields("wait deployment/web --for create --timeout 1m")})
	c.Apply(strings.Replace(c.shop(owner{Replicas: 1}), "{bundle: web}", "{bundle: web, secrets: [{name: db, key: key.bin, path: key}, {name: db, key: list, path: list}]}", 1))
	c.expect(created(), 0, "condition met")
	c.skein("wait deployments -l app=shop --for condition=ready --timeout 1m", "machinedeployment/web condition met")
	m := c.machines(owner{})[0]
	kept, err := os.ReadFile(c.path(m, "key"))
	c.Must(err)
	c.Must(equal("the files", string(kept)+c.read(m, "list"), value+"a,b=c"))
	c.skein("create secret db --from-literal key.bin=x --from-literal list=y --overwrite", "configured")

	c.refused("label deployment/web app=blog", "already has app=shop")
	c.skein("label deployment/web app=blog tier=1 --overwrite")
	c.skein("label deployment web tier-")
	edit := func(script string) harness.Result {
		return c.Run(harness.Invocation{Args: []string{"edit", "deployment/web"}, Env: []string{"TMPDIR=" + c.WorkDir, "SKEIN_EDITOR=" + script}})
	}
	c.expect(edit("true"), 0, "unchanged")
	c.expect(edit("false"), 1, "the editor failed")
	c.expect(edit("sed -i.bak s/replicas:/replica:/"), 1, "Your edit is kept in", `did you mean "replicas"`)
	c.expect(edit(`sed -i.bak "s/replicas: 1/replicas: 2/"`), 0, "edited")
	c.skein("wait deployment/web --for jsonpath={.status.readyReplicas}=2 --timeout 1m")
	c.Must(equal("jsonpath", c.skein("get deployment web -o jsonpath={.metadata.labels}/{.spec.replicas}/{.none}"), `{"app":"blog"}/2/`))
	c.refused("get deployments -o jsonpath={.items[", "unterminated")
	c.refused("wait deployment/web --for condition=Reddy --timeout 1s", "timed out", "no condition Reddy")
	c.refused("wait deployment/wob --for condition=Ready", "does not exist")
	c.skein("explain md.spec.strategy.analysis.checks", "<[]object>", "name <string> required", "{{canary}}")
	c.refused("explain md.spec.strategi", "did you mean MachineDeployment.spec.strategy?")
	c.skein("delete deployment/web")
	c.skein("wait deployment/web --for delete --timeout 1m")
	c.ledger(2, 2)
}
