package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/output"
)

// programs is the exec engine: the bundle's own check and apply.
type programs struct{}

// statusPending is check's exit status when changes are pending.
const statusPending = 2

func (programs) Run(ctx context.Context, job Job, found *Findings) error {
	run := command.Command{Argv: []string{"./apply"}, Dir: job.Dir, Env: job.FactEnvironment(), LogAs: output.Config}
	if !job.DryRun {
		if err := job.Commands.Run(ctx, run); err != nil {
			return fmt.Errorf("apply: %w", err)
		}
		return nil
	}

	// The lines name changes only if the exit status says so.
	listed := NewFindings(job)
	run.Argv = []string{"./check"}
	run.Stdout = func(line string) {
		found.detail("%s", line)
		if line != "" && line[0] != ' ' && line[0] != '\t' {
			listed.change(line, "", false)
		}
	}
	err := job.run(ctx, run, found)
	if err == nil {
		return nil
	}
	// A shell also exits 2 on a syntax error, with a complaint and no list.
	failure, _ := errors.AsType[*command.Error](err)
	if command.Status(err) != statusPending || len(listed.changes) == 0 && failure.Tail != "" {
		return fmt.Errorf("check: %w", err)
	}
	maps.Copy(found.changes, listed.changes)
	if found.dropped += listed.dropped; len(listed.changes) == 0 {
		found.change("changes that check does not name", "", false)
	}
	return nil
}
