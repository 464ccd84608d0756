package view

import (
	"fmt"
	"strings"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var findingTones = map[v1.FindingResult]terminal.Tone{
	v1.FindingFailed: terminal.Bad, v1.FindingWarning: terminal.Caution, v1.FindingUnknown: terminal.Caution, v1.FindingPassed: terminal.Good,
}

// Checkup prints each finding with its next step. Wide lists every subject.
func Checkup(p *terminal.Printer, c v1.Checkup, wide bool) {
	indent := strings.Repeat(" ", 20)
	for _, f := range c.Findings {
		message := f.Message
		if len(f.Subjects) > 0 {
			message = text.Names(f.Subjects, limit(wide, 5)) + ": " + message
		}
		label := terminal.Sprintf("%s %s ", p.Style(findingTones[f.Result], fmt.Sprintf("%-8s", f.Result)), fmt.Sprintf("%-10s", f.Check))
		p.Paragraph(string(label), indent, terminal.Sprintf("%s", message))
		if f.NextStep != "" {
			p.Paragraph(indent+"Next: ", indent, terminal.Sprintf("%s", f.NextStep))
		}
	}
	p.Printf("\n%d failed, %s, %d unknown, %d passed.\n",
		c.Count(v1.FindingFailed), Count(c.Count(v1.FindingWarning), "warning"), c.Count(v1.FindingUnknown), c.Count(v1.FindingPassed))
}
