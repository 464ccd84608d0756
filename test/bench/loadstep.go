package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// loadSteps times the way from a rise in load to Linode, at any moment between heartbeats.
func loadSteps(b *bench) {
	const heartbeat, steps = time.Second, 8
	for _, kind := range []string{"prometheus", "exec"} {
		c := b.startBeating(3, linodesim.Options{}, heartbeat)
		metric := `exec: {command: [sh, -c, "cat load || echo 0"], target: 10}`
		if kind == "prometheus" {
			metric = fmt.Sprintf("prometheus: {url: %q, query: load, perMachine: 10}", c.LoadURL)
		}
		c.apply(1, "\n  autoscale: {max: 20, warmup: 1s, metrics: [{"+metric+"}]}")
		c.awaitReady()
		carrier, slowest := filepath.Join(c.Agents()[0].StateDir, "load"), 0.0
		for step := 1; step <= steps; step++ {
			b.pause(2*heartbeat + rand.N(heartbeat))
			load, hold := fmt.Sprint(10*step+5), c.Linode.Hold(linodesim.OpCreate, linodesim.BeforeEffect)
			slowest = max(slowest, seconds(func() {
				check(c.Load.Set(load))
				check(os.Rename(c.write("load", []byte(load)), carrier))
				select {
				case <-hold.Arrived():
				case <-time.After(time.Minute):
					check(fmt.Errorf("a load of %s bought no machine", load))
				}
			}))
			hold.Release()
			c.awaitReady()
		}
		b.atMost(fmt.Sprintf("Load step → create reaches Linode, by %s, slowest of %d", kind, steps), slowest/heartbeat.Seconds(), 2, "%.2f heartbeats")
		b.pause(3 * heartbeat)
		index := c.raftIndex()
		b.pause(15 * heartbeat)
		b.atMost("Raft writes in 15 heartbeats of a settled fleet, by "+kind, float64(c.raftIndex()-index), 0, "%.0f")
	}
}
