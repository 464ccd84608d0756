package view

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/replay"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	chartWidth, chartHeight = 72, 12
	// billedHoursInMonth is how Linode's hourly prices follow from its monthly ones.
	billedHoursInMonth = 2000.0 / 3
)

// Replay is what the autoscaler would have done with a trace.
type Replay struct {
	v1.Ref
	replay.Score
	// Cost is in dollars, and absent without a price.
	Cost     *float64      `json:"cost,omitempty"`
	Machines []replay.Life `json:"machines"`

	from, to time.Time
	// needed and ready are averages over each column of the chart.
	needed, ready [chartWidth]float64
}

// NewReplay sums a replay up. Monthly is a machine's price, or zero.
func NewReplay(fleet v1.Ref, trace replay.Trace, target float64, lives []replay.Life, monthly float64) Replay {
	r := Replay{Ref: fleet, Score: replay.Judge(trace, target, lives), Machines: lives, from: trace[0].At, to: trace.End()}
	if monthly > 0 {
		r.Cost = new(math.Round(float64(r.BilledHours)*monthly/billedHoursInMonth*100) / 100)
	}
	column := r.Seconds / chartWidth
	for s := range replay.Spans(trace, target, lives) {
		for i := int(s.From / column); i < chartWidth && float64(i)*column < s.To; i++ {
			part := (min(s.To, float64(i+1)*column) - max(s.From, float64(i)*column)) / column
			r.needed[i] += part * s.Needed
			r.ready[i] += part * float64(s.Ready)
		}
	}
	return r
}

// Draw prints the figures and the chart.
func (r Replay) Draw(p *terminal.Printer) {
	span := func(seconds float64) v1.Duration { return v1.Duration(time.Duration(seconds) * time.Second) }
	p.Printf("%s\n\n", p.Style(terminal.Heading, fmt.Sprintf("%s over %s", r.Ref, span(r.Seconds))))
	r.chart(p)
	cost := Count(r.BilledHours, "billed hour")
	if r.Cost != nil {
		cost += ", about " + Dollars(*r.Cost)
	}
	p.Printf("\nCost:     %s; staying at the peak of %d would bill %.0f\n", cost, r.PeakReady, float64(r.PeakReady)*math.Ceil(r.Seconds/3600))
	p.Printf("Short:    for %s (%.1f%% of the time), by %.1f machine-hours in all\n", span(r.ShortSeconds), 100*r.ShortSeconds/r.Seconds, r.ShortfallHours)
	p.Printf("Machines: %d in all\n", len(r.Machines))
}

func (r Replay) chart(p *terminal.Printer) {
	top := 1.0
	for i := range chartWidth {
		top = max(top, r.ready[i], min(r.needed[i], 2*float64(max(1, r.PeakReady)))) // A wild row must not flatten the rest.
	}
	step := math.Ceil((top - 1e-6) / chartHeight)
	for row := math.Ceil((top - 1e-6) / step); row > 0; row-- {
		p.Printf("%5.0f ┤", row*step)
		var line strings.Builder
		for i := range chartWidth {
			switch needed, ready := r.needed[i] >= (row-0.5)*step, r.ready[i] >= (row-0.5)*step; {
			case needed && ready:
				line.WriteString("█")
			case ready:
				line.WriteString("░")
			case needed:
				line.WriteString(string(p.Style(terminal.Bad, "×")))
			default:
				line.WriteString(" ")
			}
		}
		p.Printf("%s\n", terminal.Styled(strings.TrimRight(line.String(), " ")))
	}
	const stamp = "2006-01-02 15:04 MST"
	p.Printf("      └%s\n", strings.Repeat("─", chartWidth))
	p.Printf("       %-36s%36s\n", r.from.Format(stamp), r.to.Format(stamp))
	p.Printf("       █ needed and ready   ░ spare   %s short   (machines, on average)\n", p.Style(terminal.Bad, "×"))
}
