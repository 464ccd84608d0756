package main

import (
	"flag"
	"fmt"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

var execAgents = flag.Int("exec-agents", 50, "how many real agents the exec group starts")

func execEverywhere(b *bench) {
	run := func(c *cluster) float64 {
		return median(3, func() float64 { return seconds(func() { c.run("skein", "exec", "md/web", "--", "true") }) })
	}
	c := b.start(3, linodesim.Options{})
	c.apply(*execAgents, "")
	c.awaitReady()
	b.atMost(fmt.Sprintf("`exec -- true` on %d real agents over three servers, median", *execAgents), run(c), 1, "%.2f s")
	c.Close()

	c = b.grow(*large).cluster
	before := c.server()
	b.atMost(fmt.Sprintf("`exec -- true` on %d agents, median", *large), run(c), 10, "%.1f s")
	b.atMost("The same three times, rise in RSS", c.server().peak-before.rss, 100, "%.0f MiB")
}
