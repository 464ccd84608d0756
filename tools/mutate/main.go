// Command mutate plants bugs in the deciding packages, one at a time, and counts
// how many the simulation and those packages' tests notice.
//
// It compiles the whole sample once, with each bug behind a switch. General
// mutation tools compile for every bug, and run only one package's tests.
package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

const (
	root       = "./controld/internal/"
	simulation = root + "simulation"
	// goal is the share of bugs that must be noticed.
	goal = 0.9
)

var (
	deciding = []string{root + "plan/...", root + "model/lifecycle", root + "agents/orders", root + "model/revision", root + "notify/backlog", root + "notify/trouble", root + "api/preview", root + "leader", "./internal/autoscale"}
	// edges do the I/O or put a preview into words, and only tests of the built programs reach them.
	edges = []string{"leader/loop.go", "preview/plan.go", "preview/cost.go", "preview/paces.go", "preview/slots.go", "preview/notes.go"}

	count  = flag.Int("n", 200, "how many bugs to plant")
	seed   = flag.Uint64("seed", 1, "which sample to draw")
	seeds  = flag.Int("seeds", 30, "how many histories the simulation tries on each bug")
	only   = flag.String("only", "", "plant only the sampled bugs whose place matches this regular expression")
	atOnce = flag.Int("p", runtime.GOMAXPROCS(0), "how many bugs to try at once")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(1)
	}
}

func run() error {
	packages, err := listPackages(deciding...)
	if err != nil {
		return err
	}
	sample, total, err := draw(packages)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mutate")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	suites, err := build(dir, packages, sample)
	if err != nil {
		return err
	}
	if outcome := try(suites, "none"); outcome != survived {
		return errors.New("the tests fail with no bug planted; run them first")
	}
	outcomes := make([]outcome, len(sample))
	var group errgroup.Group
	group.SetLimit(*atOnce)
	for i, m := range sample {
		group.Go(func() error {
			if outcomes[i] = try(suites, strconv.Itoa(i)); outcomes[i] != killed {
				fmt.Printf("%s %s: %s\n", outcomes[i], m.place, m.what)
			}
			return nil
		})
	}
	_ = group.Wait() // Nothing in it fails.
	return score(outcomes, total)
}

// draw returns the sample, and how many bugs there were to choose from.
func draw(packages []goPackage) (sample []mutant, total int, err error) {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return nil, 0, fmt.Errorf("-only: %w", err)
	}
	for _, p := range packages {
		for _, name := range p.GoFiles {
			path := filepath.Join(p.Dir, name)
			if slices.ContainsFunc(edges, func(edge string) bool { return strings.HasSuffix(path, edge) }) {
				continue
			}
			source, err := os.ReadFile(path)
			if err != nil {
				return nil, 0, err
			}
			found, err := mutants(path, source)
			if err != nil {
				return nil, 0, err
			}
			sample = append(sample, found...)
		}
	}
	total = len(sample)
	rand.New(rand.NewPCG(*seed, 0)).Shuffle(total, func(i, j int) { sample[i], sample[j] = sample[j], sample[i] })
	return slices.DeleteFunc(sample[:min(total, *count)], func(m mutant) bool { return !wanted.MatchString(m.place) }), total, nil
}

func score(outcomes []outcome, total int) error {
	counts := map[outcome]int{}
	for _, o := range outcomes {
		counts[o]++
	}
	share := float64(counts[killed]) / float64(len(outcomes))
	fmt.Printf("Of %d bugs, drawn from %d with seed %d: %d killed (%.1f%%), %d hung, %d survived.\n",
		len(outcomes), total, *seed, counts[killed], 100*share, counts[hung], counts[survived])
	if share < goal {
		return fmt.Errorf("the goal is %.0f%%", 100*goal)
	}
	return nil
}
