package revision

import (
	"encoding/json"
	"testing"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// stored is a revision as the first release wrote it.
const stored = `{"template": {"metadata": {"labels": {"role": "web"}}, "spec": {
	"providerSpec": {"value": {"region": "us-ord", "type": "g6-standard-1", "image": "linode/debian12", "tags": ["web"],
		"authorizedUsers": ["ops"], "privateIP": true, "firewallID": 7, "vpc": {"subnetID": 3, "nat1to1": true}, "userData": "#!/bin/sh\n",
		"nodeBalancers": [{"id": 1, "configID": 2, "port": 80, "drainDelay": "30s"}]}},
	"readiness": [{"name": "page", "http": {"port": 80, "path": "/"}, "period": "10s", "timeout": "5s", "failureThreshold": 3}],
	"drain": {"timeout": "1h", "onTimeout": "DeleteIfLost", "steps": [{"stopUnit": "nginx.service"}]},
	"config": {"bundle": "site", "facts": {"role": "web"}, "timeout": "30m", "maxParallel": 1,
		"resolved": {"engine": "puppet", "digest": "sha256:00"}}}}}`

func load(t *testing.T) *state.Revision {
	var rev state.Revision
	if err := json.Unmarshal([]byte(stored), &rev); err != nil {
		t.Fatal(err)
	}
	return &rev
}

// Machines store these hashes. If this test fails, the change would make an
// upgrade roll every fleet: fix the change, not the hashes.
func TestAnUpgradeKeepsEveryHash(t *testing.T) {
	rev := load(t)
	h := In(rev, "").Hashes
	if got, want := [4]string{h.Instance, h.InPlace, h.Live, identity(rev)}, [4]string{"ae536cd7533c766b", "c85c611b93c9ebe7", "8aff9a5b7bef4320", "7447a42dc0dcf7da"}; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachChangeDoesWhatItsFieldCallsFor(t *testing.T) {
	type effect struct{ replaces, inPlace, live bool }
	replaces, inPlace, live, nothing := effect{replaces: true}, effect{inPlace: true}, effect{live: true}, effect{}
	for name, c := range map[string]struct {
		edit func(*v1.Template, *v1.Linode)
		want effect
	}{
		"region":            {func(_ *v1.Template, v *v1.Linode) { v.Region = "us-iad" }, replaces},
		"type":              {func(_ *v1.Template, v *v1.Linode) { v.Type = "g6-standard-2" }, replaces},
		"image":             {func(_ *v1.Template, v *v1.Linode) { v.Image = "linode/debian13" }, replaces},
		"vpc":               {func(_ *v1.Template, v *v1.Linode) { v.VPC = nil }, replaces},
		"userData":          {func(_ *v1.Template, v *v1.Linode) { v.UserData = "" }, replaces},
		"failureDomain":     {func(t *v1.Template, _ *v1.Linode) { t.Spec.FailureDomain = "us-iad" }, replaces},
		"readiness":         {func(t *v1.Template, _ *v1.Linode) { t.Spec.Readiness = nil }, inPlace},
		"facts":             {func(t *v1.Template, _ *v1.Linode) { t.Spec.Config.Facts = nil }, inPlace},
		"digest":            {func(t *v1.Template, _ *v1.Linode) { t.Spec.Config.Resolved.Digest = "sha256:01" }, inPlace},
		"drain":             {func(t *v1.Template, _ *v1.Linode) { t.Spec.Drain.Steps = nil }, live},
		"labels":            {func(t *v1.Template, _ *v1.Linode) { t.Metadata.Labels = nil }, live},
		"tags":              {func(_ *v1.Template, v *v1.Linode) { v.Tags = nil }, live},
		"nodeBalancers":     {func(_ *v1.Template, v *v1.Linode) { v.NodeBalancers = nil }, live},
		"authorizedUsers":   {func(_ *v1.Template, v *v1.Linode) { v.AuthorizedUsers = nil }, nothing},
		"false written out": {func(_ *v1.Template, v *v1.Linode) { v.BackupsEnabled = new(false) }, nothing},
		"another region's override": {func(_ *v1.Template, v *v1.Linode) {
			v.Regions = map[string]v1.LinodeSettings{"us-iad": {Type: "g6-standard-2"}}
		}, nothing},
	} {
		rev := load(t)
		before := In(rev, "").Hashes
		c.edit(&rev.Template, rev.Template.Spec.ProviderSpec.Value)
		after := In(rev, "").Hashes
		if got := (effect{before.Instance != after.Instance, before.InPlace != after.InPlace, before.Live != after.Live}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
