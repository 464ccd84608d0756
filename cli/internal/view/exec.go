package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// namesShown is how many machines of a successful group are named without -o wide.
const namesShown = 10

type answer struct {
	v1.ExecResult
	machines []string
}

// Exec prints each distinct answer once: failures first, and then the rarest.
func Exec(p *terminal.Printer, results []v1.ExecResult, wide bool) {
	var answers []*answer
	same := map[v1.ExecResult]*answer{}
	for _, r := range results {
		name := r.Machine
		if r.Machine = ""; same[r] == nil {
			same[r] = &answer{ExecResult: r}
			answers = append(answers, same[r])
		}
		same[r].machines = append(same[r].machines, name)
	}
	rank := func(a *answer) int {
		if a.Succeeded() {
			return len(results) + len(a.machines)
		}
		return len(a.machines)
	}
	slices.SortStableFunc(answers, func(a, b *answer) int { return rank(a) - rank(b) })
	for i, a := range answers {
		if i > 0 {
			p.Printf("\n")
		}
		tone, names := terminal.Bad, strings.Join(a.machines, " ")
		if a.Succeeded() {
			tone = terminal.Good
		}
		if more := len(a.machines) - namesShown; more > 0 && a.Succeeded() && !wide {
			names = fmt.Sprintf("%s and %d more", strings.Join(a.machines[:namesShown], " "), more)
		}
		title := Count(len(a.machines), "machine")
		if a.Error == "" {
			title += fmt.Sprintf(", exit %d", a.ExitCode)
		}
		p.Paragraph("", "    ", terminal.Sprintf("%s %s", p.Style(tone, title+":"), names))
		if a.Error != "" {
			p.Paragraph("", "    ", p.Style(terminal.Bad, a.Error))
		}
		// The margin keeps a machine's output from passing for a heading.
		for line := range strings.Lines(a.Stdout) {
			p.Printf("  %s\n", strings.TrimSuffix(line, "\n"))
		}
		for line := range strings.Lines(a.Stderr) {
			p.Printf("%s %s\n", p.Style(terminal.Caution, "!"), strings.TrimSuffix(line, "\n"))
		}
		if a.Truncated {
			p.Printf("%s\n", p.Style(terminal.Faint, "(only the first 32 KiB of each stream is kept)"))
		}
	}
}
