package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Fact is one named line about an object, for the command and the dashboard.
type Fact struct{ Name, Value string }

func known(list ...Fact) []Fact {
	return slices.DeleteFunc(list, func(f Fact) bool { return f.Value == "" })
}

// AppFacts says how an application runs, beyond the columns that name it. It leaves out the variables' values.
func AppFacts(app *v1.App) []Fact {
	if app == nil {
		return nil
	}
	variables := slices.Sorted(maps.Keys(app.Env))
	for _, name := range app.EnvFrom {
		variables = append(variables, "each key of secret/"+name)
	}
	return known(
		Fact{"Command", table.Command(app.Command)}, Fact{"Health", app.Health}, Fact{"Variables", strings.Join(variables, ", ")},
		Fact{"Mounts", strings.Join(app.Mounts, ", ")}, Fact{"Pull secret", app.PullSecret},
	)
}

// DeployFacts says which versions of its application a fleet's machines have, and what comes before a change.
func DeployFacts(fleet v1.Owner, family []v1.Object) []Fact {
	var release string
	if r := v1.ReleaseOf(fleet); r != nil {
		release = fmt.Sprintf("%s, for at most %s", table.Command(r.Command), r.Timeout)
	}
	return known(Fact{"Versions", strings.Join(versions(family), "\n")}, Fact{"Release", release}, Fact{"After", strings.Join(v1.AfterOf(fleet), ", ")})
}

// versions counts the machines by the application that they are ordered to run. Without machines, a set shows what a new one would get.
func versions(family []v1.Object) (lines []string) {
	counts := map[string]int{}
	count := func(app *v1.App, machines int) {
		if app != nil && app.Digest != "" {
			counts[fmt.Sprintf("%s (%s)", table.App(app), table.Digest(app.Digest))] += machines
		}
	}
	for _, o := range family {
		if m, ok := o.(*v1.Machine); ok {
			count(m.Spec.App, 1)
		} else if set, ok := o.(*v1.MachineSet); ok && isNewest(set, family) {
			count(set.Spec.Template.Spec.App, 0)
		}
	}
	for _, version := range slices.Sorted(maps.Keys(counts)) {
		lines = append(lines, version+" on "+Count(counts[version], "machine"))
	}
	return lines
}

func isNewest(set *v1.MachineSet, family []v1.Object) bool {
	return !slices.ContainsFunc(family, func(o v1.Object) bool {
		other, ok := o.(*v1.MachineSet)
		return ok && other.Status.Revision > set.Status.Revision
	})
}

func printFacts(p *terminal.Printer, list []Fact) {
	for _, f := range list {
		fact(p, f.Name, f.Value)
	}
}

// lastRuns prints the end of a history.
func lastRuns(p *terminal.Printer, title string, runs []v1.Run, now time.Time, wide bool) {
	if shown := min(len(runs), limit(wide, 5)); shown > 0 {
		heading(p, title)
		runTable(p, "  ", runs[len(runs)-shown:], now)
		if shown < len(runs) {
			p.Printf("  and %d earlier (-o wide lists them)\n", len(runs)-shown)
		}
	}
}
