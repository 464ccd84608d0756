package replay

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"
)

// Span is a stretch of time in which neither the load nor the ready machines change.
type Span struct {
	// From and To are seconds since the first row.
	From, To float64
	// Needed is the load in machines, not rounded. It is 0 where the trace has no value.
	Needed float64
	Ready  int
}

// Spans cuts a replay wherever something changes.
func Spans(trace Trace, target float64, lives []Life) iter.Seq[Span] {
	type change struct {
		at float64
		by int
	}
	var changes []change
	for _, l := range lives {
		changes = append(changes, change{l.Ready, 1}, change{l.Deleted, -1})
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.at, b.at) })
	return func(yield func(Span) bool) {
		s, rest := Span{}, changes
		for i, row := range trace[:len(trace)-1] {
			if s.Needed = row.Value / target; math.IsNaN(s.Needed) {
				s.Needed = 0
			}
			for end := trace[i+1].At.Sub(trace[0].At).Seconds(); s.From < end; s.From = s.To {
				for ; len(rest) > 0 && rest[0].at <= s.From; rest = rest[1:] {
					s.Ready += rest[0].by
				}
				if s.To = end; len(rest) > 0 {
					s.To = min(end, rest[0].at)
				}
				if !yield(s) {
					return
				}
			}
		}
	}
}

// Score is what a replay cost, and how well it served.
type Score struct {
	Seconds     float64 `json:"seconds"`
	BilledHours int     `json:"billedHours"`
	// ShortSeconds is how long fewer machines were ready than the load needed,
	// and ShortfallHours the machine-hours that were lacking.
	ShortSeconds   float64 `json:"shortSeconds"`
	ShortfallHours float64 `json:"shortfallHours"`
	PeakReady      int     `json:"peakReady"`
}

// Judge scores the lives of any autoscaler's machines.
func Judge(trace Trace, target float64, lives []Life) Score {
	score := Score{BilledHours: BilledHours(lives)}
	for s := range Spans(trace, target, lives) {
		score.Seconds, score.PeakReady = s.To, max(score.PeakReady, s.Ready)
		if short := s.Needed - float64(s.Ready); short > 1e-6 {
			score.ShortSeconds += s.To - s.From
			score.ShortfallHours += short * (s.To - s.From) / time.Hour.Seconds()
		}
	}
	return score
}
