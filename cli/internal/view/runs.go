package view

import (
	"cmp"
	"strconv"
	"time"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Runs prints the history of a job or of a release command.
func Runs(p *terminal.Printer, runs []v1.Run, now time.Time) { runTable(p, "", runs, now) }

func runTable(p *terminal.Printer, indent string, runs []v1.Run, now time.Time) {
	t := p.Table(indent, "ID", "Machine", "Try", "Started", "Took", "Outcome", "Exit", "Message")
	for _, run := range runs {
		var try, took, exit string
		if Started(run) {
			try, took = strconv.Itoa(int(run.Attempt)), Took(run, now)
		}
		if run.ExitCode != nil {
			exit = strconv.Itoa(*run.ExitCode)
		}
		row := []string{run.ID, run.Machine, try, run.Started.UTC().Format(time.RFC3339), took, string(run.Outcome), exit, run.Message}
		t.Row(each.Map(row, func(cell string) any { return cmp.Or(cell, table.None) })...)
	}
	t.Flush()
}

// Started reports whether a machine was given a run.
func Started(run v1.Run) bool { return run.Attempt > 0 && run.Machine != "" }

// Took says how long a run has lasted.
func Took(run v1.Run, now time.Time) string {
	if run.Ended != nil {
		now = run.Ended.Time
	}
	took := max(0, now.Sub(run.Started.Time))
	if took < time.Minute {
		return took.Round(100 * time.Millisecond).String()
	}
	return v1.Duration(took.Round(time.Second)).String()
}
