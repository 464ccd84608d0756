// Package terminal prints for people and for pipes.
//
// Everything that passes through a Printer is stripped of control characters,
// except the colours that the Printer itself adds. It never queries the terminal.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
)

// Printer writes to one stream.
type Printer struct {
	w io.Writer
	// file is set if the stream is a terminal that understands escape sequences.
	file   *os.File
	colour bool
	err    error
}

// New returns a Printer that uses colour if w is a terminal and NO_COLOR is unset.
func New(w io.Writer) *Printer {
	p := &Printer{w: w}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" && enableEscapes(f) {
		p.file, p.colour = f, os.Getenv("NO_COLOR") == ""
	}
	return p
}

// Capture returns what draw prints, without colour.
func Capture(draw func(*Printer)) string {
	var drawn strings.Builder
	draw(New(&drawn))
	return drawn.String()
}

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Err returns the first write that failed, so that a full disk is not taken for success.
func (p *Printer) Err() error { return p.err }

func (p *Printer) write(s string) {
	if _, err := io.WriteString(p.w, s); p.err == nil {
		p.err = err
	}
}

// size returns zeros in a pipe.
func (p *Printer) size() (width, height int) {
	if p.file == nil {
		return 0, 0
	}
	width, height, err := term.GetSize(int(p.file.Fd()))
	if err != nil || width == 0 {
		return 80, 24
	}
	return width, height
}

// Styled is text that is already clean, and may be coloured.
type Styled string

// Tone says how text should strike the reader.
type Tone int

// The tones.
const (
	Plain Tone = iota
	Good
	Caution
	Bad
	Faint
	Heading
)

var styles = map[Tone]ansi.Style{
	Good:    ansi.Style{}.ForegroundColor(ansi.Green),
	Caution: ansi.Style{}.ForegroundColor(ansi.Yellow),
	Bad:     ansi.Style{}.ForegroundColor(ansi.Red),
	Faint:   ansi.Style{}.Faint(),
	Heading: ansi.Style{}.Bold(),
}

// Style cleans s and gives it a tone.
func (p *Printer) Style(tone Tone, s string) Styled {
	s = text.Clean(s)
	if p.colour && tone != Plain && s != "" {
		s = styles[tone].Styled(s)
	}
	return Styled(s)
}

// Sprintf formats with every argument cleaned.
func Sprintf(format string, args ...any) Styled {
	clean := make([]any, len(args))
	for i, arg := range args {
		switch arg.(type) {
		case Styled, int, int32, int64, uint64, float64:
			clean[i] = arg
		default:
			clean[i] = text.Clean(fmt.Sprint(arg))
		}
	}
	return Styled(fmt.Sprintf(format, clean...))
}

// Printf prints with every argument cleaned.
func (p *Printer) Printf(format string, args ...any) { p.write(string(Sprintf(format, args...))) }

// Data prints encoded output, with escapes for the characters that could steer a terminal.
func (p *Printer) Data(data []byte) {
	p.write(string(escape(data)))
}

// Paragraph prints s after first, and its further lines after rest. On a terminal it wraps at words.
func (p *Printer) Paragraph(first, rest string, s Styled) {
	body := strings.TrimRight(string(s), "\n")
	if width, _ := p.size(); width > 0 {
		body = ansi.Wrap(body, max(20, width-max(ansi.StringWidth(first), ansi.StringWidth(rest))), "")
	}
	p.write(first + strings.ReplaceAll(body, "\n", "\n"+rest) + "\n")
}

// Table prints aligned rows. It remembers its widths, so rows added later line up.
type Table struct {
	printer *Printer
	indent  string
	widths  []int
	rows    [][]string
}

// Table starts a table with its headings.
func (p *Printer) Table(indent string, headings ...string) *Table {
	t := &Table{printer: p, indent: indent}

	t.Row(each.Map(headings, func(heading string) any { return p.Style(Faint, strings.ToUpper(heading)) })...)
	return t
}

// Row adds a row.
func (t *Table) Row(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = strings.ReplaceAll(string(Sprintf("%v", cell)), "\n", " ")
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], ansi.StringWidth(row[i]))
	}
	t.rows = append(t.rows, row)
}

// Flush prints the rows added since the last Flush.
func (t *Table) Flush() {
	var b strings.Builder
	for _, row := range t.rows {
		line := t.indent
		for i, cell := range row {
			line += cell + strings.Repeat(" ", t.widths[i]-ansi.StringWidth(cell)+2)
		}
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	t.rows = nil
	t.printer.write(b.String())
}
