// Package stdin tells whether a command that takes no input was given some.
//
// A file tells at once. An open pipe that is empty may have a slow writer, or be
// the idle one that CI and ssh give to every command, and only time tells which.
package stdin

import (
	"context"
	"io"
	"io/fs"
	"os"
	"time"
)

// pipelinePatience is how long a program that is piped into this one has to end without output.
const pipelinePatience = 10 * time.Second

// status is what is known of an input so far.
type status int

const (
	idle status = iota // open, and empty for now
	hasData
	ended
)

// Input is a standard input that is being watched.
type Input struct {
	since time.Time
	peek  func() status
	// piped reports whether another program has it as its standard output.
	piped func() bool
}

// Watch begins to watch r. A terminal and /dev/null count as no input.
func Watch(r io.Reader) *Input {
	in := &Input{since: time.Now(), peek: func() status { return ended }}
	file, ok := r.(*os.File)
	if !ok {
		return in
	}
	info, err := file.Stat()
	switch {
	case err != nil || info.Mode()&fs.ModeCharDevice != 0:
	case info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0:
		// One socket can be both the input and the output of a whole session.
		in.peek, in.piped = peeker(file), func() bool { return info.Mode()&fs.ModeSocket == 0 && isOutputOfAnother(file) }
	default:
		in.peek = func() status { return peekFile(file) }
	}
	return in
}

func peekFile(file *os.File) status {
	offset, _ := file.Seek(0, io.SeekCurrent) // After a failure it is the start.
	if n, _ := file.ReadAt(make([]byte, 1), offset); n > 0 {
		return hasData
	}
	return ended
}

// Given reports whether there is input. It waits on an idle pipe until patience has
// passed since Watch. A program that is piped in, and does not end, counts as input.
func (in *Input) Given(ctx context.Context, patience time.Duration) bool {
	piped := in.peek() == idle && in.piped()
	if piped {
		patience = pipelinePatience
	}
	for in.peek() == idle && time.Since(in.since) < patience && ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
	last := in.peek()
	return last == hasData || last == idle && piped && ctx.Err() == nil
}
