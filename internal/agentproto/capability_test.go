package agentproto

import (
	"slices"
	"testing"

	"github.com/skein-fleet/skein/pkg/api/host"
)

func TestLackingNamesWhatAnAgentWouldIgnore(t *testing.T) {
	web := Code{Groups: []string{"web"}}
	check := func(c host.HTTPCheck) []host.Check { return []host.Check{{TCP: &host.Port{}}, {HTTP: &c}} }
	for name, c := range map[string]struct {
		orders *Orders
		want   []Capability
	}{
		"frozen":        {nil, nil},
		"first release": {&Orders{Config: &Config{}, Secrets: []SecretFile{{Path: "a", Roll: true}}, Readiness: check(host.HTTPCheck{Port: 80})}, nil},
		"secrets":       {&Orders{Secrets: []SecretFile{{Mode: "0640"}, {Owner: "app"}}}, []Capability{CapabilitySecretAccess}},
		"checks":        {&Orders{Readiness: check(host.HTTPCheck{HTTPS: true, Headers: &host.Headers{"Host": "a"}})}, []Capability{CapabilityHTTPHeaders, CapabilityHTTPS}},
		"apply":         {&Orders{Config: &Config{Code: web}}, []Capability{CapabilityGroups}},
		"dry run":       {&Orders{DryRuns: []DryRun{{Code: web}}}, []Capability{CapabilityGroups}},
	} {
		for _, old := range []*Report{nil, {}} {
			if got := c.orders.Lacking(old); !slices.Equal(got, c.want) {
				t.Errorf("%s: an old agent lacks %v, want %v", name, got, c.want)
			}
		}
		if got := c.orders.Lacking(&Report{Capabilities: Capabilities()}); got != nil {
			t.Errorf("%s: this release lacks %v", name, got)
		}
	}
}
