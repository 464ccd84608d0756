package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/sandbox/rig"
)

var keyServers = flag.Int("key-servers", 1, "how many servers the keys group starts")

const probeClass = "{apiVersion: skein.dev/v1, kind: MachineClass, metadata: {name: probe}, spec: {providerSpec: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}}}}"

// writesDuring annotates an unused class every 20 ms while work runs. It returns the slowest write in milliseconds, and how many failed.
func (c *cluster) writesDuring(work func()) (slowest, failed float64) {
	ctx, stop := context.WithCancel(c.ctx)
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stop()
	writing.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			began := time.Now()
			_, err := client.For[*v1.MachineClass](c.api).Patch(c.ctx, "probe", map[string]v1.TemplateMeta{"metadata": {Annotations: map[string]string{"n": fmt.Sprint(n)}}})
			if slowest = max(slowest, time.Since(began).Seconds()*1000); err != nil {
				failed++
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
	work()
	return
}

// countSilent counts, from now on, the machines that are ever marked as unheard.
func (c *cluster) countSilent() func() float64 {
	ctx, stop := context.WithCancel(c.ctx)
	silent, done := map[string]bool{}, make(chan struct{})
	synced := make(chan struct{})
	go func() {
		defer close(done)
		ready := sync.OnceFunc(func() { close(synced) })
		defer ready()
		for change, err := range client.For[*v1.Machine](c.api).Watch(ctx, client.Selector{}) {
			if err != nil {
				silent["the watch failed"] = ctx.Err() == nil
				return
			} else if change.Type == client.Synced {
				ready()
				continue
			}
			for _, condition := range change.Object.Status.Conditions {
				if condition.Type == v1.ConditionAgentConnected && condition.Status != "True" {
					silent[change.Object.Name] = true
				}
			}
		}
	}()
	<-synced
	return func() (n float64) {
		stop()
		<-done
		for _, counts := range silent {
			if counts {
				n++
			}
		}
		return n
	}
}

func keysAndScopes(b *bench) {
	agents, dir := newLoad(b.ctx), must(os.MkdirTemp("", "skein-bench-"))
	b.cleanups = append(b.cleanups, func() { os.RemoveAll(dir) })
	c := b.startWith(rig.Options{Servers: *keyServers, Linode: linodesim.Options{Backend: agents}, Heartbeat: 10 * time.Second, Config: "backups: {every: 15s, keep: 1000, dir: " + dir + "}"})
	b.cleanups = append(b.cleanups, agents.close)
	c.run("skein", "apply", "-f", c.write("probe.yaml", []byte(probeClass)))
	c.apply(*large, "")
	c.awaitReady()
	b.pause(15 * time.Second)

	before := len(must(os.ReadDir(dir)))
	slowest, failed := c.writesDuring(func() { b.pause(32 * time.Second) })
	b.atMost(fmt.Sprintf("Slowest write during %d backups of %d machines", len(must(os.ReadDir(dir)))-before, *large), slowest, 100, "%.0f ms")
	b.atMost("The same, failed writes", failed, 0, "%.0f")

	user := must(c.api.AddUser(b.ctx, v1.UserRequest{Name: "team", Role: v1.RoleOperator, Scope: []string{"shop-*", "cache", "web*"}}))
	scoped := must(client.Load(c.write("team.config", []byte(user.Config))))
	must(scoped.WhoAmI(b.ctx))
	var ratios []float64
	for range 9 { // In pairs, so that both meet the same load.
		list := func(api *client.Client) float64 {
			return seconds(func() { must(client.For[*v1.Machine](api).List(b.ctx, client.Selector{})) })
		}
		ratios = append(ratios, list(scoped)/list(c.api))
	}
	slices.Sort(ratios)
	b.atMost(fmt.Sprintf("A scoped list of %d machines against an admin's, median", *large), ratios[len(ratios)/2], 1.1, "%.2f×")

	silent := c.countSilent()
	for _, args := range [][]string{{"cluster", "rotate-key"}, {"cluster", "rotate-ca", "--wait"}} {
		var took float64
		slowest, failed := c.writesDuring(func() { took = seconds(func() { c.run("skein", args...) }) })
		b.atMost(fmt.Sprintf("`%s` with %d agents", args[1], *large), took, 300, "%.1f s")
		b.atMost("The same, failed writes", failed, 0, "%.0f")
		b.note("The same, slowest write", "%.0f ms", slowest)
	}
	b.pause(35 * time.Second)
	b.atMost("Both rotations, machines taken for silent", silent(), 0, "%.0f")
}

func idleServers(b *bench) {
	for _, config := range []string{"", "backups: {dir: backups}"} {
		c := b.startWith(rig.Options{Servers: 1, Heartbeat: 10 * time.Second, Config: config})
		b.pause(3 * time.Second)
		b.atMost(fmt.Sprintf("Idle server with %q, RSS", config), c.server().rss, 30, "%.1f MiB")
		c.Close()
	}
}
