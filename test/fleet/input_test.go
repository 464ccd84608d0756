package fleet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

func TestABadManifestIsRefusedWithItsPlaceAndNothingIsWritten(t *testing.T) {
	c := start(t, harness.Options{Config: "maxMachines: 10"})
	web := owner{Replicas: 1}
	const value = "spec.template.spec.providerSpec.value"
	for _, bad := range []struct{ manifest, place, cause string }{
		{owner{Spec: "replica: 2"}.String(), "spec.replica", "replicas"},
		{edit(web, "replicas: 1", "replicas: many"), "spec.replicas", "number"},
		{owner{Replicas: -1}.String(), "spec.replicas", ""},
		{owner{Name: "Web_1"}.String(), "metadata.name", ""},
		{owner{Drain: "timeout: soon"}.String(), "drain.timeout", "soon"},
		{edit(web, "name: well,", "name: well, tcp: {port: 80},"), "readiness[0]", ""},
		{owner{Replicas: 11}.String(), "18: spec.replicas", "maxMachines"},

		{edit(web, "us-ord", "us-odr"), value + ".region", "did you mean us-ord"},
		{edit(web, "g6-nanode-1", "g6-nanod-1"), value + ".type", "did you mean g6-nanode-1"},
		{owner{Image: "linode/debain12"}.String(), value + ".image", "did you mean linode/debian12"},
		{owner{Image: linodesim.ImageWithoutCloudInit}.String(), value + ".image", "cloud-init"},
		{edit(web, "us-ord", linodesim.RegionWithoutMetadata), value + ".region", "Metadata"},
		{owner{Value: "userData: '#!/bin/sh " + strings.Repeat("x", 15500) + "'"}.String(), value + ".userData", "bytes"},

		{owner{Spec: budget(0, 0, "")}.String(), "spec.strategy.rollingUpdate", ""},
		{owner{Spec: "strategy: {rollingUpdate: {maxSurge: 10 percent}}"}.String(), "rollingUpdate.maxSurge", "%"},
		{edit(web, "value: {", "valueFrom: {machineClass: {name: small}}, value: {"), "providerSpec", "valueFrom"},
		{owner{Template: "providerConfig: {value: {type: g6-nanode-1}}"}.String(), "providerConfig", "providerSpec"},
		{owner{Class: "absent"}.String(), "valueFrom.machineClass", "absent"},
		{owner{Kind: pool, Spec: "failureDomains: []"}.String(), "spec.failureDomains", ""},
		{owner{Kind: pool, Spec: "failureDomains: [us-ord, us-ord]"}.String(), "spec.failureDomains[1]", ""},
		{owner{Kind: pool, Spec: "failureDomains: [us-ord], weights: {us-iad: 2}"}.String(), "spec.weights", "us-iad"},

		{owner{Template: "config: {bundle: absent}"}.String(), "config.bundle", "absent"},
		{owner{Spec: "strategy: {soak: -1m}"}.String(), "soak", "negative"},
	} {
		c.WriteFile("bad.yaml", owner{Name: "good", Replicas: 1}.String()+bad.manifest)
		c.refused("apply -f bad.yaml", "bad.yaml:", bad.place, bad.cause)
	}
	c.refused("get deployment/good", "good")
	c.ledger(0, 0)
}

func TestApplyWarnsAndGoesOnWhenLinodeCannotBeAsked(t *testing.T) {
	c := start(t, harness.Options{})
	end := c.Linode.Inject(linodesim.Fault{Kind: linodesim.Outage})
	c.Must(mentions(c.Apply(owner{Replicas: 1}.String()).Stderr, "arning", "Linode"))
	end()
	c.skein("rollout status deployment/web")
	c.ledger(1, 0)
}

func TestABundleThatLeavesItsFolderOrIsTooLargeIsRefused(t *testing.T) {
	c := start(t, harness.Options{})
	site := c.site("one")
	link := filepath.Join(c.WorkDir, "site", "outside")
	c.Must(os.Symlink("../elsewhere", link))
	c.expect(c.TryApply(site), 1, "spec.path", "outside")
	c.Must(os.Remove(link))

	c.Must(os.Truncate(c.WriteFile("site/huge", ""), 513<<20))
	c.expect(c.TryApply(site), 1, "spec.path", "512 MiB")
	c.WriteFile("site/.skeinignore", "huge\n")
	c.Apply(site)
}
