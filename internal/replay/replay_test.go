package replay

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func fleet(a v1.Autoscale) Setup {
	a.Max = 20
	d := &v1.MachineDeployment{Spec: v1.MachineDeploymentSpec{Autoscale: &a}}
	if a.Metrics == nil {
		a.Metrics = []v1.Metric{{Prometheus: &v1.PrometheusMetric{PerMachine: 10}}}
	}
	kinds.Default(d)
	return Setup{Spec: &d.Spec, Boot: 3 * time.Minute}
}

func read(t *testing.T, csv string) Trace {
	t.Helper()
	trace, err := Read(strings.NewReader(csv), time.UTC, "")
	if err != nil {
		t.Fatalf("%q: %v", csv, err)
	}
	return trace
}

func TestLivesAndTheirScore(t *testing.T) {
	trace := read(t, "0,10\n600,25\n900,10\n7100,20\n7200,0")
	lives := Run(fleet(v1.Autoscale{}), trace)
	want := []Life{{0, 0, 3480}, {600, 780, 4080}, {600, 780, 7200}, {7100, 7200, 7200}}
	if !slices.Equal(lives, want) {
		t.Errorf("%v, want %v", lives, want)
	}
	score := Judge(trace, 10, lives)
	if score.BilledHours != 5 || score.ShortSeconds != 280 || math.Abs(score.ShortfallHours*3600-370) > 1e-6 || score.PeakReady != 3 {
		t.Errorf("%+v", score)
	}
}

func TestEveryKindOfMetricSettles(t *testing.T) {
	trace := read(t, "0,410\n20000,410")
	for _, m := range []v1.Metric{{CPU: &v1.Utilisation{Target: 60}}, {Exec: &v1.ExecMetric{Target: 60}}, {Prometheus: &v1.PrometheusMetric{PerMachine: 60}}} {
		lives := Run(fleet(v1.Autoscale{Metrics: []v1.Metric{m}}), trace)
		if len(lives) != 7 || slices.ContainsFunc(lives, func(l Life) bool { return l.Deleted < 20000 }) {
			t.Errorf("%+v: %v", m, lives)
		}
	}
}

func TestNoRowIsSeenBeforeItsTime(t *testing.T) {
	random, trace := rand.New(rand.NewPCG(1, 1)), Trace{}
	for i := range 500 {
		trace = append(trace, Row{At: time.Unix(int64(i*605), 0), Value: 100 * random.Float64()})
	}
	const cut = 400 * 605
	until := func(trace Trace) (past []Life) {
		for _, l := range Run(fleet(v1.Autoscale{Predictive: true}), trace) {
			if l.Created < cut {
				past = append(past, Life{l.Created, min(l.Ready, cut), min(l.Deleted, cut)})
			}
		}
		return past
	}
	before := until(trace)
	for i := 400; i < 500; i++ {
		trace[i].Value = 200
	}
	if !reflect.DeepEqual(before, until(trace)) {
		t.Error("later rows changed what came before them")
	}
}

func TestATraceReadsTheSameHoweverItIsSaved(t *testing.T) {
	for _, csv := range []string{
		"timestamp,value\n2026-01-02 03:04:00,1234.5\n2026-01-02 03:05:00,7\n",
		"\ufeffLoad of 2026\r\n\r\nZeit;Wert\r\n02.01.2026 03:04;1.234,5\r\n;\r\n02.01.2026 03:05;7\r\n",
		"2026 report,\n1767323040,\"1,234.5\"\n1767323100000,7.0,\n",
		"# newest first\n2026-01-02T04:05:00+01:00\t7\n2026-01-02T03:04:00.000Z\t1.2345e3",
		"sep=,\r\n\"Time\",\"sum(rate(a{b=\"\"c;d\"\"}[5m]))\"\r\n2026-01-02 03:04:00,1234.5\r\n2026-01-02 03:05:00,7",
		"Time,200\n1767323040000,1234.5\n1767323100000,7",
		"job;time;value\nweb;2026-01-02 03:04;1234,5\nweb;2026-01-02 03:05;7",
		"Exported,2026-01-09\n\ntime,value\n2026-01-02 03:04,1234.5\n2026-01-02 03:05,7",
		"January 9, 2026\ntime;value\n2026-01-02 03:04;1234,5\n2026-01-02 03:05;7",
		"value,time,note\r1234.5,2026-01-02 03:04,busy\r7,2026-01-02 03:05,\r",
		",time,value\n,2026/01/02 3:04 AM, 1234.5\n,2026/01/02 3:05 AM, 7",
	} {
		trace := read(t, csv)
		if got := fmt.Sprint(len(trace), trace[0].At.Unix(), trace[0].Value, trace[1].At.Unix(), trace[1].Value); got != "2 1767323040 1234.5 1767323100 7" {
			t.Errorf("%q reads as %s", csv, got)
		}
	}
	if gaps := read(t, "t,v\n1767323040,\n1767323100,NaN\n1767323160,1").Gaps(); !slices.Equal(gaps, []int{2, 3}) {
		t.Errorf("the gaps are on lines %v", gaps)
	}
}

func TestABadTraceGetsItsLineAndCause(t *testing.T) {
	for csv, want := range map[string]string{
		"":                        "at least two rows",
		"0,1\n60,-2":              "line 2: the value \"-2\" is negative",
		"0,1\n60,3 rps":           "line 2: the value \"3 rps\" is not a number",
		"1767323040\n1767323100":  "that have a time and a number",
		"0,1\n60,Inf":             "line 2: the value",
		"0,1\n60,1,5":             "line 2: has more than",
		"0;1,234\n60;5":           "line 1: in \"1,234\" the mark may",
		"0,1\n120,1\n60,1":        "line 3: its time is before that of line 2",
		"0,1\n0,2\n60,1":          "line 2: line 1 has the same time",
		"t,v\n01/02/2026 03:04,1": "line 2: \"01/02/2026 03:04\" is not a time",
		"46024.125,1\n46024.25,1": "line 1: \"46024.125\" is not a time",
		"t,v\n2O26-01-02,9\n2026-01-03,1\n2026-01-04,1": "line 2: \"2O26-01-02\" is not a time",
		"46024,1\n46025,2":                              "line 1: \"46024\" is not a time",
		"20260102,1\n20260103,2":                        "line 1: \"20260102\" is not a time",
		"2026010210,1\n2026010211,2":                    "line 1: \"2026010210\" is not a time",
		"202601021000,1\n202601021100,2":                "line 1: \"202601021000\" is not a time",
		"20260102100000,1\n20260102100100,2":            "line 1: \"20260102100000\" is not a time",
		"0\t1.200\n60\t900":                             "line 1: in \"1.200\" the mark may",
		"t,v\nZ026-01-02,9\n2026-01-03,1\n2026-01-04,1": "line 2: has a number, but \"Z026-01-02\" is not a time",
		"t,v\n,9\n2026-01-03,1\n2026-01-04,1":           "line 2: has a number, but \"\" is not a time",
		"d,t,v\n2026-01-02,10:00,1\n2026-01-03,11:00,2": "line 2: column \"t\" has the time of day",
		"d,v,t\n2026-01-02,1,10:00\n2026-01-02,2,11:00": "line 2: column \"t\" has the time of day",
		"0,1\n,5\n60,1":                                 "line 2: \"\" is not a time",
		"0,1\n60,1\nTotal,2":                            "line 3: \"Total\" is not a time",
		"2020-01-01,1\n2026-01-01,1":                    "line 2: the trace must last",
	} {
		if _, err := Read(strings.NewReader(csv), time.UTC, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %s", csv, err, want)
		}
	}
}

func TestSeveralSeriesAreReadOnlyWhenOneIsChosen(t *testing.T) {
	for _, c := range []struct{ csv, cause, series, want string }{
		{"t,web,db\n0,1,\n30,,50\n60,2,\n90,,60", `"web", "db" with --column`, "db", "[50 60]"},
		{"t,web,db\n0,1,50\n30,undefined,55\n60,2,60", "--column", "web", "[1 NaN 2]"},
		{"0,1,50\n60,2,60", `columns "2", "3" with --column`, "3", "[50 60]"},
		{"t,job,v\n0,web,1\n30,db,50\n60,web,2\n90,db,60", `line 3: the rows belong to several series, which column "job" calls "db", "web"`, "web", "[1 2]"},
		{"t,host,v\n0,10.0.0.1:9100,1\n30,10.0.0.2:9100,50\n60,10.0.0.1:9100,2", "several series", "10.0.0.1:9100", "[1 2]"},
		{"t,host,v\n0,10.0.0.1,1\n30,10.0.0.2,50\n60,10.0.0.1,2", "several series", "10.0.0.1", "[1 2]"},
		{"t,status,n\n0,2xx,1\n1,5xx,50\n60,2xx,2\n61,5xx,60", `calls "2xx", "5xx"`, "2xx", "[1 2]"},
		{"t,ip,n\n0,10.20.30.41,1\n1,10.20.30.42,50\n60,10.20.30.41,2\n61,10.20.30.42,60", "several series", "10.20.30.42", "[50 60]"},
		{"t,status,n\n0,2xx,1\n60,2xx,2\n120,5xx,50\n180,5xx,60", "several series", "5xx", "[50 60]"},
		{"t,n,status\n0,1,200\n1,50,500\n60,2,200\n61,60,500", `calls "200", "500"`, "500", "[50 60]"},
		{"t,shard,value\n0,1,5\n60,1,6\n120,2,50\n180,2,60", `calls "1", "2"`, "2", "[50 60]"},
		{"t,job,v\n0,,1\n1,api,50\n60,,2", `calls "(blank)", "api"`, "(blank)", "[1 2]"},
		{"t,v,job\n0,1,\n1,50,api\n60,2,\n61,60,api", "several series", "api", "[50 60]"},
		{"job,t,v\nweb,2026-01-02,1\nweb,2026-01-03,2\napi,2026-01-04,50\napi,2026-01-05,60", "line 4: the rows belong", "api", "[50 60]"},
		{"Series;Time;Value\nweb;2026-01-02;1\nweb;2026-01-03;2\napi;2026-01-02;50\napi;2026-01-03;60", "those with --column", "web", "[1 2]"},
		{"Time,web,api\n0,5,1.2K req/s\n60,6,1.2K req/s", `"web", "api" with --column`, "web", "[5 6]"},
		{"Time,200,500\n0,5,0\n60,6,1\n120,7,0\n180,8,0", `"200", "500" with --column`, "200", "[5 6 7 8]"},
		{",t,v\n0,2026-01-02,1\n1,2026-01-03,2", `columns "1", "v"`, "v", "[1 2]"},
	} {
		if _, err := Read(strings.NewReader(c.csv), time.UTC, ""); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%q: %v, want %s", c.csv, err, c.cause)
		}
		trace, err := Read(strings.NewReader(c.csv), time.UTC, c.series)
		if got := fmt.Sprint(each.Map(trace, func(r Row) float64 { return r.Value })); got != c.want || err != nil {
			t.Errorf("%q with %s: %s, %v", c.csv, c.series, got, err)
		}
	}
	for _, c := range [][3]string{
		{"t,job,v\n0,web,1\n30,db,50\n60,web,2", "v", "several series"}, {"t,v\n0,1\n60,2", "w", `are: "v"`}, {"t,v\n0,1\n60,2", "t", "no column of values"},
		{"t,status,n\n0,2xx,1\n1,5xx,50\n60,2xx,2\n61,5xx,60", "n", "several series"},
		{"t,v\n0,1\n60,2,5", "v", "line 3: has more cells"},
	} {
		if _, err := Read(strings.NewReader(c[0]), time.UTC, c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q with %s: %v, want %s", c[0], c[1], err, c[2])
		}
	}
}
