package dashboard

import (
	"fmt"
	"strings"
	"time"

	"github.com/skein-fleet/skein/cli/internal/live"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/autoscale"
)

// The charts' viewBox in the template.
const chartWidth, chartHeight = 300, 80

type chart struct {
	Title, Now, Top string
	// Line and Goal are SVG paths. GoalName is empty if there is no goal.
	Line, Goal, GoalName string
	Since                time.Time
}

// series returns nil where a sample has no value.
type series func(live.Sample) *float64

func charts(samples []live.Sample) []chart {
	if len(samples) == 0 {
		return nil
	}
	list := []chart{
		draw(samples, "Ready machines", "wanted", autoscale.Number,
			func(s live.Sample) *float64 { return new(float64(s.Ready)) }, func(s live.Sample) *float64 { return new(float64(s.Desired)) }),
		draw(samples, "Monthly cost", "", view.Dollars, func(s live.Sample) *float64 { return s.Cost }, func(live.Sample) *float64 { return nil }),
	}
	for i, metric := range samples[len(samples)-1].Metrics {
		has := func(s live.Sample) bool { return i < len(s.Metrics) && s.Metrics[i].Name == metric.Name }
		list = append(list, draw(samples, "Load: "+metric.Name, "target", autoscale.Number, func(s live.Sample) *float64 {
			if !has(s) {
				return nil
			}
			return s.Metrics[i].Value
		}, func(s live.Sample) *float64 {
			if !has(s) {
				return nil
			}
			if strings.HasPrefix(metric.Name, "prometheus") { // Its value is the whole fleet's, and its target one machine's.
				return new(s.Metrics[i].Target * float64(s.Ready))
			}
			return &s.Metrics[i].Target
		}))
	}
	return list
}

func draw(samples []live.Sample, title, goalName string, format func(float64) string, line, goal series) chart {
	var top float64
	for _, s := range samples {
		for _, value := range []*float64{line(s), goal(s)} {
			if value != nil {
				top = max(top, *value)
			}
		}
	}
	c := chart{Title: title, Now: "unknown", Top: format(top), GoalName: goalName, Since: samples[0].At, Line: steps(samples, line, top), Goal: steps(samples, goal, top)}
	if value := line(samples[len(samples)-1]); value != nil {
		c.Now = format(*value)
	}
	return c
}

// steps draws each value until the next sample, and leaves a gap where there is none.
func steps(samples []live.Sample, of series, top float64) string {
	var path strings.Builder
	start := samples[0].At
	span := samples[len(samples)-1].At.Sub(start) + 2*time.Second
	x := func(i int) float64 {
		if i == len(samples) {
			return chartWidth
		}
		return chartWidth * float64(samples[i].At.Sub(start)) / float64(span)
	}
	for i, s := range samples {
		value := of(s)
		if value == nil {
			continue
		}
		y := chartHeight - 1 - (chartHeight-8)*max(*value, 0)/max(top, 1e-9)
		if i == 0 || of(samples[i-1]) == nil {
			fmt.Fprintf(&path, "M%.1f %.1fH%.1f", x(i), y, x(i+1))
		} else {
			fmt.Fprintf(&path, "V%.1fH%.1f", y, x(i+1))
		}
	}
	return path.String()
}
