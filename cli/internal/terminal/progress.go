package terminal

import (
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/skein-fleet/skein/internal/each"
)

const barWidth = 16

// Task is one thing being waited for.
type Task struct {
	Name        string
	Done, Total int
	Summary     string
	Notes       []Note
}

// Note says why a task waits.
type Note struct {
	Text string
	// Age is shown only on a terminal, where a ticking clock costs no new lines.
	Age     string
	Trouble bool
}

// Progress shows tasks: as bars redrawn in place on a terminal, and as a line with the time for each change in a pipe.
type Progress struct {
	printer *Printer
	drawn   int
	last    map[Styled]bool
}

// Progress starts a display. Nothing else may print to the terminal until Clear.
func (p *Printer) Progress() *Progress { return &Progress{printer: p} }

// Show replaces what is shown.
func (g *Progress) Show(tasks ...Task) {
	if g.printer.file == nil {
		g.log(tasks)
		return
	}
	width, height := g.printer.size()
	var lines []string
	for _, task := range tasks {
		lines = append(lines, g.lines(task, width-1)...)
	}
	// The cursor cannot return to lines that have scrolled away.
	if room := max(height-2, 1); len(lines) > room {
		lines = append(lines[:room], "…")
	}
	g.printer.write(g.erase() + strings.Join(append(lines, ""), "\n"))
	g.drawn = len(lines)
}

// Clear removes the bars.
func (g *Progress) Clear() {
	if g.drawn > 0 {
		g.printer.write(g.erase())
		g.drawn = 0
	}
}

func (g *Progress) erase() string {
	if g.drawn == 0 {
		return ""
	}
	return "\r" + ansi.CursorUp(g.drawn) + ansi.EraseScreenBelow
}

func (g *Progress) lines(task Task, width int) []string {
	p := g.printer
	filled := barWidth
	if task.Total > 0 {
		filled = barWidth * min(max(task.Done, 0), task.Total) / task.Total
	}
	bar := p.Style(Good, strings.Repeat("█", filled)) + p.Style(Faint, strings.Repeat("░", barWidth-filled))
	lines := wrap(Sprintf("%s %s %s", bar, p.Style(Heading, task.Name), task.Summary), "", width)
	for _, note := range task.Notes {
		age := p.Style(Faint, note.Age)
		if note.Trouble {
			age = p.Style(Bad, note.Age)
		}
		lines = append(lines, wrap(Sprintf("%s %s", note.Text, age), "  ", width)...)
	}
	return lines
}

func wrap(s Styled, indent string, width int) []string {
	lines := strings.Split(ansi.Wrap(strings.ReplaceAll(string(s), "\t", " "), max(width-4, 1), ""), "\n")
	for i := range lines {
		lines[i] = indent + lines[i]
		indent = "    "
	}
	return lines
}

func (g *Progress) log(tasks []Task) {
	shown := map[Styled]bool{}
	for _, task := range tasks {
		notes := each.Map(task.Notes, func(note Note) string { return note.Text })
		for _, text := range append([]string{task.Summary}, notes...) {
			line := Sprintf("%s: %s\n", task.Name, text)
			if !g.last[line] {
				g.printer.write(time.Now().Format(time.TimeOnly) + " " + string(line))
			}
			shown[line] = true
		}
	}
	g.last = shown
}
