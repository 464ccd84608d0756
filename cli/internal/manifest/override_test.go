package manifest

import (
	"strings"
	"testing"
)

const overridden = `
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: web, labels: &shared {app: shop}}
spec:
  template:
    metadata: {labels: *shared}
    spec:
      providerConfig: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}}
      config: {bundle: site}
      readiness: [{name: up, http: {port: 80}}]
---
{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: db}, stringData: {a: b}}
`

func withOverrides(args ...string) (string, error) {
	var overrides []Override
	for _, arg := range args {
		o, err := ParseOverride(arg)
		if err != nil {
			return "", err
		}
		overrides = append(overrides, o)
	}
	set, err := Read([]string{"-"}, strings.NewReader(overridden), Options{Overrides: overrides})
	if err != nil {
		return "", err
	}
	return string(set.Documents[0].JSON) + string(set.Documents[1].JSON), nil
}

func TestTheSchemaTypesAnOverride(t *testing.T) {
	const facts = "spec.template.spec.config.facts"
	for arg, want := range map[string]string{
		facts + ".version=1.10":                                  `"facts":{"version":"1.10"}`,
		facts + ".on=true":                                       `"on":"true"`,
		facts + `.x=a=b, {c: "d"} #`:                             `"x":"a=b, {c: \"d\"} #"`,
		facts + ".empty=":                                        `"empty":""`,
		facts + "={v: 1.10, n: null}":                            `"facts":{"v":"1.10","n":"null"}`,
		"md/web:spec.replicas=010":                               `"replicas":10`,
		"spec.paused=true":                                       `"paused":true`,
		"spec.strategy.rollingUpdate.maxSurge=25%":               `"maxSurge":"25%"`,
		"spec.strategy.rollingUpdate.maxSurge=2":                 `"maxSurge":2`,
		"spec.template.spec.readiness[0].http.port=81":           `"http":{"port":81}`,
		"spec.template.spec.readiness=null":                      `"readiness":null`,
		"spec.template.spec.providerSpec.value.tags=[abc, 1.10]": `"image":"linode/debian12","tags":["abc","1.10"]`,
		"spec.template.spec.providerSpec.value.tags[0]=abc":      `"tags":["abc"]`,
		"metadata.labels.app=x":                                  `"metadata":{"labels":{"app":"shop"}}`, // The alias keeps its value.
		"metadata.labels.example.com/team=a":                     `"name":"db","labels":{"example.com/team":"a"}`,
		"secret/db:stringData[tls.key]=007":                      `"tls.key":"007"`,
	} {
		if got, err := withOverrides(arg); err != nil || !strings.Contains(got, want) {
			t.Errorf("%s: want %s, got %s %v", arg, want, got, err)
		}
	}
}

func TestABadOverrideIsRefusedWithItsCause(t *testing.T) {
	for arg, want := range map[string]string{
		"hush":                                   "needs [KIND/NAME:]PATH=VALUE",
		"spec..replicas=1":                       "write the path as in",
		"spec.replica=hush":                      "did you mean spec.replicas?",
		"spec.facts.version=1":                   "did you mean spec.template.spec.config.facts.version?",
		"spec.zzzzzz=1":                          "skein explain machinedeployment.spec",
		"spec.replicas=hush":                     "--set spec.replicas: the value must be a whole number",
		"spec.replicas=":                         "whole number",
		"spec.replicas=-1":                       "--set spec.replicas: spec.replicas: must be between",
		"spec.replicas.n=1":                      "no fields",
		"spec.paused=yes":                        "true or false",
		"status.replicas=1":                      "cannot be set",
		"md/wob:spec.paused=1":                   "do not declare machinedeployment/wob; they have machinedeployment/web, secret/db",
		"secret/db:spec.x=hush":                  "a Secret has no field spec",
		"thing/web:spec.x=1":                     "is not a kind",
		"spec.template.spec.readiness.name=a":    "is a list",
		"spec.template.spec.readiness[2].name=a": "[1] adds to its end",
		"spec.template.spec.readiness=hush":      "must be a list",
	} {
		if _, err := withOverrides(arg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: want %q, got %v", arg, want, err)
		}
	}
}
