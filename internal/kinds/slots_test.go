package kinds

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func readStateful(spec, template string) (v1.Object, string) {
	o, _, errs := Read(fmt.Appendf(nil, `{"apiVersion": "skein.dev/v1", "kind": "MachineDeployment", "metadata": {"name": "db"}, "spec": {%s,
		"template": {"spec": {"providerSpec": {"value": {"region": "us-ord", "type": "g6-nanode-1", "image": "linode/debian12"}}%s}}}}`, spec, template))
	if len(errs) == 0 {
		return o, ""
	}
	return o, errs.ToAggregate().Error()
}

func volumesAt(paths ...string) string {
	var volumes []string
	for i, path := range paths {
		volumes = append(volumes, fmt.Sprintf(`{"name": "v%d", "sizeGB": 10, "mountPath": %q}`, i, path))
	}
	return `"slots": {"volumes": [` + strings.Join(volumes, ",") + "]}"
}

func TestSlotsChangeTheDefaults(t *testing.T) {
	o, errs := readStateful(volumesAt("/srv/data/", "/srv/data2"), "")
	spec := o.(*v1.MachineDeployment).Spec
	budget, v := spec.Strategy.RollingUpdate, spec.Slots.Volumes[0]
	if got := fmt.Sprint(errs, budget.MaxSurge, budget.MaxUnavailable, v); got != "0 1 {v0 10 /srv/data ext4}" {
		t.Error(got)
	}
}

func TestUnsafeSlotsAndDiscoveryAreRefused(t *testing.T) {
	for _, c := range []struct{ spec, template, want string }{
		{volumesAt("data"), "", "absolute path"},
		{volumesAt("/srv/../etc"), "", "absolute path"},
		{volumesAt("/"), "", "belongs to the system"},
		{volumesAt("/var/lib"), "", "belongs to the system"},
		{volumesAt("/srv/a\nWhat=x"), "", "letters, digits"},
		{volumesAt("/srv/a", "/srv//a/"), "", `volume "v0" is mounted on`},
		{volumesAt("/srv/a/b", "/srv/a"), "", `volume "v0" is mounted on`},
		{volumesAt("/srv/a"), `, "discovery": [{"fleet": "db", "path": "/srv/a/peers"}]`, "inside volume"},
		{`"slots": {"volumes": [{"name": "a", "sizeGB": 9}]}`, "", "between 10 and"},
		{`"slots": {"volumes": [{"name": "a", "sizeGB": 10, "filesystem": "xfs"}]}`, "", "only attached"},
		{`"slots": {"volumes": [{"name": "a", "sizeGB": 10}, {"name": "a", "sizeGB": 10}]}`, "", "already named"},
		{`"slots": null`, "", "has no value"},
		{`"slots": {"dns": {}}`, "", "domainID"},
		{`"slots": {}, "replicas": 1001`, "", "at most 1000"},
		{`"slots": {}, "strategy": {"rollingUpdate": {"maxSurge": "10%"}}`, "", "no surge"},
		{`"slots": {}, "strategy": {"rollingUpdate": {"maxUnavailable": 0}}`, "", "both 0"},
		{`"slots": {}, "health": {"keepFailed": {"count": 1}}`, "", "skein protect"},
		{`"replicas": 1`, `, "discovery": [{"fleet": "db", "path": "a", "template": "\n{{end}}"}]`, "line 2"},
		{`"replicas": 1`, `, "discovery": [{"fleet": "db", "path": "a"}, {"fleet": "web", "path": "./a"}]`, "already written"},
	} {
		if _, errs := readStateful(c.spec, c.template); !strings.Contains(errs, c.want) {
			t.Errorf("%s%s: got %q, want %q", c.spec, c.template, errs, c.want)
		}
	}
}
