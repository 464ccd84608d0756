package kinds

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const deployment = `{"apiVersion":"skein.dev/v1","kind":"MachineDeployment","metadata":{"name":"web"},
"spec":{"template":{"spec":{"providerSpec":{"value":{"region":"us-ord","type":"g6-nanode-1","image":"linode/debian12"}}}}}}`

// patched returns the deployment with a merge patch, written in YAML, applied.
func patched(t *testing.T, patch string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(patch))
	if err == nil {
		data, err = jsonpatch.MergePatch([]byte(deployment), data)
	}
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func inTemplate(s string) string { return "spec: {template: {spec: {" + s + "}}}" }
func inValue(s string) string    { return inTemplate("providerSpec: {value: {" + s + "}}") }

func inSecretFile(s string) string {
	return inTemplate("config: {bundle: a, secrets: [{name: a, key: b, path: /c, " + s + "}]}")
}

func inHeaders(s string) string {
	return inTemplate("readiness: [{name: a, http: {port: 80, headers: {" + s + "}}}]")
}

func TestEachMistakeIsReportedOnceAtItsField(t *testing.T) {
	const template, value = "spec.template.spec.", "spec.template.spec.providerSpec.value."
	const secretFile, headers = template + "config.secrets[0].", template + "readiness[0].http.headers"
	const pool, bundle = "kind: MachinePool\n", "kind: ConfigBundle\nspec: {template: null, "
	for _, c := range []struct{ patch, field, says string }{
		{"spec: {replica: 3}", "spec.replica", `did you mean "replicas"`},
		{"spec: {Replicas: 3}", "spec.Replicas", `did you mean "replicas"`},
		{"spec: {replicas: '3'}", "spec.replicas", "without quotes"},
		{"spec: {replicas: 1.5}", "spec.replicas", "whole number"},
		{"spec: {replicas: 4294967297}", "spec.replicas", "whole number"},
		{"spec: {replicas: -1}", "spec.replicas", "between 0 and 100000"},
		{"spec: {progressDeadline: 20}", "spec.progressDeadline", "no unit"},
		{"spec: {progressDeadline: 0s}", "spec.progressDeadline", "longer than zero"},
		{"spec: {deletePolicy: oldest}", "spec.deletePolicy", `did you mean "Oldest"`},
		{"spec: {template: 3}", "spec.template", "must be an object"},
		{"spec: {strategy: {rollingUpdate: {maxSurge: 0%}}}", "spec.strategy.rollingUpdate.maxUnavailable", "both 0"},
		{"spec: {strategy: {rollingUpdate: {maxUnavailable: 101%}}}", "spec.strategy.rollingUpdate.maxUnavailable", "percentage"},
		{"spec: {template: {metadata: {labels: {skein.dev/set: a}}}}", "spec.template.metadata.labels[skein.dev/set]", "set by Skein"},
		{"kind: MachineDeploymnet", "kind", `did you mean "MachineDeployment"`},
		{"apiVersion: cluster.x-k8s.io/v1beta1", "apiVersion", "Cluster API"},
		{"metadata: {namespace: default}", "metadata.namespace", "no namespaces"},
		{"metadata: {name: Web}", "metadata.name", "lower-case"},
		{"metadata: {name: " + strings.Repeat("a", 41) + "}", "metadata.name", "the most is 40"},
		{inValue("image: null"), value + "image", "give an image"},
		{inValue("image: null, imgae: x"), value + "imgae", `did you mean "image"`},
		{inValue("region: null"), value + "region", "give a region"},
		{inValue("tags: [Skein-0123456789AB]"), value + "tags[0]", "cluster's own tag"},
		{inValue("tags: [db]"), value + "tags[0]", "3 to 50"},
		{inValue("userData: (hidden)"), value + "userData", "placeholder"},
		{inValue("regions: {us-iad: {diskEncryption: enable}}"), value + "regions[us-iad].diskEncryption", `"enabled"`},
		{inValue("nodeBalancers: [{id: 1, configID: 2, port: 70000}]"), value + "nodeBalancers[0].port", "65535"},
		{inTemplate("providerSpec: {valueFrom: {machineClass: {name: a}}}"), template + "providerSpec", "only one of"},
		{inTemplate("providerConfig: {value: {}}"), template + "providerConfig", "both are set"},
		{inTemplate("readiness: [{name: a}]"), template + "readiness[0]", "set one of"},
		{inTemplate("readiness: [{name: a, exec: /bin/true}]"), template + "readiness[0].exec", "must be a list"},
		{inTemplate("readiness: [{name: a, http: {port: 80, path: x}}]"), template + "readiness[0].http.path", "starts with /"},
		{inTemplate("drain: {steps: [{stopUnit: a, startUnit: b}]}"), template + "drain.steps[0]", "only one of"},
		{"spec: {strategy: {soak: -1s}}", "spec.strategy.soak", "negative"},
		{inTemplate("readiness: [{name: a, http: {port: 80, headers: {X-Key: a}, headersFrom: {x-key: {secret: {name: a, key: b}}}}}]"), template + "readiness[0].http.headersFrom[x-key]", "already given"},
		{inTemplate("readiness: [{name: a, http: {port: 80, headersFrom: {X-Key: {secret: {name: a, key: ..}}}}}]"), template + "readiness[0].http.headersFrom[X-Key].secret.key", ""},
		{inTemplate("config: {bundle: a, facts: {a-b: c}}"), template + "config.facts[a-b]", "fact's name"},
		{inTemplate("config: {bundle: a, resolved: {engine: exec}}"), template + "config.resolved", "Skein writes"},
		{inTemplate("config: {bundle: a, secrets: [{name: a, key: b, path: ../c}]}"), template + "config.secrets[0].path", "must name a file"},
		{inSecretFile("mode: 640"), secretFile + "mode", "put it in quotes"},
		{inSecretFile("mode: '0648'"), secretFile + "mode", "three octal digits"},
		{inSecretFile("mode: '4755'"), secretFile + "mode", "no setuid"},
		{inSecretFile("mode: u=rw"), secretFile + "mode", "three octal digits"},
		{inSecretFile("owner: 'app:app'"), secretFile + "owner", "one user's name"},
		{inSecretFile("owner: '-1'"), secretFile + "owner", "one user's name"},
		{inSecretFile("group: '4294967295'"), secretFile + "group", "one group's name"},
		{inSecretFile("onChange: roll"), secretFile + "onChange", `did you mean "Roll"`},
		{inTemplate("config: {bundle: a, groups: [web, web]}"), template + "config.groups[1]", "already listed"},
		{inTemplate("config: {bundle: a, groups: ['a:b']}"), template + "config.groups[0]", "letters, digits"},
		{inTemplate("config: {bundle: a, groups: [all]}"), template + "config.groups[0]", "own meaning"},
		{inHeaders("'a b': c"), headers + "[a b]", "header's name"},
		{inHeaders(`X-A: "b\r\nX-C: d"`), headers + "[X-A]", "one line"},
		{inHeaders("Host: 'https://shop.example/'"), headers + "[Host]", "no scheme"},
		{inHeaders("Host: a, host: b"), headers + "[host]", "already given"},
		{pool, "spec.failureDomains", "at least one"},
		{pool + "spec: {failureDomains: [us-ord, us-ord]}", "spec.failureDomains[1]", "twice"},
		{pool + "spec: {failureDomains: [us-ord], weights: {us-odr: 2}}", "spec.weights[us-odr]", `did you mean "us-ord"`},
		{pool + "spec: {failureDomains: [us-ord], template: {spec: {failureDomain: us-ord}}}", template + "failureDomain", "places its machines"},
		{bundle + "engine: exec}", "spec.path", "folder to pack"},
		{bundle + "engine: puppet, path: ., puppet: {modulePath: 'a:b/../../c'}}", "spec.puppet.modulePath", "inside the bundle"},
		{"kind: ConfigRun\nspec: {template: null, target: {kind: Secret, name: a}}", "spec.target.kind", "not one of"},
	} {
		_, _, errs := Read(patched(t, c.patch))
		if len(errs) != 1 || errs[0].Field != c.field || !strings.Contains(errs[0].Detail, c.says) {
			t.Errorf("%s\ngot  %v\nwant %s: …%s…", c.patch, errs, c.field, c.says)
		}
	}
}

func TestAllMistakesComeAtOnce(t *testing.T) {
	data := bytes.Replace(patched(t, "spec: {replica: 1, minReadySeconds: -1, paused: 1}"), []byte(`"name":"web"`), []byte(`"name":"a","name":"b"`), 1)
	if _, _, errs := Read(data); len(errs) != 4 || !strings.Contains(errs[0].Error(), "metadata.name: Invalid value: repeated key") {
		t.Errorf("got %v", errs)
	}
}

func TestErrorsNeverEchoSecrets(t *testing.T) {
	for _, patch := range []string{
		"kind: Secret\nspec: null\ndata: {a: 'hunter2!'}",
		"kind: Secret\nspec: null\nstringData: {a: [hunter2], 'b c': hunter2}",
		"kind: Secret\nspec: null\nstringData: hunter2",
		inValue("userData: {password: hunter2}"),
		inValue("userdata: hunter2"),
		inValue("authorizedKeys: [hunter2]"),
		inValue("userData: " + strings.Repeat("hunter2", 3000)),
	} {
		_, _, errs := Read(patched(t, patch))
		if len(errs) == 0 || strings.Contains(errs.ToAggregate().Error(), "hunter2") {
			t.Errorf("%.60s: got %.200v", patch, errs)
		}
	}
}

func TestInputPastALimitIsRefused(t *testing.T) {
	for says, data := range map[string]string{
		"1 MiB":          `{"a":"` + strings.Repeat("x", v1.MaxObjectBytes) + `"}`,
		"100 deep":       strings.Repeat(`{"a":`, 101) + "1" + strings.Repeat("}", 101),
		"10000 entries":  strings.Replace(deployment, `"providerSpec"`, `"readiness":[{}`+strings.Repeat(",{}", 10000)+`],"providerSpec"`, 1),
		"not valid JSON": "",
	} {
		if _, _, errs := Read([]byte(data)); len(errs) != 1 || !strings.Contains(errs[0].Detail, says) {
			t.Errorf("want %s, got %v", says, errs)
		}
	}
}

func TestDefaultsAreWrittenOnceAndReadBack(t *testing.T) {
	o, warnings, errs := Read(patched(t, inTemplate(`providerSpec: null, config: {bundle: a}, readiness: [{name: a, http: {port: 80}}],
  providerConfig: {value: {region: us-ord, type: a, image: b, nodeBalancers: [{id: 1, configID: 1, port: 80}, {id: 1, configID: 2, port: 80, drainDelay: 0s}]}}`)))
	if len(errs) > 0 || len(warnings) != 1 || !strings.Contains(warnings[0], "providerSpec") {
		t.Fatalf("errors %v, warnings %v", errs, warnings)
	}
	first, _ := json.Marshal(o)
	for _, want := range []string{
		`"deletePolicy":"Oldest"`, `"progressDeadline":"20m"`, `"maxSurge":1,"maxUnavailable":0`,
		`"action":"Replace","startupTimeout":"15m","replaceAfter":"5m","maxUnhealthy":"40%","keepFailed":{"count":0,"for":"4h"}`,
		`"path":"/"},"period":"10s","timeout":"5s","failureThreshold":3`, `"timeout":"1h","onTimeout":"DeleteIfLost"`,
		`"timeout":"30m","maxParallel":1`, `"drainDelay":"30s"`, `"drainDelay":"0s"`,
	} {
		if !bytes.Contains(first, []byte(want)) {
			t.Errorf("no %s in %s", want, first)
		}
	}
	if spec := o.(v1.Owner).RolloutSpec(); spec.Replicas != nil || spec.Paused != nil {
		t.Error("replicas and paused must be left for the server")
	}
	again, warnings, errs := Read(first)
	if second, _ := json.Marshal(again); len(errs)+len(warnings) > 0 || !bytes.Equal(first, second) {
		t.Errorf("a second pass gave %v %v\n%s", errs, warnings, second)
	}
}

func TestSecretKeepsValuesOnlyInData(t *testing.T) {
	o, _, errs := Read(patched(t, "kind: Secret\nspec: null\ndata: {a: YQ==, b: YQ==}\nstringData: {b: new}\nmetadata: {annotations: {"+validation.LastApplied+": new}}"))
	s := o.(*v1.Secret)
	if len(errs) > 0 || string(s.Data["a"]) != "a" || string(s.Data["b"]) != "new" || s.StringData != nil || len(s.Annotations) > 0 {
		t.Errorf("got %+v, %v", s, errs)
	}
}

func TestResolvedNeedsATypeInEachRegion(t *testing.T) {
	l := &v1.Linode{LinodeSettings: v1.LinodeSettings{Image: "i"}, Regions: map[string]v1.LinodeSettings{"us-ord": {Type: "t"}}}
	if errs := validation.ValidateResolved(l, field.NewPath("v"), []string{"us-ord"}); len(errs) > 0 {
		t.Errorf("the override gives a type, yet %v", errs)
	}
	errs := validation.ValidateResolved(l, field.NewPath("v"), []string{"us-ord", "us-iad"})
	if len(errs) != 1 || errs[0].Field != "v.type" || !strings.HasSuffix(errs[0].Detail, "for us-iad") {
		t.Errorf("got %v", errs)
	}
}
