package kinds

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestAutoscaleMistakesHaveTheirPlace(t *testing.T) {
	const cpu = "metrics: [{cpu: {target: 60}}]"
	query := func(url string) string {
		return `{max: 3, metrics: [{prometheus: {url: "` + url + `", query: up, perMachine: 0.5}}]}`
	}
	schedule := func(fields string) string { return "{min: 0, max: 3, schedules: [{name: a, for: 1s, " + fields + "}]}" }
	for autoscale, want := range map[string]string{
		"{max: 3, warmup: 0s, scaleIn: {after: 1s}, " + cpu + "}": "",
		query("https://prom.example/a"):                           "",
		schedule(`cron: "@daily", min: 3`):                        "",
		"{min: 4, max: 3, " + cpu + "}":                           "min: 4 is above",
		"{" + cpu + "}":                                           "max: give",
		"{min: 0, max: 3, " + cpu + "}":                           "min: with no machines",
		"{max: 3}":                                                "metrics: give",
		"{max: 3, maxMonthlyCost: 0, " + cpu + "}":                "maxMonthlyCost: must be a number above 0",
		"{max: 3, " + cpu + "}, slots: {}":                        ": cannot be used with spec.slots",
		"{max: 3, metrics: [{cpu: {target: 0.6}}]}":               "metrics[0].cpu.target: must be a percentage",
		"{max: 3, metrics: [{cpu: {target: 60%}}]}":               "metrics[0].cpu.target: must be a number",
		"{max: 3, metrics: [{exec: {target: 1}}]}":                "metrics[0].exec.command: give",
		query("http://169.254.169.254"):                           "metrics[0].prometheus.url: link-local",
		query("http://a:b@prom"):                                  "metrics[0].prometheus.url: holds a password",
		schedule(`cron: "0 8 * *", min: 1`):                       `schedules[0].cron: "0 8 * *" is not`,
		schedule(`cron: "@daily", timeZone: Berlin, min: 1`):      `schedules[0].timeZone: "Berlin" is not`,
		schedule(`cron: "@daily", min: 4`):                        "schedules[0].min: 4 is above",
	} {
		data, err := yaml.YAMLToJSON([]byte("{apiVersion: skein.dev/v1, kind: MachineDeployment, metadata: {name: web}, spec: {autoscale: " + autoscale +
			", template: {spec: {providerSpec: {value: {region: us-ord, type: a, image: b}}}}}}"))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		_, _, errs := Read(data)
		for _, e := range errs {
			got = append(got, strings.TrimPrefix(strings.TrimPrefix(e.Field, "spec.autoscale"), ".")+": "+e.Detail)
		}
		if len(got) > 1 || (want == "") != (len(got) == 0) || !strings.HasPrefix(strings.Join(got, ""), want) {
			t.Errorf("%s: %q, want %q", autoscale, got, want)
		}
	}
}
