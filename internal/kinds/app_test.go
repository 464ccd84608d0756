package kinds

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestMistakesInAnApplicationOrAJobNameThemselves(t *testing.T) {
	fleet := func(spec, app string) string {
		return `{kind: MachineDeployment, spec: {` + spec + ` template: {spec: {providerSpec: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}}, ` + app + `}}}`
	}
	job := func(spec string) string { return `{kind: Job, spec: {fleet: web, ` + spec + `}` }
	for manifest, want := range map[string]string{
		fleet("", "app: {}"): "app: Required value: set one of image and bundle",
		fleet("", "app: {image: a.test/b, bundle: b, command: [x]}"):      "set only one of image and bundle",
		fleet("", "app: {image: 'a.test/Shop:1'}"):                        "is not an image's name",
		fleet("", "app: {image: 'a.test/shop:${{ v }}'}"):                 "--var",
		fleet("", "app: {bundle: b}"):                                     "app.command: Required",
		fleet("", "app: {bundle: b, command: [x], pullSecret: p}"):        "only an image is pulled",
		fleet("", "app: {image: a.test/bb, health: /up}"):                 "give the port on which health answers",
		fleet("", "app: {image: a.test/bb, port: 70000}"):                 "app.port",
		fleet("", "app: {image: a.test/bb, digest: 'sha256:0'}"):          "Skein writes this field",
		fleet("", "app: {image: a.test/bb, env: {1A: x}}"):                "does not start with a digit",
		fleet("", "app: {image: a.test/bb, env: {SKEIN_A: x}}"):           "Skein's own",
		fleet("", `app: {image: a.test/bb, env: {A: "\0"}}`):              "NUL",
		fleet("", "app: {image: a.test/bb, port: 80, env: {PORT: '81'}}"): "Skein sets PORT to app.port",
		fleet("", "app: {image: a.test/bb, envFrom: [a, a]}"):             "already listed",
		fleet("", "app: {image: a.test/bb, mounts: [data]}"):              "must be an absolute path",
		fleet("", "app: {image: a.test/bb, mounts: ['/a:/b']}"):           "the same path inside a container",
		fleet("", "app: {image: a.test/bb, mounts: [/var/lib]}"):          "holds the agent's key",
		fleet("after: [web],", "app: {image: a.test/bb}"):                 "cannot wait for itself",
		fleet("release: {command: [x]},", ""):                             "has no code to run it with",
		job("command: []"):                                                "spec.command: Required",
		job("command: [x], schedule: {cron: '0 3 * *'}"):                  "is not a cron line",
		job("command: [x], schedule: {cron: '@daily', timeZone: Berlin}"): "is not a time zone",
		job("command: [x], machines: all"):                                "did you mean",
		job("command: [x], retries: 11"):                                  "between 0 and 10",
	} {
		data, err := yaml.YAMLToJSON([]byte(manifest + ", apiVersion: skein.dev/v1, metadata: {name: web}}"))
		if err != nil {
			t.Fatal(manifest, err)
		}
		if _, _, errs := Read(data); len(errs) != 1 || !strings.Contains(errs[0].Error(), want) {
			t.Errorf("%s gives %v, not %q", manifest, errs, want)
		}
	}
}
