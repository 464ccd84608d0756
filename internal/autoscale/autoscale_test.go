package autoscale

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const beat = 10 * time.Second

var (
	monday = time.Date(2030, 1, 7, 0, 0, 0, 0, time.UTC)
	cpu    = v1.Metric{CPU: &v1.Utilisation{Target: 50}}
	memory = v1.Metric{Memory: &v1.Utilisation{Target: 50}}
	busy   = v1.Metric{Exec: &v1.ExecMetric{Target: 10}}
	query  = v1.Metric{Prometheus: &v1.PrometheusMetric{PerMachine: 0.7}}
)

func spec(metrics ...v1.Metric) *v1.Autoscale {
	return &v1.Autoscale{Min: new(int32(0)), Max: 50, Metrics: metrics, Warmup: new(v1.Duration(2 * time.Minute)), ScaleIn: v1.ScaleIn{After: new(v1.Duration(10 * time.Minute))}}
}

// machines reads words such as 12, warming:90, stale:3, idle or standby.
func machines(words string) (list []Machine) {
	for i, word := range strings.Fields(words) {
		kind, number, marked := strings.Cut(word, ":")
		if !marked {
			number = word
		}
		r := Reading{At: monday}
		_, _ = fmt.Sscan(number, &r.Value)
		m := Machine{Name: fmt.Sprint("m", i+1), Role: Serving}
		if role, ok := map[string]Role{"idle": Idle, "silent": Silent, "standby": Standby, "draining": Draining, "unready": Unready, "broken": Unready}[kind]; ok {
			m.Role = role
		}
		switch kind {
		case "warming":
			m.StartedAt = monday.Add(-2*time.Minute + time.Second)
		case "warmed":
			m.StartedAt = monday.Add(-2 * time.Minute)
		case "stale":
			r.At = monday.Add(-3*beat - 1)
		case "late":
			r.At = monday.Add(-3 * beat)
		case "failed", "broken":
			r.Err = "it failed"
		}
		m.Samples = []Reading{r}
		list = append(list, m)
	}
	return list
}

func TestWhatMachinesSay(t *testing.T) {
	for _, c := range []struct {
		name     string
		metric   v1.Metric
		size     int
		machines string
		needs    int
		unknown  string
	}{
		{"on target", cpu, 2, "50 50", 2, ""},
		{"no headroom, no tolerance", cpu, 2, "50 51", 3, ""},
		{"the total counts", busy, 3, "30 1 late:9", 4, ""},
		{"lower", cpu, 4, "20 20 20 20", 2, ""},
		{"those on their way are capacity", busy, 4, "20 20 idle idle", 4, ""},
		{"and more may be needed", busy, 3, "25 25 idle", 5, ""},
		{"a warming machine's number is left out", cpu, 3, "50 50 warming:100", 3, ""},
		{"until it is warm", cpu, 3, "50 50 warmed:100", 4, ""},
		{"but it carries a share", busy, 4, "10 10 warming:0 warming:0", 4, ""},
		{"a surge that shares the load", busy, 2, "5 5 5 5", 2, ""},
		{"a surge that adds its own", memory, 2, "50 50 50 50", 2, ""},
		{"a draining machine carries a share", busy, 2, "5 5 draining draining", 2, ""},
		{"standby is no capacity", busy, 3, "15 15 standby", 4, ""},
		{"idle processors let the last go", cpu, 1, "4.9", 0, ""},
		{"working ones do not", cpu, 1, "5", 1, ""},
		{"nor does a worker", busy, 1, "0.1", 1, ""},
		{"memory never holds it", memory, 1, "40", 0, ""},
		{"no machines", cpu, 0, "", 0, ""},
		{"all warming", cpu, 1, "warming:99", 0, "no machine has served"},
		{"stale", cpu, 2, "10 stale:10", 1, "m2: the last reading is stale"},
		{"failed, and growing even so", busy, 2, "40 failed:0", 4, "m2: it failed"},
		{"silent", cpu, 2, "10 silent", 1, "m2: its agent is silent"},
		{"negative", busy, 2, "-1 1", 1, "m1: the reading is negative"},
		{"NaN", busy, 2, "NaN 1", 1, "not a possible value"},
		{"over a hundred percent", cpu, 2, "101 50", 2, "not a possible value"},
		{"absurd", busy, 3, "10 1e9 10", 3, "m2: its number is over"},
		{"absurd, of two", busy, 2, "101 10", 2, "m1: its number is over"},
		{"only large", busy, 2, "100 10", 11, ""},
		{"absurd and alone", busy, 1, "1e100", 2, "no peer"},
		{"borne out by peers", busy, 2, "150 150", 30, ""},
		{"overload fails two checks", cpu, 3, "100 unready:100 unready:100", 6, ""},
		{"or all of them", cpu, 3, "unready:100 unready:100 unready:100", 6, ""},
		{"the unready have shed their load", cpu, 3, "100 unready:0 unready:0", 4, ""},
		{"which the others can bear", cpu, 3, "50 50 unready:0", 3, ""},
		{"an unready machine's rest shrinks nothing", cpu, 4, "40 40 unready:0 unready:0", 4, ""},
		{"nor does that of all", cpu, 3, "unready:0 unready:0 unready:0", 3, ""},
		{"what an unready machine carries holds a scale-in back", cpu, 9, "5 5 5 5 5 5 5 5 unready:100", 3, ""},
		{"its command may fail with its checks", busy, 2, "10 broken:0", 2, ""},
		{"unless no other measures", busy, 1, "broken:0", 0, "m1: it is unready, and it failed"},
		{"the last that serves is not absurd beside those at rest", busy, 3, "150 unready:0 unready:0", 3, "no peer"},
	} {
		l := measure(Fleet{Spec: spec(c.metric), Now: monday, Size: c.size, Machines: machines(c.machines)}, beat)
		if l.Size != c.needs || !strings.Contains(l.unknown.Why, c.unknown) || (c.unknown == "") != (l.unknown.Reason == "") {
			t.Errorf("%s: needs %d (%s), unknown %q; want %d, %q", c.name, l.Size, l.Why, l.unknown.Why, c.needs, c.unknown)
		}
	}
}

// rehearsal follows a fleet whose first metric is a query, and whose size is always the one decided.
type rehearsal struct {
	*testing.T
	Fleet
	scaler *Scaler
}

func rehearse(t *testing.T, size int, a *v1.Autoscale) *rehearsal {
	return &rehearsal{t, Fleet{Spec: a, Now: monday, Size: size}, New(size, beat)}
}

func (r *rehearsal) run(d time.Duration, needs float64, size int, reason Reason) {
	r.Helper()
	var last Decision
	for end := r.Now.Add(d); r.Now.Before(end); r.Now = r.Now.Add(beat) {
		r.Totals = []Reading{{Value: needs * 0.7, At: r.Now}, {Err: "it failed"}}
		if last = r.scaler.Decide(r.Fleet); last.History != nil {
			r.History = *last.History
		}
		r.Size = last.Size
	}
	if last.Size != size || last.Reason != reason {
		r.Errorf("at %s: %+v; want %d for %s", r.Now.Sub(monday), last.Claim, size, reason)
	}
}

func TestScaleInWaitsForAWholeSpanOfReadings(t *testing.T) {
	r := rehearse(t, 5, spec(query))
	r.run(10*time.Minute+beat, 3, 5, ScaleInDelay)
	r.run(beat, 3, 3, ByMetric)
	r.run(beat, 6, 6, ByMetric)
	r.run(time.Minute, 1, 6, ByMetric)
	r.run(4*time.Minute, 1, 6, ScaleInDelay)
	r.run(3*beat, math.NaN(), 6, Measuring)
	r.run(time.Hour, -1, 6, MetricMissing)
	r.run(5*time.Minute+beat, 1, 6, ScaleInDelay)
	r.run(beat, 1, 1, ByMetric)
	r.run(11*time.Minute, 0, 0, ByMetric)
	r.run(beat, 1e300, 50, ByMax)
}

func TestOneMetricGrowsAFleetWhileAnotherIsMissing(t *testing.T) {
	r := rehearse(t, 2, spec(query, query))
	r.run(beat, 4, 4, ByMetric)
	r.run(time.Hour, 1, 4, MetricMissing)
}

func TestBounds(t *testing.T) {
	a := spec(query)
	a.Min, a.Schedules = new(int32(2)), []v1.Schedule{
		{Name: "night", Min: 4, Window: v1.Window{Cron: "0 23 * * *", TimeZone: "Europe/Berlin", For: v1.Duration(3 * time.Hour)}},
		{Name: "batch", Min: 7, Window: v1.Window{Cron: "0 2 * * *", For: v1.Duration(time.Hour)}},
	}
	r := rehearse(t, 2, a)
	r.run(time.Hour, 1, 4, BySchedule)
	r.run(beat, 1, 2, ByMin)
	r.run(time.Hour, 1, 7, BySchedule)
	r.run(2*time.Hour, math.NaN(), 7, MetricMissing) // The schedule's end is no reading either.
	r.Floors = []Claim{{3, ByProtection, ""}}
	r.run(beat, 1, 3, ByProtection)
	r.Floors = []Claim{{9, ByCanary, ""}}
	r.run(beat, 1, 3, ByCanary)
	r.Floors, r.Ceilings = nil, []Claim{{60, ByMaxMachines, ""}, {5, ByCost, ""}}
	r.run(beat, 5, 5, ByMetric)
	r.run(beat, 6, 5, ByCost)
	r.Ceilings[1].Size = 1
	r.run(beat, 6, 2, ByCost)
}

func TestTheForecastLearnsDaysAndThenWeeks(t *testing.T) {
	a := spec(query)
	a.Predictive = true
	r := rehearse(t, 1, a)
	for n := range 23 {
		weekend, known := n%7 >= 5, n >= 7
		r.run(9*time.Hour-usualBoot, 1, 1, ByMetric)
		if n == 0 || weekend && known {
			r.run(usualBoot, 1, 1, ByMetric)
		} else {
			r.run(usualBoot, 1, 8, ByForecast)
		}
		needs := 8.0
		if weekend {
			needs = 1
		} else if n == 15 { // A surge, which is met, and not expected again.
			needs = 20
		}
		if weekend && !known {
			r.run(30*time.Minute, needs, 8, ByForecast)
		} else {
			r.run(30*time.Minute, needs, int(needs), ByMetric)
		}
		r.run(14*time.Hour+30*time.Minute, 1, 1, ByMetric)
	}
	if len(r.History.Needs) != remembered {
		t.Errorf("%d hours are kept", len(r.History.Needs))
	}
}

func TestHistoryMarksGaps(t *testing.T) {
	h := History{}.with(monday, 3).with(monday.Add(3*time.Hour), 4)
	if !slices.Equal(h.Needs, []int32{3, -1, -1, 4}) || h.expect(monday.Add(25*time.Hour)).Size != 0 || h.expect(monday.Add(27*time.Hour)).Size != 4 {
		t.Errorf("%+v", h)
	}
}

func TestAMachineLeavesJustBeforeItsNextHour(t *testing.T) {
	template := &v1.TemplateSpec{Drain: v1.Drain{Timeout: v1.Duration(time.Hour), Steps: make([]v1.Step, 1)}}
	template.ProviderSpec.Value = &v1.Linode{LinodeSettings: v1.LinodeSettings{NodeBalancers: []v1.NodeBalancer{{DrainDelay: new(v1.Duration(time.Minute))}}}}
	if guessed, seen := DrainTime(template, 0), DrainTime(template, 9*time.Minute); guessed != 4*time.Minute || seen != 10*time.Minute {
		t.Errorf("drains take %s and %s", guessed, seen)
	}
	for age, want := range map[string]bool{"0s": false, "53m59s": false, "54m": true, "55m29s": true, "55m30s": false, "59m": false, "2h54m": true} {
		if d, _ := time.ParseDuration(age); HourEnding(monday, monday.Add(d), 4*time.Minute, beat) != want {
			t.Errorf("at %s it is not %t", age, want)
		}
	}
}

func TestAffordable(t *testing.T) {
	for _, c := range [][5]float64{{48, 0, 0, 12, 4}, {47.9, 2, 12, 12, 3}, {100, 2, 12, 36, 4}, {30, 4, 12, 36, 2}, {43.2, 0, 0, 14.4, 3}, {5, 1, 0, 0, mostNeeded}} {
		if got := Affordable(c[0], int(c[1]), c[2], c[3]); got.Size != int(c[4]) {
			t.Errorf("%v: %+v", c, got)
		}
	}
}
