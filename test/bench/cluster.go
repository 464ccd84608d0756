package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/sandbox/rig"
)

// cluster is a running installation with one deployment, named web.
type cluster struct {
	*bench
	*rig.Rig
	api *client.Client
	web client.Objects[*v1.MachineDeployment]
}

func (b *bench) start(servers int, linode linodesim.Options) *cluster {
	return b.startBeating(servers, linode, 10*time.Second)
}

func (b *bench) startBeating(servers int, linode linodesim.Options, heartbeat time.Duration) *cluster {
	return b.startWith(rig.Options{Servers: servers, Linode: linode, Heartbeat: heartbeat})
}

func (b *bench) folder() string {
	dir := must(os.MkdirTemp("", "skein-bench-"))
	b.cleanups = append(b.cleanups, func() { os.RemoveAll(dir) })
	return dir
}

func (b *bench) startWith(opts rig.Options) *cluster {
	opts.Dir, opts.BinDir = b.folder(), cmp.Or(opts.BinDir, *binDir)
	opts.Inventory, opts.Config = cmp.Or(opts.Inventory, time.Minute), "maxMachines: 20000\n"+opts.Config
	r := must(rig.Start(b.ctx, opts))
	b.cleanups = append(b.cleanups, r.Close)
	api := must(client.Load(r.AdminConfig))
	return &cluster{b, r, api, client.For[*v1.MachineDeployment](api)}
}

// startWithLoad answers each instance with the load generator, not an agent process.
func (b *bench) startWithLoad(servers int) (*cluster, *load) {
	agents := newLoad(b.ctx)
	return b.startOn(agents, rig.Options{Servers: servers}), agents
}

func (b *bench) startOn(agents *load, options rig.Options) *cluster {
	options.Linode.Backend, options.Heartbeat = agents, 10*time.Second
	c := b.startWith(options)
	b.cleanups = append(b.cleanups, agents.close)
	return c
}

func (c *cluster) server() usage { return usageOf(c.Servers()[0].PID()) }

func (c *cluster) run(program string, args ...string) {
	if out, err := c.Command(c.ctx, program, args...).CombinedOutput(); err != nil {
		check(fmt.Errorf("%s %v: %w: %.300s", program, args, err, out))
	}
}

func (c *cluster) write(name string, content []byte) string {
	path := filepath.Join(c.Dir, name)
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, content, 0o755))
	return path
}

// manifest writes the deployment. Extra lines go under its template's spec.
func (c *cluster) manifest(replicas int, image, extra string) string {
	return c.write("web.yaml", fmt.Appendf(nil, `
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: web}
spec:
  replicas: %d
  template:
    spec:
      providerSpec: {value: {region: us-ord, type: g6-nanode-1, image: linode/%s}}
      %s
`, replicas, image, extra))
}

// execBundle adds a bundle, whose programs do nothing, to a manifest's extra lines.
func (c *cluster) execBundle() string {
	c.write("site/check", []byte("#!/bin/sh\n"))
	c.write("site/apply", []byte("#!/bin/sh\n"))
	return "config: {bundle: site, maxParallel: 1000}\n---\n" +
		"{apiVersion: skein.dev/v1, kind: ConfigBundle, metadata: {name: site}, spec: {engine: exec, path: site}}"
}

func (c *cluster) apply(replicas int, extra string) {
	c.run("skein", "apply", "-f", c.manifest(replicas, "debian12", extra))
}

func (c *cluster) scale(replicas int) { must(c.web.Scale(c.ctx, "web", int32(replicas))) }

func (c *cluster) awaitReady() {
	c.await("the fleet to be Ready", 100*time.Millisecond, func() bool {
		web := must(c.web.Get(c.ctx, "web"))
		return web.Status.ObservedGeneration == web.Generation && meta.IsStatusConditionTrue(web.Status.Conditions, v1.ConditionReady)
	})
}

func (c *cluster) raftIndex() uint64 { return must(c.api.Cluster(c.ctx)).Servers[0].Index }

// reactionTime is the median, in milliseconds, from sending a scale-up to Linode's receiving the create.
func (c *cluster) reactionTime(replicas int) float64 {
	return median(11, func() float64 {
		hold := c.Linode.Hold(linodesim.OpCreate, linodesim.BeforeEffect)
		defer c.awaitReady()
		defer hold.Release()
		replicas++
		start, arrived := time.Now(), make(chan time.Duration)
		go func() {
			<-hold.Arrived()
			arrived <- time.Since(start)
		}()
		c.scale(replicas)
		return (<-arrived).Seconds() * 1000
	})
}
