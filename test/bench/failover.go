package main

import (
	"context"
	"fmt"
	"runtime"
	"time"
)

func failover(b *bench) {
	c, _ := b.startWithLoad(3)
	c.apply(1, "")
	replicas, starts := 1, 0.0
	b.atMost("Leader killed → next write, median", median(7, func() float64 {
		leader := must(c.WaitLeader(b.ctx))
		replicas++
		took := seconds(func() {
			leader.Kill()
			c.scale(replicas)
		})
		starts = max(starts, seconds(func() { check(leader.Start(b.ctx)) }))
		check(c.WaitHealthy(b.ctx))
		return took
	}), 2, "%.2f s")
	b.atMost("Server started → answering, slowest", starts, 1, "%.2f s")

	term := c.metric("skein_raft_term")
	busy, stop := context.WithCancel(b.ctx)
	defer stop()
	for range runtime.GOMAXPROCS(0) {
		go func() {
			for busy.Err() == nil {
				runtime.Gosched()
			}
		}()
	}
	for range 100 {
		replicas++
		c.scale(replicas)
		b.pause(200 * time.Millisecond)
	}
	b.atMost("Elections in 20 s of writes with every core busy", c.metric("skein_raft_term")-term, 0, "%.0f")
}

func largeFailover(b *bench) {
	c, agents := b.startWithLoad(3)
	c.apply(*large, "")
	c.awaitReady()
	leader, links := must(c.WaitLeader(b.ctx)), agents.links.Load()
	took := seconds(func() {
		leader.Kill()
		b.await("the agents to return", 100*time.Millisecond, func() bool { return agents.links.Load() > links && agents.linked.Load() == int64(*large) })
		c.awaitReady()
	})
	name := fmt.Sprintf("Leader killed with %d agents", *large)
	b.atMost(name+", all back", took, 60, "%.0f s")

	b.pause(35 * time.Second) // Long enough for the new leader to notice any that it has not heard.
	c.awaitReady()
	b.atMost(name+", taken for silent", c.takenForSilent(), 0, "%.0f")
	b.atMost(name+", replaced", c.replaced(*large), 0, "%.0f")
}
