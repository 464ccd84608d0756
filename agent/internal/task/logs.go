package task

import (
	"context"
	"strings"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/job"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/agent/internal/spool"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/chans"
	"github.com/skein-fleet/skein/internal/text"
)

const (
	journalLines     = "200"
	journalLineBytes = 4 << 10
	keptPoll         = 50 * time.Millisecond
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

func readRun(ctx context.Context, runs *job.Book, logs agentproto.Logs, log *output.Log, send func(agentproto.Piece)) agentproto.Piece {
	kept, more, err := runs.Output(ctx, logs.Run, logs.Follow)
	if err != nil {
		return failed(err.Error())
	}
	return readKept(ctx, kept, more, log, send)
}

// readKept sends output that is kept on disk, for as long as more may come, and returns the last piece.
func readKept(ctx context.Context, kept spool.Folder, more func() bool, log *output.Log, send func(agentproto.Piece)) agentproto.Piece {
	for reader := (spool.Reader{Folder: kept}); ctx.Err() == nil; {
		growing := more() // Asked first, or the last lines could come in between.
		if lines := reader.Next(); lines != "" {
			send(agentproto.Piece{Stdout: log.Clean(lines)})
		} else if !growing || !backoff.Sleep(ctx, keptPoll) {
			break
		}
	}
	return agentproto.Piece{Done: true}
}

// readJournal sends the entries of the journal that match, and returns the last piece. While the
// reader stalls, journalctl does too, so no line is lost or kept.
func readJournal(ctx context.Context, match []string, follow bool, commands command.Runner, send func(agentproto.Piece)) agentproto.Piece {
	argv := []string{"journalctl", "--lines=" + journalLines, "--output=short-iso", "--utc", "--no-pager", "--quiet", "--all"}
	if follow {
		argv = append(argv, "--follow")
	}
	argv = append(argv, match...)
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
