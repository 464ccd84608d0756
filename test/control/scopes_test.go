package control

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/test/harness"
)

// team is a class, a Secret, a bundle and a deployment, all with one name.
func (c cluster) team(name string) string {
	c.WriteFile(name+"/apply", "#!/bin/sh\n# "+name+"\n")
	c.WriteFile(name+"/check", "#!/bin/sh\n")
	return strings.ReplaceAll(`
{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: TEAM}, stringData: {key: value}}
---
{apiVersion: skein.dev/v1, kind: ConfigBundle, metadata: {name: TEAM}, spec: {engine: exec, path: TEAM}}
---
{apiVersion: skein.dev/v1, kind: MachineClass, metadata: {name: TEAM}, spec: {providerSpec: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}}}}
---
`, "TEAM", name) + fleetOf(name, 1, name, "config: {bundle: "+name+", secrets: [{name: "+name+", key: key, path: key}]}")
}

func fleetOf(name string, replicas int, class, more string) string {
	return fmt.Sprintf(`{apiVersion: skein.dev/v1, kind: MachineDeployment, metadata: {name: %s}, spec: {replicas: %d,
  template: {spec: {providerSpec: {valueFrom: {machineClass: {name: %s}}}, %s}}}}`, name, replicas, class, more)
}

// holdings are the names by which a request can point at one team's things.
type holdings struct{ fleet, machine, run, digest string }

func (c cluster) holdingsOf(name string) holdings {
	bundle, err := client.For[*v1.ConfigBundle](c.Client).Get(c.Context(), name)
	c.Must(err)
	h := holdings{name, c.Machines(v1.LabelDeployment + "=" + name)[0].Name, "run-" + name, bundle.Spec.Digest}
	c.Must(c.admin().send(c.Leader().APIAddress(), "POST "+objects+"/configruns", runOn(h.run, name)).is(http.StatusCreated))
	return h
}

func runOn(name, fleet string) string {
	return fmt.Sprintf(`{"apiVersion": "skein.dev/v1", "kind": "ConfigRun", "metadata": {"name": %q}, "spec": {"diff": true, "target": {"kind": "MachineDeployment", "name": %q}}}`, name, fleet)
}

// aim points a route at the holdings, in a way that changes nothing. It reports whether the route names anything.
func (h holdings) aim(pattern string) (request, body string, aimed bool) {
	name := h.fleet
	if strings.Contains(pattern, "/machines/") {
		name = h.machine
	} else if strings.Contains(pattern, "/configruns/") {
		name = h.run
	}
	request = strings.NewReplacer("{plural}", "machinedeployments", "{name}", name, "{digest}", h.digest, "{action}", "restart", "{operation}", "absent").Replace(pattern)
	object := fmt.Sprintf(`{"apiVersion": "skein.dev/v1", "kind": "MachineDeployment", "metadata": {"name": %q}, "spec": {"template": {"spec": {"providerSpec": {"valueFrom": {"machineClass": {"name": %[1]q}}}}}}}`, h.fleet)
	method, _, _ := strings.Cut(pattern, " ")
	switch {
	case pattern == "/":
		return "GET /absent", "", false
	case strings.HasSuffix(pattern, "/exec"):
		return request + "?labelSelector=" + v1.LabelDeployment + "%3D" + h.fleet, `{"command": ["true"]}`, true
	case strings.HasSuffix(pattern, "/diff"):
		return request + "?machine=" + h.machine, "", true
	case strings.HasSuffix(pattern, "/configruns"):
		return request + "?dryRun=All", runOn("another", h.fleet), true
	case strings.HasSuffix(pattern, "/apply"), strings.HasSuffix(pattern, "/plan"):
		return request + "?dryRun=All", `{"items": [` + object + `]}`, true
	case method == "GET" || method == "HEAD" || !strings.Contains(pattern, objects):
		return request, "", request != pattern && !strings.HasSuffix(pattern, "{plural}") && method != "PUT"
	case strings.HasSuffix(pattern, "/scale"):
		body = `{"spec": {"replicas": 2}}`
	case method == "PATCH":
		body = `{"metadata": {"labels": {"a": "b"}}}`
	case method == "PUT":
		body = object
	case strings.HasSuffix(pattern, "{plural}"):
		body = strings.Replace(object, h.fleet, h.fleet+"-new", 1)
	}
	return request + "?dryRun=All", body, true
}

func TestEveryRouteKeepsEachRoleInsideItsScope(t *testing.T) {
	c := start(t, harness.Options{Servers: 2})
	c.Apply(c.team("shop")+"\n---"+c.team("bank"), "--wait")
	own, theirs := c.holdingsOf("shop"), c.holdingsOf("bank")
	absent := holdings{"void", strings.Replace(theirs.machine, "bank", "void", 1), "run-void", "sha256:" + strings.Repeat("0", 64)}
	servers := c.Servers()
	for rank, role := range map[int]v1.Role{viewer: v1.RoleViewer, planner: v1.RolePlanner, operator: v1.RoleOperator} {
		who := c.user(c.addUser(string(role), role, "--scope", "shop,shop-*", fmt.Sprint("--may-run-code=", role == v1.RolePlanner)), c.address(200))
		for i, pattern := range routeTable(t) {
			ask := func(h holdings) answer {
				request, body, _ := h.aim(pattern)
				return who.send(servers[(i+rank)%2].APIAddress(), request, body)
			}
			_, _, aimed := own.aim(pattern)
			in, out, none := ask(own), ask(theirs), ask(absent)
			// The agent may have forgotten the dry run's diff, which is past all checks.
			served := in.code/100 == 2 || strings.HasSuffix(pattern, "/diff") && in.code == http.StatusConflict
			served = served || strings.HasSuffix(pattern, "/output") && strings.Contains(in.body, "no run with the id")
			switch {
			case rank < leastRank[pattern]:
				if in.code != http.StatusForbidden || out.code != http.StatusForbidden {
					t.Errorf("%s, %s: statuses %d and %d, want 403", role, pattern, in.code, out.code)
				}
			case strings.Contains(in.body, "bank") || strings.Contains(in.body, theirs.digest):
				t.Errorf("%s, %s tells of the other team: %.2000s", role, pattern, in.body)
			case aimed && !served, in.code == http.StatusForbidden:
				t.Errorf("%s, %s in scope: status %d: %.300s", role, pattern, in.code, in.body)
			case aimed && (out.code/100 != 4 || out.code != none.code || strings.ReplaceAll(out.body, "bank", "void") != none.body):
				t.Errorf("%s, %s tells another's from none:\n%v\n%v", role, pattern, out, none)
			}
		}
		for _, resource := range v1.Resources() {
			for _, query := range []string{"", "?watch=true&timeoutSeconds=1&resourceVersion=1"} {
				if query != "" && (role != v1.RoleViewer || resource.Kind != v1.KindMachine && resource.Kind != v1.KindEvent) {
					continue
				}
				got := who.send(c.Leader().APIAddress(), "GET "+objects+"/"+resource.Plural+query, "")
				if strings.Contains(got.body, "bank") || !strings.Contains(got.body, "shop") && resource.Kind == v1.KindMachine && query == "" {
					t.Errorf("%s, %s%s: %.2000s", role, resource.Plural, query, got.body)
				}
			}
		}
	}
}

func TestAScopedUserGetsAtNothingByNamingIt(t *testing.T) {
	c := start(t, harness.Options{})
	// The bank's set has a name that matches the shop's scope.
	c.Apply(c.team("bank"), "--wait")
	config := c.addUser("shop", v1.RoleOperator, "--scope", "shop*,bank-*")
	apply := func(manifest string, flags ...string) harness.Result {
		return c.Run(harness.Invocation{Args: append([]string{"apply", "-f", "-"}, flags...), Stdin: manifest, Env: []string{"SKEIN_CONFIG=" + config}})
	}
	c.expect(apply(c.team("shop"), "--wait"), 0)
	c.expect(c.as(config, "whoami"), 0, "operator", "shop*,bank-*")
	theirs := c.holdingsOf("bank")
	set := c.Machines(v1.LabelDeployment + "=bank")[0].Labels[v1.LabelSet]

	for manifest, want := range map[string]string{
		fleetOf("shop-2", 0, "bank", ""):                                                                                                                       "machineclass/bank does not exist; apply",
		fleetOf("shop-2", 0, "shop", "config: {bundle: bank}"):                                                                                                 "configbundle/bank does not exist; apply",
		fleetOf("shop-2", 0, "shop", "config: {bundle: shop, secrets: [{name: bank, key: key, path: p}]}"):                                                     "secret/bank does not exist; apply",
		fleetOf("shop-2", 0, "shop", "discovery: [{fleet: bank, path: p}]"):                                                                                    "bank is outside your scope",
		"{apiVersion: skein.dev/v1, kind: Notifier, metadata: {name: shop}, spec: {url: {secret: {name: shop, key: key}}}}":                                    "only fleets in your scope",
		strings.Replace(fleetOf("shop-2", 0, "shop", ""), "template: {", "template: {metadata: {labels: {skein.dev/pool: bank, skein.dev/slot: bank-0}}, ", 1): "skein.dev/",
		fleetOf("bank", 0, "shop", ""): "outside your scope",
		strings.Replace(fleetOf(set, 0, "shop", ""), "MachineDeployment", "MachineSet", 1):                                                "already in use",
		"{apiVersion: skein.dev/v1, kind: ConfigBundle, metadata: {name: shop-2}, spec: {engine: exec, digest: '" + theirs.digest + "'}}": "no bundle with this digest",
	} {
		c.expect(apply(manifest), 1, want)
	}
	c.expect(c.as(config, "get machine/"+theirs.machine), 1, "not found")
	c.expect(c.as(config, "adopt 1 --into deployment/shop"), 1, "needs a user without a scope")
	// Whoever has the files may have the bundle.
	c.expect(apply("{apiVersion: skein.dev/v1, kind: ConfigBundle, metadata: {name: shop-2}, spec: {engine: exec, path: bank}}"), 0)

	// An admin lends the shop's class and Secret to another team.
	c.Apply(fleetOf("other", 0, "shop", "config: {bundle: bank, secrets: [{name: shop, key: key, path: p}]}"))
	results := []harness.Result{
		apply(c.team("shop")), apply(strings.Replace(c.team("shop"), "debian12", "debian13", 1)), apply(strings.Replace(c.team("shop"), "key: value", "key: new", 1)),
	}
	for i, want := range []string{"unchanged", "outside your scope", "also used outside your scope"} {
		c.expect(results[i], min(i, 1), want)
		c.Must(equal("names the other fleet", strings.Contains(results[i].String(), "/other"), false))
	}

	// A selector that matches everything prunes only what is the shop's alone.
	c.expect(apply("{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: shop-old}, stringData: {a: b}}"), 0)
	pruned := apply(c.team("shop"), "--prune", "-l", "!absent")
	c.expect(pruned, 0, "secret/shop-old")
	c.Must(equal("names another's", strings.Contains(pruned.String(), "bank") || strings.Contains(pruned.String(), "/other"), false))
	c.skein("get deployment/other")

	// A machine's events stay its team's once it has gone.
	mine := c.Machines(v1.LabelDeployment + "=shop")[0].Name
	c.expect(c.as(config, "delete deployment/shop --wait"), 0)
	c.expect(c.as(config, "events --for machine/"+mine), 0, mine)
	c.expect(c.as(config, "delete class/shop"), 1, "in use by an object outside your scope")
	c.skein("audit --user shop --for deployment/shop --since 1h", "deleted machinedeployment/shop")
	c.skein("audit --for user/shop", "added user shop as operator of shop*,bank-*")
	c.skein("audit --until 1h", "No audit entries")
}

func TestBadScopesAreRefusedAndARenewalLeavesTimeToSwap(t *testing.T) {
	c := start(t, harness.Options{})
	for _, scope := range []string{"", " ", "a,,b", "shop-[", "Shop", "a/b"} {
		c.expect(c.Skein("user", "add", "ci", "--role", "viewer", "--scope", scope), 1, "pattern")
	}
	c.refused("user add ci --role admin --scope shop", "an admin cannot have a scope")
	c.Must(c.admin().send(c.Leader().APIAddress(), "POST "+ops+"/users", `{"name": "ci", "role": "viewer", "scope": []}`).is(http.StatusBadRequest, "empty"))

	configs := []string{c.addUser("ci", v1.RolePlanner, "--scope", "shop-*", "--ttl", "720h")}
	renew := func(grace string) {
		configs = append(configs, c.WriteFile(fmt.Sprint("ci", len(configs)), c.skein("user renew ci --grace "+cmp.Or(grace, "1h"))))
	}
	renew("")
	renew("") // As after a lost answer.
	c.expect(c.as(configs[0], "whoami"), 0, "has been renewed")
	c.expect(c.as(configs[2], "whoami -o json"), 0, "planner", "shop-*", "expiresAt")
	renew("0s")
	for _, config := range configs[:3] {
		c.expect(c.as(config, "whoami"), 1, "expired")
	}
	c.expect(c.as(configs[3], "whoami"), 0)
	c.refused("user renew cj", "no user")
}
