package command

import (
	"bytes"
	"io"
	"strings"
	"sync"

	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/text"
)

const (
	maxLineBytes  = 1 << 20
	tailLines     = 3
	tailLineBytes = 200
	// withheld stands for output that may hold a Secret.
	withheld = "(output is hidden until the agent has heard from a server)"
)

// capture receives both streams of one program.
type capture struct {
	log    *output.Log
	source output.Source

	mu   sync.Mutex
	last []string
	// hid is true once output has been withheld.
	hid bool
}

func (c *capture) stream(take func(string), raw io.Writer) *lineWriter {
	if take == nil {
		take = c.keep
	}
	return &lineWriter{raw: raw, emit: func(line string) {
		c.mu.Lock()
		defer c.mu.Unlock()
		take(line)
	}}
}

func (c *capture) keep(line string) {
	if strings.TrimSpace(line) == "" {
		return
	}
	if c.log.Withhold.Load() {
		if c.hid {
			return
		}
		line, c.hid = withheld, true
	}
	if c.source != "" {
		c.log.Printf(c.source, "%s", line)
	}
	if c.last = append(c.last, line); len(c.last) > tailLines {
		c.last = c.last[1:]
	}
}

func (c *capture) tail() string {
	var lines []string
	for _, line := range c.last {
		lines = append(lines, text.Line(c.log.Clean(line), tailLineBytes))
	}
	return strings.Join(lines, " | ")
}

// lineWriter splits a stream into lines, and drops the end of an overlong one.
type lineWriter struct {
	emit    func(string)
	partial []byte
	// raw, if set, takes the stream whole.
	raw io.Writer
}

func (w *lineWriter) Write(p []byte) (int, error) {
	if w.raw != nil {
		return w.raw.Write(p)
	}
	for part := range bytes.Lines(p) {
		w.partial = append(w.partial, part[:min(len(part), maxLineBytes-len(w.partial))]...)
		if part[len(part)-1] == '\n' {
			w.flush()
		}
	}
	return len(p), nil
}

func (w *lineWriter) flush() {
	if len(w.partial) > 0 {
		w.emit(strings.TrimRight(string(w.partial), "\r\n"))
		w.partial = w.partial[:0]
	}
}
