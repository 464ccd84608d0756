// Package autoscale decides how many machines a load calls for, and when a
// surplus one has had its paid hour. The leader and `skein autoscale replay`
// both run it, so it knows nothing of either, does no I/O and reads no clock.
package autoscale

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Reason says what sets a fleet's size.
type Reason string

// The reasons, as status.autoscale gives them.
const (
	ByMetric      Reason = "Metric"
	BySchedule    Reason = "Schedule"
	ByForecast    Reason = "Forecast"
	ByMin         Reason = "Min"
	ByMax         Reason = "Max"
	ByCost        Reason = "MaxMonthlyCost"
	ByMaxMachines Reason = "MaxMachines"
	ByProtection  Reason = "Protected"
	ByCanary      Reason = "Canary"
	ScaleInDelay  Reason = "ScaleInDelay"
	Warmup        Reason = "Warmup"
	Measuring     Reason = "Measuring"
	MetricMissing Reason = "MetricMissing"
)

// Is reports whether a stored reason is r.
func (r Reason) Is(stored string) bool { return string(r) == stored }

// Claim is a size, with what calls for it.
type Claim struct {
	Size   int
	Reason Reason
	Why    string
}

// Fleet is what one decision is made from.
type Fleet struct {
	Spec *v1.Autoscale
	Now  time.Time
	// Size is its replicas.
	Size     int
	Machines []Machine
	// Totals has the reading of each prometheus metric, at its place in the spec.
	Totals  []Reading
	History History
	// Floors and Ceilings are bounds beside those in the spec.
	Floors, Ceilings []Claim
}

// Decision is the size that a fleet should have.
type Decision struct {
	Claim
	// Hold forbids a scale-in, since not every metric is known.
	Hold    bool
	Metrics []v1.MetricStatus
	// History is set when an hour has ended, and replaces the fleet's.
	History *History
}

// Status is the decision as the API shows it.
func (d Decision) Status(now time.Time) v1.AutoscaleStatus {
	return v1.AutoscaleStatus{Desired: int32(d.Size), Reason: string(d.Reason), Message: d.Why, At: metav1.NewTime(now), Metrics: d.Metrics}
}

// Scaler decides for one fleet, and remembers its recent load.
type Scaler struct {
	heartbeat time.Duration
	desired   int
	peaks     peaks
	calendar  calendar
	hour      hour
	// missingSince is when the readings were last complete, if they are not now.
	missingSince time.Time
}

// New returns a scaler that knows only the size last decided on. It takes that
// for the load so far, so a new leader waits a whole scaleIn.after to lower it.
func New(desired int, heartbeat time.Duration) *Scaler {
	s := &Scaler{heartbeat: heartbeat, desired: desired}
	s.peaks.add(Claim{desired, ScaleInDelay, fmt.Sprintf("the size was %d", desired)})
	return s
}

// Decide is to be called once a heartbeat.
func (s *Scaler) Decide(f Fleet) (d Decision) {
	load := measure(f, s.heartbeat)
	d.Metrics, d.Hold = load.metrics, load.unknown.Reason != ""
	d.Claim = s.steady(f, load)
	if f.Spec.Predictive {
		if d.History = s.hour.note(f, load); d.History != nil {
			f.History = *d.History
		}
		d.atLeast(f.History.ahead(f.Now, lead(f.Machines)))
	}
	d.atLeast(s.calendar.floor(f.Spec.Schedules, f.Now))
	if !d.Hold {
		s.missingSince = time.Time{}
	} else if s.missingSince = cmp.Or(s.missingSince, f.Now); d.Size <= s.desired {
		d.Claim = Claim{s.desired, load.unknown.Reason, load.unknown.Why}
		if d.Reason == MetricMissing && f.Now.Sub(s.missingSince) < staleAfter*s.heartbeat {
			d.Reason = Measuring // A first reading takes a moment, and one that is lost is no news.
		}
	}
	d.bound(f)
	s.desired = d.Size
	return d
}

// steady returns the most that the load has needed during scaleIn.after.
func (s *Scaler) steady(f Fleet, load load) Claim {
	s.peaks.advance(f.Now, load.unknown.Reason == "", 2*s.heartbeat)
	s.peaks.add(load.Claim)
	// Samples lag a resize by up to two heartbeats.
	after := max(f.Spec.ScaleIn.After.Std(), 2*s.heartbeat)
	peak, age := s.peaks.within(after)
	// A load that hovers about one size keeps one reason, or each heartbeat would be a write.
	if peak.Reason == ScaleInDelay || age > min(after/2, 6*s.heartbeat) {
		peak.Reason, peak.Why = ScaleInDelay, fmt.Sprintf("the load has been lower for less than scaleIn.after (%s); before, %s", f.Spec.ScaleIn.After, peak.Why)
	}
	return peak
}

func (c *Claim) atLeast(floor Claim) {
	if floor.Size > c.Size || floor.Size == c.Size && c.Reason == ScaleInDelay && floor.Reason != "" {
		*c = floor
	}
}

// bound applies the limits. Nothing overrides min or max.
func (c *Claim) bound(f Fleet) {
	least, most := int(*f.Spec.Min), int(f.Spec.Max)
	if c.Size < least || c.Size == least && (c.Reason == ScaleInDelay || c.Reason == "") {
		*c = Claim{least, ByMin, fmt.Sprintf("min is %d, and nothing needs more", least)}
	}
	limit := Claim{most, ByMax, fmt.Sprintf("max is %d", most)}
	for _, ceiling := range f.Ceilings {
		if ceiling.Size = max(ceiling.Size, least); ceiling.Size < limit.Size {
			limit = ceiling
		}
	}
	if c.Size > limit.Size {
		*c = Claim{limit.Size, limit.Reason, limit.Why + ", though " + c.Why}
	}
	for _, floor := range f.Floors {
		floor.Size = min(floor.Size, f.Size) // These keep machines, and buy none.
		c.atLeast(floor)
	}
}
