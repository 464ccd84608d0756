package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// These keep a plan within the 65,536 characters of a GitHub comment.
const (
	markdownRows  = 50
	markdownBlock = 24_000
)

// Markdown prints a plan for a pull request. Outside its code blocks are only numbers and
// names that validation has passed, so nothing in a manifest becomes markup or a mention.
func Markdown(p *terminal.Printer, plan v1.Plan, runs []*v1.ConfigRun, message string) {
	t, whole := total(plan, false), Total(plan)
	if whole == (Totals{}) {
		p.Printf("### Skein plan: no changes\n")
	} else {
		p.Printf("### Skein plan: %s\n", t.machines())
	}
	if whole != t {
		p.Printf("\n**Once resumed, in all: %s.**\n", whole.machines())
	}
	if message != "" {
		codeBlock(p, func(p *terminal.Printer) { p.Printf("%s\n", text.Line(message, 500)) })
	}
	if len(plan.Owners) > 0 {
		p.Printf("\n| Fleet | Create | Replace | In place | Delete | Cost |\n|---|--:|--:|--:|--:|---|\n")
	}
	for i, o := range plan.Owners {
		if i == markdownRows {
			p.Printf("| and %d more | | | | | |\n", len(plan.Owners)-i)
			break
		}
		cost := "unknown"
		if o.MonthlyCostBefore != nil && o.MonthlyCostAfter != nil {
			cost = "`" + costChange(*o.MonthlyCostBefore, *o.MonthlyCostAfter) + "`" // Two dollar signs would start a formula.
		}
		p.Printf("| `%s` | %d | %d | %d | %d | %s |\n", o.Ref, o.Create, len(o.Replace), len(o.InPlace), len(o.Delete), cost)
	}
	codeBlock(p, func(p *terminal.Printer) { Plan(p, plan, false) })
	if len(runs) == 0 {
		return
	}
	title := "Dry runs"
	if slices.ContainsFunc(runs, Failed) {
		title = "Dry runs: **failed**"
	}
	p.Printf("\n#### %s\n", title)
	codeBlock(p, func(p *terminal.Printer) {
		for _, run := range runs {
			p.Printf("%s\n", run.Spec.Target)
			Run(p, run, false)
		}
	})
}

// codeBlock fences what draw prints, with more backticks than any run within it.
func codeBlock(p *terminal.Printer, draw func(*terminal.Printer)) {
	body := terminal.Capture(draw)
	if len(body) > markdownBlock {
		cut := strings.LastIndexByte(body[:markdownBlock], '\n') + 1
		body = body[:cut] + fmt.Sprintf("… and %d more lines; run skein plan to see them\n", strings.Count(body[cut:], "\n"))
	}
	fence := "```"
	for strings.Contains(body, fence) {
		fence += "`"
	}
	p.Printf("\n%stext\n%s%s\n", fence, body, fence)
}
