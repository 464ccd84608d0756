package task

import (
	"context"
	"errors"
	"strings"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/agentproto"
)

func run(ctx context.Context, e agentproto.Exec, commands command.Runner) agentproto.Piece {
	ctx, cancel := command.WithTimeout(ctx, e.Timeout.Std())
	defer cancel()
	var stdout, stderr head
	err := commands.Run(ctx, command.Command{Argv: e.Command, Dir: "/", RawStdout: &stdout, RawStderr: &stderr})
	piece := agentproto.Piece{
		Done: true, ExitCode: command.Status(err), Stdout: stdout.masked(commands.Log), Stderr: stderr.masked(commands.Log),
		Truncated: stdout.cut || stderr.cut,
	}
	if piece.ExitCode < 0 {
		piece.Error, piece.TimedOut = commands.Log.Clean(err.Error()), errors.Is(ctx.Err(), context.DeadlineExceeded)
	}
	return piece
}

// head keeps the start of a stream, and lets the program go on writing.
type head struct {
	kept []byte
	cut  bool
}

func (h *head) Write(p []byte) (int, error) {
	room := agentproto.MaxPieceBytes - len(h.kept)
	h.kept, h.cut = append(h.kept, p[:min(len(p), room)]...), h.cut || len(p) > room
	return len(p), nil
}

func (h *head) masked(log *output.Log) string {
	// Masks are longer than the shortest Secrets, and so are the marks for bytes that are not text.
	s := log.Clean(string(h.kept))
	if len(s) > agentproto.MaxPieceBytes {
		s, h.cut = strings.ToValidUTF8(s[:agentproto.MaxPieceBytes], ""), true
	}
	if h.cut {
		return log.TrimCut(s)
	}
	return s
}
