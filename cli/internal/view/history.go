package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// History prints an owner's revisions and what changed in each.
func History(p *terminal.Printer, revisions []v1.Revision, now time.Time) {
	for _, r := range revisions {
		facts := []string{table.Age(r.CreatedAt.Time, now) + " ago"}
		if r.User != "" {
			facts[0] += " by " + r.User
		}
		if r.Current {
			facts = append(facts, "current")
		}
		if r.Completed {
			facts = append(facts, "completed")
		}
		if r.Failed != "" {
			facts = append(facts, "failed ("+r.Failed+")")
		}
		if r.Stopped != "" {
			facts = append(facts, "after a stop ("+r.Stopped+")")
		}
		if r.Note != "" {
			facts = append(facts, r.Note)
		} else if r.ReturnsTo != 0 {
			facts = append(facts, fmt.Sprintf("the same template as revision %d", r.ReturnsTo))
		}
		p.Paragraph("", "    ", terminal.Sprintf("%s: %s", p.Style(terminal.Heading, fmt.Sprintf("Revision %d", r.Number)), strings.Join(facts, ", ")))
		if r.Message != "" {
			p.Paragraph("  ", "    ", terminal.Sprintf("message: %s", r.Message))
		}
		for _, change := range r.Changes {
			fieldChange(p, "  ", change)
		}
	}
}
