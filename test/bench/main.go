// Command bench measures the built programs against their targets and prints
// one table. Run it from the repository's root, with `make bench`.
//
// Servers run with real Raft, fsync and TLS and their default timing. Fleets
// over a hundred machines use a load generator that speaks the agent protocol
// over real connections. It exits 1 if a target is missed.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"sync"
	"text/tabwriter"
	"time"
)

var (
	only        = flag.String("only", "", "run only the groups whose name matches this `regexp`")
	churnFor    = flag.Duration("churn", 20*time.Minute, "how long the churn group runs")
	large       = flag.Int("large", 10000, "how many machines a large fleet has")
	runs        = flag.Int("runs", 5, "how many times a large fleet is grown, for the median")
	sandboxSize = flag.Int("sandbox", 200, "how many real agents the sandbox group has")
	starvedSize = flag.Int("starved", 80, "how many real agents the starved group has")
	binDir      = flag.String("bin", "bin", "the `folder` of the built programs")
)

// group is measures that share a set-up.
type group struct {
	name string
	run  func(*bench)
}

var groups = []group{
	{"small", smallFleet}, {"creates", unlimitedCreates}, {"limited", limitedCreates}, {"bundle", largeBundle}, {"program", largeProgram},
	{"refused", refusedInput}, {"large", largeFleet}, {"failover", failover}, {"large-failover", largeFailover}, {"go", goBenchmarks},
	{"slots", slots}, {"discovery", discovery}, {"autoscale", autoscaling}, {"load-steps", loadSteps}, {"exec", execEverywhere},
	{"keys", keysAndScopes}, {"applies", largeApplies}, {"idle", idleServers},
	{"sandbox", fullSandbox}, {"starved", starved}, {"nanode", nanode},
}

// bench is one group's run.
type bench struct {
	ctx      context.Context
	rows     []row
	cleanups []func()
}

type row struct{ measure, target, result, verdict string }

// atMost records a figure that has an upper bound. Unit is a format such as "%.0f MiB".
func (b *bench) atMost(measure string, value, target float64, unit string) {
	r := row{measure, fmt.Sprintf(unit, target), fmt.Sprintf(unit, value), "met"}
	if value > target {
		r.verdict = "MISSED"
	}
	b.add(r)
}

// note records a figure that has no target.
func (b *bench) note(measure, format string, args ...any) {
	b.add(row{measure, "", fmt.Sprintf(format, args...), ""})
}

func (b *bench) add(r row) {
	b.rows = append(b.rows, r)
	fmt.Fprintf(os.Stderr, "  %s: %s %s\n", r.measure, r.result, r.verdict)
}

// failure ends a group. It is a panic so that measures read as plain steps.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func (g group) rows(ctx context.Context) (rows []row) {
	if !regexp.MustCompile(*only).MatchString(g.name) {
		return nil
	}
	fmt.Fprintln(os.Stderr, "measuring", g.name)
	b := &bench{ctx: ctx}
	defer func() {
		for _, cleanup := range slices.Backward(b.cleanups) {
			cleanup()
		}
		if r := recover(); r != nil {
			f, ok := r.(failure)
			if !ok {
				panic(r)
			}
			b.add(row{g.name, "", f.Error(), "FAILED"})
		}
		rows = b.rows
	}()
	g.run(b)
	return nil
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	// Churn is light and long, so it runs beside the rest.
	var rows, churned []row
	var wg sync.WaitGroup
	wg.Go(func() { churned = group{"churn", churn}.rows(ctx) })
	for _, g := range groups {
		rows = append(rows, g.rows(ctx)...)
	}
	wg.Wait()
	stop()

	rows = append(rows, churned...)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 1, ' ', 0)
	for _, r := range append([]row{{"Measure", "Target", "Result", ""}, {"---", "---", "---", "---"}}, rows...) {
		fmt.Fprintf(table, "| %s\t| %s\t| %s\t| %s\t|\n", r.measure, r.target, r.result, r.verdict)
	}
	if table.Flush() != nil || slices.ContainsFunc(rows, func(r row) bool { return r.verdict == "FAILED" || r.verdict == "MISSED" }) {
		os.Exit(1)
	}
}
