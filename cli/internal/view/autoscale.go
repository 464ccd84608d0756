package view

import (
	"cmp"
	"fmt"
	"time"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/autoscale"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func sizeLine(s *v1.AutoscaleStatus) terminal.Styled {
	return terminal.Sprintf("wants %d (%s): %s", s.Desired, s.Reason, s.Message)
}

// autoscaled explains the size of each fleet that sets its own.
func autoscaled(p *terminal.Printer, owners []OwnerSummary) {
	scaled := each.Where(owners, func(o OwnerSummary) bool { return o.Autoscale != nil })
	for _, o := range titled(p, "Autoscaling", scaled) {
		p.Paragraph("  ", "    ", terminal.Sprintf("%s %s", o.Ref, sizeLine(o.Autoscale)))
	}
}

func describeAutoscale(p *terminal.Printer, o v1.Owner, now time.Time) {
	spec, s := v1.AutoscaleOf(o), o.OwnerStatus().Autoscale
	if spec == nil || s == nil {
		return
	}
	heading(p, fmt.Sprintf("Autoscaling between %d and %d, as of %s ago", *spec.Min, spec.Max, table.Age(s.At.Time, now)))
	p.Paragraph("  ", "    ", terminal.Sprintf("It %s", sizeLine(s)))
	if len(s.Metrics) > 0 {
		t := p.Table("  ", "Metric", "Value", "Target", "Needs", "Missing")
		for _, m := range s.Metrics {
			value, needs := table.None, table.None
			if m.Value != nil {
				value, needs = autoscale.Number(*m.Value), fmt.Sprint(m.Needs)
			}
			t.Row(m.Name, value, autoscale.Number(m.Target), needs, cmp.Or(m.Missing, table.None))
		}
		t.Flush()
	}
}

func rangeLine(r *v1.AutoscaleRange) terminal.Styled {
	if r.MonthlyCostMin == nil || r.MonthlyCostMax == nil {
		return terminal.Sprintf("%d to %d machines", r.Min, r.Max)
	}
	return terminal.Sprintf("%d to %d machines, %s to %s a month", r.Min, r.Max, Dollars(*r.MonthlyCostMin), Dollars(*r.MonthlyCostMax))
}
