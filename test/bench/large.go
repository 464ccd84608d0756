package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// grown is a new server that has taken a fleet from nothing to Ready.
type grown struct {
	*cluster
	agents *load
	took   float64
	usage
}

func (b *bench) grow(size int) grown {
	c, agents := b.startWithLoad(1)
	took := seconds(func() {
		c.apply(size, "")
		c.awaitReady()
	})
	return grown{c, agents, took, c.server()}
}

func (g grown) end() {
	g.agents.close()
	g.Close()
}

// tenfold returns the last large fleet, still running.
func (b *bench) tenfold() grown {
	var tenths, wholes []grown
	for run := range *runs {
		if run > 0 {
			wholes[run-1].end()
		}
		tenth := b.grow(*large / 10)
		if run == 0 {
			for _, args := range [][]string{{"get", "machines"}, {"status"}, {"plan", "-f", tenth.manifest(*large/10, "debian13", "")}, {"reboot", "--dry-run", "deployment/web"}} {
				took := median(5, func() float64 { return seconds(func() { tenth.run("skein", args...) }) })
				b.atMost(fmt.Sprintf("`skein %s` with %d machines", strings.TrimSuffix(strings.Join(args[:min(2, len(args))], " "), " -f"), *large/10), took*1000, 200, "%.0f ms")
			}
		}
		tenth.end()
		tenths, wholes = append(tenths, tenth), append(wholes, b.grow(*large))
	}
	middle := func(figure func(run int) float64) float64 {
		run := -1
		return median(*runs, func() float64 { run++; return figure(run) })
	}
	for i, g := range [][]grown{tenths, wholes} {
		b.note(fmt.Sprintf("0 → %d ready on one server, median of %d", []int{*large / 10, *large}[i], *runs), "%.0f s, %.1f CPU s, %.0f MiB peak",
			middle(func(i int) float64 { return g[i].took }), middle(func(i int) float64 { return g[i].cpu }), middle(func(i int) float64 { return g[i].peak }))
	}
	b.atMost("Ten times the machines, CPU", middle(func(i int) float64 { return wholes[i].cpu / tenths[i].cpu }), 10.5, "%.1f×")
	b.atMost("Ten times the machines, peak RSS", middle(func(i int) float64 { return wholes[i].peak / tenths[i].peak }), 12, "%.1f×")
	return wholes[*runs-1]
}

func largeFleet(b *bench) {
	const few = 200
	small, whole := b.grow(few), b.tenfold()
	c := whole.cluster
	amongFew, amongMany := small.watchShare(small.agents, few), c.watchShare(whole.agents, *large)

	// A heartbeat and an inventory pass first, after which nothing is news.
	b.pause(15 * time.Second)
	before, index, lists := c.server(), c.raftIndex(), c.Linode.Ledger().Count(linodesim.OpList)
	b.pause(time.Minute)
	settled, name := c.server(), fmt.Sprintf("%d connected agents, settled", *large)
	b.atMost(name+", RSS", settled.rss, 350, "%.0f MiB")
	b.atMost(name+", share of a core", settled.percentSince(before), 8, "%.1f%%")
	b.atMost(name+", Raft writes in a minute", float64(c.raftIndex()-index), 0, "%.0f")
	b.atMost(name+", listing pages in a minute", float64(c.Linode.Ledger().Count(linodesim.OpList)-lists), float64((*large+499)/500), "%.0f")
	one, other, name := amongFew(), amongMany(), fmt.Sprintf("An agent among %d and among %d", few, *large)
	b.note(name, "%.1f and %.1f MiB; gossip of %.0f and %.0f bytes a second", one.rss, other.rss, one.bytesPerSecond, other.bytesPerSecond)
	b.atMost(name+", RSS", other.rss/one.rss, 1.5, "%.2f×")
	b.atMost(name+", gossip", max(1, other.bytesPerSecond)/max(1, one.bytesPerSecond), 1.5, "%.2f×")
	b.atMost(fmt.Sprintf("Change sent → create reaches Linode with %d machines, median", *large), c.reactionTime(*large), 50, "%.0f ms")

	server, backup := c.Servers()[0], filepath.Join(c.Dir, "backup")
	b.atMost(fmt.Sprintf("Snapshot of %d machines", *large), seconds(func() { c.run("skein", "cluster", "snapshot", backup) }), 5, "%.1f s")
	key := c.write("saved.key", must(os.ReadFile(filepath.Join(server.DataDir, "cluster.key"))))
	server.Kill()
	check(server.Wipe())
	b.atMost(fmt.Sprintf("Restore of %d machines, to a running server", *large), seconds(func() {
		c.run("skein-controld", "restore", "--config", server.ConfigFile, "--snapshot", backup, "--key-file", key, "--admin-config", c.AdminConfig)
		check(server.Start(b.ctx))
	}), 5, "%.1f s")
}
