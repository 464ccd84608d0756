package main

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// largeApplies changes two Secrets in each of many fleets at once, and times other writes meanwhile.
func largeApplies(b *bench) {
	for _, replicas := range []int{0, 1} {
		small := b.manyFleets(100, replicas).changeSecrets("an admin")
		c := b.manyFleets(1000, replicas)
		what := fmt.Sprintf("Changing 2,000 Secrets in 1,000 fleets of %d", replicas)
		for i, how := range [][]string{{"an admin"}, {"a scoped user", "--config", c.scoped}, {"a scoped user with `--max-deletes`", "--config", c.scoped, "--max-deletes", "0"}} {
			cost := c.changeSecrets(how[0], how[1:]...)
			b.atMost(fmt.Sprintf("%s, as %s: slowest other write", what, how[0]), cost.slowest, 250, "%.0f ms")
			if b.note("The same, the server's CPU", "%.2f s", cost.cpu); i == 0 {
				b.atMost("The same, against a tenth of it", cost.cpu/small.cpu, 15, "%.1f×")
			}
		}
		c.Close()
	}
}

// fleets is a cluster of many small fleets, each with two Secrets.
type fleets struct {
	*cluster
	count, version int
	// scoped is the config of a user whose scope has them all.
	scoped string
}

func (b *bench) manyFleets(count, replicas int) *fleets {
	started, _ := b.startWithLoad(1)
	c := &fleets{cluster: started, count: count}
	c.write("site/check", []byte("#!/bin/sh\n"))
	c.write("site/apply", []byte("#!/bin/sh\n"))
	manifest := bytes.NewBuffer(c.secrets())
	manifest.WriteString(probeClass + "\n---\n{apiVersion: skein.dev/v1, kind: ConfigBundle, metadata: {name: shop-site}, spec: {engine: exec, path: site}}\n")
	for i := range count {
		fmt.Fprintf(manifest, `---
{apiVersion: skein.dev/v1, kind: MachineDeployment, metadata: {name: shop-%d}, spec: {replicas: %d, strategy: {soak: 0s}, template: {spec: {
  providerSpec: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}},
  config: {bundle: shop-site, secrets: [{name: shop-%d, key: value, path: /etc/a}, {name: shop-%d, key: value, path: /etc/b}]}}}}}
`, i, replicas, 2*i, 2*i+1)
	}
	c.run("skein", "apply", "-f", c.write("fleets.yaml", manifest.Bytes()))
	c.scoped = c.write("team.config", []byte(must(c.api.AddUser(b.ctx, v1.UserRequest{Name: "team", Role: v1.RoleOperator, Scope: []string{"shop-*"}})).Config))
	return c
}

// secrets returns every Secret with a new value.
func (c *fleets) secrets() (manifest []byte) {
	c.version++
	for i := range 2 * c.count {
		manifest = fmt.Appendf(manifest, "{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: shop-%d}, stringData: {value: password-%d-%d}}\n---\n", i, i, c.version)
	}
	return manifest
}

// applyCost is in seconds of the server's CPU, and milliseconds for the slowest other write.
type applyCost struct{ cpu, slowest float64 }

// changeSecrets returns the medians of three applies. Other writes are timed until the fleets have taken each.
func (c *fleets) changeSecrets(who string, flags ...string) applyCost {
	var cpu, slowest []float64
	for range 3 {
		c.awaitAllReady()
		file, before := c.write("secrets.yaml", c.secrets()), c.server().cpu
		wait, failed := c.writesDuring(func() {
			c.run("skein", append([]string{"apply", "-f", file}, flags...)...)
			cpu = append(cpu, (c.server().cpu - before))
			c.pause(2 * time.Second)
		})
		if slowest = append(slowest, wait); failed > 0 {
			check(fmt.Errorf("%.0f writes failed during the apply by %s", failed, who))
		}
	}
	slices.Sort(cpu)
	slices.Sort(slowest)
	return applyCost{cpu[1], slowest[1]}
}

func (c *fleets) awaitAllReady() {
	c.await("every fleet to be Ready", time.Second, func() bool {
		return !slices.ContainsFunc(must(c.web.List(c.ctx, client.Selector{})).Items, func(d *v1.MachineDeployment) bool {
			return d.Status.ObservedGeneration != d.Generation || !meta.IsStatusConditionTrue(d.Status.Conditions, v1.ConditionReady)
		})
	})
}
