package task

import (
	"context"
	"strings"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/chans"
	"github.com/skein-fleet/skein/internal/text"
)

const (
	journalLines     = "200"
	journalLineBytes = 4 << 10
)

// readOwn sends the agent's own output, and returns the last piece.
func readOwn(ctx context.Context, log *output.Log, follow bool, send func(agentproto.Piece)) agentproto.Piece {
	for next := 0; ctx.Err() == nil; {
		lines, after, grown := log.From(next, agentproto.MaxPieceBytes)
		if next = after; lines != "" {
			send(agentproto.Piece{Stdout: lines})
			continue
		}
		if !follow {
			break
		}
		chans.Wait(ctx, grown)
	}
	return agentproto.Piece{Done: true}
}

// readJournal sends a unit's journal, and returns the last piece. While the
// reader stalls, journalctl does too, so no line is lost or kept.
func readJournal(ctx context.Context, logs agentproto.Logs, commands command.Runner, send func(agentproto.Piece)) agentproto.Piece {
	argv := []string{"journalctl", "--unit=" + logs.Unit, "--lines=" + journalLines, "--output=short-iso", "--utc", "--no-pager", "--quiet"}
	if logs.Follow {
		argv = append(argv, "--follow")
	}
	// It holds all of the backlog, which a journalctl that has exited cannot wait to hand over.
	lines := make(chan string, 512)
	var err error
	go func() {
		defer close(lines)
		err = commands.Run(ctx, command.Command{Argv: argv, Probe: true, Stdout: func(line string) {
			if line = commands.Log.Clean(line); len(line) > journalLineBytes {
				line = text.Line(line, journalLineBytes)
			}
			lines <- line + "\n"
		}})
	}()
	for line := range lines {
		var batch strings.Builder
		for batch.WriteString(line); len(lines) > 0 && batch.Len() < agentproto.MaxPieceBytes-2*journalLineBytes; {
			batch.WriteString(<-lines)
		}
		send(agentproto.Piece{Stdout: batch.String()})
	}
	if err != nil {
		return failed(err.Error())
	}
	return agentproto.Piece{Done: true}
}
