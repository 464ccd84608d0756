package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/rig"
)

// fullSandbox runs what `skein-sandbox up` does, at its limit.
func fullSandbox(b *bench) {
	c := b.startWith(rig.Options{Servers: 3, Inventory: 2 * time.Second})
	c.capProcesses(*sandboxSize + 3)
	name := fmt.Sprintf("%d machines in the sandbox", *sandboxSize)
	b.atMost(name+", Ready", seconds(func() {
		c.apply(*sandboxSize, "")
		c.awaitReady()
	}), 60, "%.0f s")
	all := func() usage {
		total := usageOf(os.Getpid()) // The simulator is here.
		for _, p := range c.processes() {
			total.cpu += usageOf(p.PID()).cpu
		}
		return total
	}
	b.pause(5 * time.Second)
	before := all()
	b.pause(20 * time.Second)
	b.atMost(name+", settled, share of a core in all", all().percentSince(before), 50, "%.0f%%")
}

// starved lets each process run for a hundredth of the time, in slices at random
// moments. Unlike a competing load, that starves them the same on any machine.
func starved(b *bench) {
	const slice, meanGap = 30 * time.Millisecond, 3 * time.Second
	size := *starvedSize
	c := b.startWith(rig.Options{Servers: 3, BinDir: b.onOneCore()})
	mostFiles := c.capProcesses(size + 3)
	c.apply(size, "\n  health: {replaceAfter: 10s}")
	c.awaitReady()

	var starving sync.WaitGroup
	end := time.Now().Add(time.Minute)
	for _, p := range c.processes() {
		starving.Go(func() {
			for time.Now().Before(end) && b.ctx.Err() == nil {
				p.Pause()
				time.Sleep(min(rand.N(2*meanGap), time.Until(end)))
				p.Resume()
				time.Sleep(slice)
			}
		})
	}
	starving.Wait()
	name := fmt.Sprintf("3 servers and %d agents on one core, starved for a minute", size)
	// The status may date from before, so it counts only once a new leader could have found silence.
	b.pause(5 * time.Second)
	b.await("every agent to be back", 200*time.Millisecond, func() bool {
		status, err := c.api.Cluster(b.ctx)
		linked := 0
		for _, s := range status.Servers {
			linked += s.Agents
		}
		return err == nil && linked >= size
	})
	c.awaitReady()
	b.atMost(name+", all Ready after", time.Since(end).Seconds(), 30, "%.0f s")
	b.pause(15 * time.Second)
	c.awaitReady()
	b.atMost(name+", replaced", c.replaced(size), 0, "%.0f")
	b.note(name+", most open files in all", "%d", mostFiles())
}

func (c *cluster) replaced(size int) float64 {
	ledger := c.Linode.Ledger()
	return float64(len(ledger.Creates) - size + len(ledger.Deletes))
}

func (c *cluster) takenForSilent() (count float64) {
	for _, e := range must(client.For[*v1.Event](c.api).List(c.ctx, client.Selector{})).Items {
		if e.Reason == "AgentSilent" {
			count++
		}
	}
	return count
}

// nanode gives one server one core, a large fleet, and then all of its agents at once.
func nanode(b *bench) {
	agents := newLoad(b.ctx)
	c := b.startOn(agents, rig.Options{BinDir: b.onOneCore()})
	name := fmt.Sprintf("0 → %d on one core", *large)
	b.note(name, "%.0f s, %.1f CPU s", seconds(func() {
		c.apply(*large, "")
		c.awaitReady()
	}), c.server().cpu)
	b.atMost(name+", peak RSS", c.server().peak, 700, "%.0f MiB")

	name = "The same, all reconnecting at once"
	links, slowest := agents.links.Load(), 0.0
	b.atMost(name+", all back", seconds(func() {
		agents.hangUpAll()
		b.await("the agents to return", 200*time.Millisecond, func() bool {
			slowest = max(slowest, seconds(func() { must(c.web.Scale(b.ctx, "web", int32(*large))) }))
			return agents.links.Load()-links >= int64(*large) && agents.linked.Load() == int64(*large)
		})
	}), 60, "%.0f s")
	c.awaitReady()
	b.atMost(name+", peak RSS", c.server().peak, 700, "%.0f MiB")
	b.atMost(name+", an operator's slowest write", slowest, 2, "%.2f s")
	b.note(name+", handshakes shed and machines taken for silent", "%.0f and %.0f", c.metric("skein_handshakes_shed_total"), c.takenForSilent())
	b.atMost(name+", replaced", c.replaced(*large), 0, "%.0f")
}
