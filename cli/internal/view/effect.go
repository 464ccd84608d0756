package view

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// EffectLines puts a preview into sentences, for the command and the dashboard. It leaves out the changed fields.
func EffectLines(e v1.Effect) (lines []string) {
	if e.Creates > 0 {
		lines = append(lines, "This creates "+Count(e.Creates, "machine")+".")
	}
	for _, part := range []struct {
		format string
		names  []string
	}{
		{"This deletes %s, with any data on the disks: %s.", e.Deletes},
		{"This changes %s in place: %s.", e.InPlace},
		{"This reboots %s: %s.", e.Reboots},
		{"This upgrades the agent of %s: %s.", e.Upgrades},
		{"This drains %s for standby, in which an instance is still billed: %s.", e.Standby},
		{"This returns %s to service: %s.", e.Activates},
		{"This releases %s from Skein, and Linode still bills each instance: %s.", e.Releases},
	} {
		if len(part.names) > 0 {
			lines = append(lines, fmt.Sprintf(part.format, Count(len(part.names), "machine"), text.Names(part.names, 10)))
		}
	}
	switch {
	case len(lines) == 0 && len(e.WaitsFor) > 0:
		lines = append(lines, "Nothing will move for now.")
	case len(lines) == 0:
		lines = append(lines, "No machine is created, deleted or disturbed.")
	case e.DeletesFirst:
		lines = append(lines, "An old machine goes first, so the fleet is short until its replacement serves.")
	}
	if c := e.MonthlyCost; c != nil {
		lines = append(lines, "Cost: "+costChange(c.Before, c.After)+".")
	}
	for _, note := range e.Notes {
		lines = append(lines, "Note: "+note+".")
	}
	if e.Resumed != nil {
		lines = append(lines, "Once you run "+resumed(e.Resumed)+".")
	}
	return lines
}

// Effect prints a preview.
func Effect(p *terminal.Printer, e v1.Effect) {
	for _, line := range EffectLines(e) {
		p.Paragraph("", "  ", terminal.Sprintf("%s", line))
	}
	for _, change := range titled(p, "Changes", e.Changes) {
		fieldChange(p, "  ", change)
	}
}

// resumed gives "`skein cluster resume`, in all: 1 machine to delete (web-a); $24 a month in the end".
func resumed(r *v1.Resumed) string {
	var parts []string
	if r.Create > 0 {
		parts = append(parts, Count(r.Create, "machine")+" to create")
	}
	verbs := []string{"replace", "delete", "change in place", "reboot", "give a new agent", "drain for standby", "return to service", "release"}
	for i, names := range [][]string{r.Replace, r.Delete, r.InPlace, r.Reboots, r.Upgrades, r.Standby, r.Activates, r.Releases} {
		if len(names) > 0 {
			parts = append(parts, fmt.Sprintf("%s to %s (%s)", Count(len(names), "machine"), verbs[i], text.Names(names, 5)))
		}
	}
	if r.MonthlyCostAfter != nil {
		parts = append(parts, Dollars(*r.MonthlyCostAfter)+" a month in the end")
	}
	orders := each.Map(r.Orders, func(order string) string { return "`" + order + "`" })
	return cmp.Or(text.Names(orders, 5), "`skein rollout resume`") + ", in all: " + strings.Join(parts, "; ")
}
