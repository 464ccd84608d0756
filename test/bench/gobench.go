package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
)

// goBenchmark returns the figures with a unit that a package's benchmarks report.
func (b *bench) goBenchmark(pkg, name, times, unit string) (figures []float64) {
	out, err := exec.CommandContext(b.ctx, "go", "test", pkg, "-run", "^$", "-bench", name, "-benchtime", times).CombinedOutput()
	for _, match := range regexp.MustCompile(`([0-9.]+) `+regexp.QuoteMeta(unit)).FindAllSubmatch(out, -1) {
		figures = append(figures, must(strconv.ParseFloat(string(match[1]), 64)))
	}
	if err != nil || len(figures) == 0 {
		check(fmt.Errorf("benchmark %s gave no figure: %.300s", name, out))
	}
	return figures
}

func goBenchmarks(b *bench) {
	b.atMost("Planning a deployment of 10,000 machines, slowest case", slices.Max(b.goBenchmark("./controld/internal/plan/fleet", "Planning", "100x", "ns/op"))/1e6, 20, "%.1f ms")
	b.atMost("A preview of a fleet of 1,000, slowest case", slices.Max(b.goBenchmark("./controld/internal/api/preview", "Preview", "10x", "ns/op"))/1e6, 200, "%.0f ms")
	b.atMost("A rollout against its floor on the simulation's clock, slowest case", slices.Max(b.goBenchmark("./controld/internal/simulation", "Floor", "1x", "x-floor")), 1.1, "%.2f×")
	b.atMost("Gossip sent by an agent that is asked nothing", b.goBenchmark("./internal/gossip", "OnCall", "1x", "B/idle-s")[0], 0, "%.0f bytes a second")
	b.note("Gossip sent in trying one unheard machine", "%.0f bytes", b.goBenchmark("./internal/gossip", "OnCall", "1x", "B/reach")[0])
}
