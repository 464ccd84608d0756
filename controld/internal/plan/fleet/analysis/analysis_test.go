package analysis

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/autoscale"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// trial judges a canary for 100 s, with a deadline of 300 s and a reading a second.
type trial struct {
	w      *plan.World
	owner  *v1.MachineDeployment
	canary []string
	Judgement
	seconds int
}

func newTrial() *trial {
	t := &trial{w: plan.NewWorld(plan.Settings{Heartbeat: time.Second}, time.Unix(1e9, 0), nil), owner: &v1.MachineDeployment{}, canary: []string{"a"}}
	t.owner.Spec.ProgressDeadline = v1.Duration(300 * time.Second)
	t.owner.Spec.Strategy.Analysis = &v1.Analysis{For: v1.Duration(100 * time.Second), Checks: []v1.AnalysisCheck{{Name: "up", Min: new(1.0)}, {Name: "errors", Min: new(0.0), Max: new(0.01)}}}
	t.judge()
	return t
}

func (t *trial) judge() { t.Judgement = Judge(t.w, t.owner, Standing(t.owner, t.Status), t.canary) }

// feed answers the second check with r, or not at all if r is nil, until a verdict.
func (t *trial) feed(seconds int, r *autoscale.Reading) {
	for ; seconds > 0 && t.Status.Verdict == v1.VerdictRunning; seconds-- {
		t.w.Now, t.seconds = t.w.Now.Add(time.Second), t.seconds+1
		t.w.Totals[t.Awaits[0]] = autoscale.Reading{Value: 1, At: t.w.Now}
		if r != nil {
			t.w.Totals[t.Awaits[1]] = autoscale.Reading{Value: r.Value, Err: r.Err, At: t.w.Now}
		}
		t.judge()
	}
}

func is(value float64) *autoscale.Reading { return &autoscale.Reading{Value: value} }

var empty = &autoscale.Reading{Err: "it is empty"}

func TestVerdicts(t *testing.T) {
	const forever = 10_000
	for name, c := range map[string]struct {
		story   func(*trial)
		verdict v1.Verdict
		after   int
		message string
	}{
		"at the max":           {func(t *trial) { t.feed(forever, is(0.01)) }, v1.VerdictPassed, 101, "up is 1, errors is 0.01"},
		"at the min":           {func(t *trial) { t.feed(forever, is(0)) }, v1.VerdictPassed, 101, "errors is 0"},
		"above, at the end":    {func(t *trial) { t.feed(100, is(0)); t.feed(1, is(1.0/3)) }, v1.VerdictFailed, 101, "errors of the canary is 0.333333, above its max of 0.01"},
		"only just above":      {func(t *trial) { t.feed(1, is(0.0100000001)) }, v1.VerdictFailed, 1, "is 0.0100000001, above"},
		"below":                {func(t *trial) { t.feed(1, is(-2)) }, v1.VerdictFailed, 1, "is -2, below its min of 0"},
		"never any data":       {func(t *trial) { t.feed(forever, empty) }, v1.VerdictFailed, 300, "errors has no data: it is empty"},
		"not a number":         {func(t *trial) { t.feed(forever, is(math.NaN())) }, v1.VerdictFailed, 300, "NaN"},
		"the answers stop":     {func(t *trial) { t.feed(95, is(0)); t.feed(forever, nil) }, v1.VerdictFailed, 390, "no data"},
		"a gap is not counted": {func(t *trial) { t.feed(55, is(0)); t.feed(200, empty); t.feed(forever, is(0)) }, v1.VerdictPassed, 306, ""},
		"data too patchy to count": {func(t *trial) {
			for range 100 {
				t.feed(4, is(0))
				t.feed(1, empty)
			}
		}, v1.VerdictFailed, 300, "could not be judged"},
		"a new leader goes on from the last step": {func(t *trial) {
			t.feed(55, is(0))
			t.w = plan.NewWorld(t.w.Settings, t.w.Now.Add(time.Hour), nil)
			t.judge()
			t.feed(forever, is(0))
		}, v1.VerdictPassed, 106, ""},
		"a stall is not counted": {func(t *trial) {
			t.feed(55, is(0))
			t.w.Now = t.w.Now.Add(time.Hour)
			t.w.Stalled(t.w.Now.Add(-time.Hour))
			t.feed(forever, is(0))
		}, v1.VerdictPassed, 101, ""},
		"another canary starts over": {func(t *trial) { t.feed(55, is(0)); t.canary = []string{"b"}; t.judge(); t.feed(forever, is(0)) }, v1.VerdictPassed, 156, ""},
		"a corrected check starts over": {func(t *trial) {
			t.feed(1, is(0.5))
			t.owner.Spec.Strategy.Analysis.Checks[1].Max = new(0.5)
			t.judge()
			t.feed(forever, is(0.5))
		}, v1.VerdictPassed, 102, ""},
	} {
		trial := newTrial()
		c.story(trial)
		if s := trial.Status; s.Verdict != c.verdict || trial.seconds != c.after || !strings.Contains(s.Message, c.message) || (len(trial.Events) == 1) != (c.verdict == v1.VerdictPassed) {
			t.Errorf("%s: %s after %d s: %s", name, s.Verdict, trial.seconds, s.Message)
		}
	}
}

func TestALongAnalysisShowsFreshValuesAndWritesOnceAStep(t *testing.T) {
	trial := newTrial()
	trial.owner.Spec.Strategy.Analysis.For, trial.owner.Spec.Strategy.Analysis.Checks[1].Max = v1.Duration(time.Hour), nil
	trial.judge()
	const seconds = 120
	var recent []string
	writes := 0
	for i := range seconds {
		before := *trial.Status
		trial.w.Now = trial.w.Now.Add(1954143 * time.Nanosecond)
		trial.feed(1, is(float64(i)))
		recent = append(recent, fmt.Sprint("up is 1, errors is ", i))
		if s := trial.Status; !slices.Contains(recent[max(0, i-5):], s.Message) || s.Watched.Std()%time.Second != 0 {
			t.Fatalf("after %d s it says %q, for %s", i, s.Message, s.Watched)
		}
		if !reflect.DeepEqual(before, *trial.Status) {
			writes++
		}
	}
	if writes > 1+seconds/5 || trial.Status.Watched.Std() < (seconds-5)*time.Second {
		t.Errorf("%d writes counted %s", writes, trial.Status.Watched)
	}
	if trial.feed(1, empty); !strings.Contains(trial.Status.Message, "errors has no data") {
		t.Errorf("without data it says %q", trial.Status.Message)
	}
}

func TestMissingDataIsTroubleOnlyAfterAWhile(t *testing.T) {
	trial := newTrial()
	for _, step := range []struct {
		seconds int
		reading *autoscale.Reading
		reason  string
	}{{99, empty, "Analysing"}, {1, empty, "AnalysisNoData"}, {1, is(0), "Analysing"}, {1, empty, "Analysing"}} {
		trial.feed(step.seconds, step.reading)
		if w := trial.Waits[0]; w.Reason != step.reason || w.Trouble != (step.reason != "Analysing") {
			t.Fatalf("after %d s: %+v", trial.seconds, w)
		}
	}
}

func TestAQueryComparesTheCanaryWithTheOthersThatServe(t *testing.T) {
	trial, d := newTrial(), state.NewStore().Draft()
	owner := trial.owner
	owner.TypeMeta, owner.Name = v1.TypeOf(v1.KindMachineDeployment), "web"
	owner.Spec.Strategy.Analysis.Checks[0].Prometheus.Query = "{{canary}} {{others}}"
	trial.judge()
	ready := v1.MachineStatus{ReadySince: plan.Stamp(trial.w.Now)}
	for name, m := range map[string]*v1.Machine{
		"a": {Status: ready}, "b": {Status: ready}, "ill": {}, "standby": {Spec: v1.MachineSpec{Standby: true}, Status: ready},
		"leaving": {Status: v1.MachineStatus{ReadySince: ready.ReadySince, Removal: &v1.Removal{}}},
	} {
		m.Name, m.UID, m.Labels = name, types.UID(name), map[string]string{v1.LabelDeployment: "web"}
		state.Machines.Put(d, m)
	}
	owner.Status.Rollout = &v1.RolloutStatus{Analysis: trial.Status}
	if got := Queries(d, owner)[trial.Awaits[0]].Query; got != "(a) (b)" {
		t.Errorf("got %q", got)
	}
	if trial.Status.Verdict = v1.VerdictFailed; Queries(d, owner) != nil {
		t.Error("it goes on asking after the verdict")
	}
}
