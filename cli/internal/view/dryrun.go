package view

import (
	"slices"
	"strings"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Run prints a dry run's groups, in the server's order: odd ones first.
func Run(p *terminal.Printer, run *v1.ConfigRun, wide bool) {
	if run.Status.Total == 0 {
		p.Printf("%s has no machines to ask.\n", run.Spec.Target)
	}
	for _, g := range run.Status.Groups {
		verdict := state(p, string(g.Outcome))
		if g.Outcome == host.OutcomeClean && len(g.Unjudged) > 0 {
			verdict = terminal.Sprintf("%s in the tasks that could be checked", p.Style(terminal.Caution, "No changes"))
		}
		if n := len(g.Changes) + g.Omitted; n > 0 {
			verdict = terminal.Sprintf("%s, %s", verdict, Count(n, "change"))
		}
		if g.Message != "" {
			verdict = terminal.Sprintf("%s: %s", verdict, g.Message)
		}
		p.Paragraph("", "    ", terminal.Sprintf("%s: %s", p.Style(terminal.Heading, Count(len(g.Machines), "machine")), verdict))
		for _, change := range g.Changes {
			line := terminal.Sprintf("%s", strings.TrimSpace(change.Resource+" "+change.Property))
			if change.Applied {
				line = terminal.Sprintf("%s %s", line, p.Style(terminal.Bad, "(really changed during the dry run)"))
			} else if change.Discarded {
				line = terminal.Sprintf("%s %s", line, p.Style(terminal.Bad, "(in an overlay that was thrown away)"))
			}
			p.Paragraph("  ~ ", "    ", line)
		}
		if g.Omitted > 0 {
			p.Printf("  and %d more\n", g.Omitted)
		}
		for _, name := range g.Unjudged {
			p.Paragraph("  ? ", "    ", terminal.Sprintf("%s could not be checked", name))
		}
		p.Paragraph("  ", "     ", terminal.Sprintf("on %s", text.Names(g.Machines, limit(wide, 5))))
	}
}

// Failed reports whether any machine failed to give an answer.
func Failed(run *v1.ConfigRun) bool {
	return slices.ContainsFunc(run.Status.Groups, func(g v1.ResultGroup) bool {
		return g.Outcome != host.OutcomeClean && g.Outcome != host.OutcomePending
	})
}
